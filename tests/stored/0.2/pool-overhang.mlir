builtin.module {
  func.func @main(%x: tensor<1x4x4x2x!quant.uniform<u8:f32, 0.1:3>>) -> (tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>, tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>) {
    %0 = q.average_pool %x {count_padding = 1, overhang = [1, 1], window = [3, 3], strides = [2, 2], padding = [1, 0, 2, 1]} : (tensor<1x4x4x2x!quant.uniform<u8:f32, 0.1:3>>) -> tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>
    %1 = q.average_pool %x {count_padding = 1, overhang = [1, 1], window = [3, 3], strides = [2, 2], padding = [1, 0, 2, 1], profile = #q.profile<"onnxruntime">} : (tensor<1x4x4x2x!quant.uniform<u8:f32, 0.1:3>>) -> tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>
    func.return %0, %1 : tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>, tensor<1x3x2x2x!quant.uniform<u8:f32, 0.1:3>>
  }
}
