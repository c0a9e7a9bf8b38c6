builtin.module {
  func.func @main(%x: tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> (tensor<4x6x!quant.uniform<i8:f32, 0.5:-3>>, tensor<4x2x3x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x4x6x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x6x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x3xi32>, tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x3xi64>, tensor<2x3x4x!quant.uniform<i8:f32, 0.00390625:-128>>, tensor<2x1x2x4x!quant.uniform<i8:f32, 0.5:-3>>) {
    %0 = q.reshape %x : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4x6x!quant.uniform<i8:f32, 0.5:-3>>
    %1 = q.transpose %x {permutation = [2, 0, 1]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4x2x3x!quant.uniform<i8:f32, 0.5:-3>>
    %2 = q.broadcast %x : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>
    %3 = q.slice %x {starts = [1, -1, 0], stops = [9223372036854775807, -9223372036854775808, 9223372036854775807], steps = [1, -1, 2]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<1x3x2x!quant.uniform<i8:f32, 0.5:-3>>
    %4 = q.constant dense<-3> : tensor<!quant.uniform<i8:f32, 0.5:-3>>
    %5 = q.pad %x, %4 {before = [0, 1, 0], after = [0, 0, 2]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x4x6x!quant.uniform<i8:f32, 0.5:-3>>
    %6 = q.concatenate %x, %x {axis = 1} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x6x4x!quant.uniform<i8:f32, 0.5:-3>>
    %7 = q.reduce_min %x {axes = [0]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<1x3x4x!quant.uniform<i8:f32, 0.5:-3>>
    %8 = q.reduce_max %x {axes = [1, 2]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x1x1x!quant.uniform<i8:f32, 0.5:-3>>
    %9 = q.reshape %8 : (tensor<2x1x1x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x!quant.uniform<i8:f32, 0.5:-3>>
    %10 = q.storage_cast %x : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x3x4xi8>
    %11 = q.reduce_sum %10 {axes = [2]} : (tensor<2x3x4xi8>) -> tensor<2x3x1xi32>
    %12 = q.reshape %11 : (tensor<2x3x1xi32>) -> tensor<2x3xi32>
    %13 = q.mean %x {axes = [1]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x1x4x!quant.uniform<i8:f32, 0.5:-3>>
    %14 = q.reshape %13 : (tensor<2x1x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>
    %15 = q.argmax %x {axes = [2]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x3x1xi64>
    %16 = q.reshape %15 : (tensor<2x3x1xi64>) -> tensor<2x3xi64>
    %17 = q.softmax %x {axis = 1, beta = 0.125} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x3x4x!quant.uniform<i8:f32, 0.00390625:-128>>
    %18 = q.windows %x {window = [2], strides = [2], dilations = [2]} : (tensor<2x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x1x2x4x!quant.uniform<i8:f32, 0.5:-3>>
    func.return %0, %1, %2, %3, %5, %6, %7, %9, %12, %14, %16, %17, %18 : tensor<4x6x!quant.uniform<i8:f32, 0.5:-3>>, tensor<4x2x3x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x4x6x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x6x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x3xi32>, tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x3xi64>, tensor<2x3x4x!quant.uniform<i8:f32, 0.00390625:-128>>, tensor<2x1x2x4x!quant.uniform<i8:f32, 0.5:-3>>
  }
}
