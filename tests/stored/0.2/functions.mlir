builtin.module {
  func.func @main(%x: tensor<1x2x3x4xf32>) -> (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x3x5x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4xf32>, tensor<1x2x3x4xf32>) {
    %0 = q.quantize %x : (tensor<1x2x3x4xf32>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %1 = q.floor %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %2 = q.ceil %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %3 = q.log %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %4 = q.sin %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %5 = q.cos %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %6 = q.erf %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %7 = q.elu %0 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %8 = q.log_softmax %0 {axis = 3} : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %9 = q.l2_normalize %0 {axis = 3} : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %10 = q.layer_norm %0 {axis = 3} : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %11 = q.gelu %0 {approximate = 1} : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %12 = q.resize_bilinear %0 {size = [3, 5], alignment = "half_pixel"} : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x3x5x4x!quant.uniform<i8:f32, 0.05:3>>
    %13 = q.pow %0, %4 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %14 = q.prelu %0, %4 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %15 = q.squared_difference %0, %4 : (tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>
    %16 = q.abs %x : (tensor<1x2x3x4xf32>) -> tensor<1x2x3x4xf32>
    %17 = q.log %16 : (tensor<1x2x3x4xf32>) -> tensor<1x2x3x4xf32>
    %18 = q.gelu %x : (tensor<1x2x3x4xf32>) -> tensor<1x2x3x4xf32>
    func.return %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %17, %18 : tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x3x5x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.05:3>>, tensor<1x2x3x4xf32>, tensor<1x2x3x4xf32>
  }
}
