builtin.module {
  func.func @main(%a: tensor<8x!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<8x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<8x!quant.uniform<i8:f32, 0.5:-3>> {
    %0 = q.add %a, %b {profile = #q.profile<"litert">} : (tensor<8x!quant.uniform<i8:f32, 0.5:-3>>, tensor<8x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<8x!quant.uniform<i8:f32, 0.5:-3>>
    func.return %0 : tensor<8x!quant.uniform<i8:f32, 0.5:-3>>
  }
}
