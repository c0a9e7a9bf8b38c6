builtin.module {
  func.func @main(%x: tensor<1x2x3x9x!quant.uniform<i8:f32, 0.5:-5>>) -> (tensor<1x2x2x9x!quant.uniform<i8:f32, 0.5:3>>, tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>, tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>) {
    %0 = q.reshape %x : (tensor<1x2x3x9x!quant.uniform<i8:f32, 0.5:-5>>) -> tensor<6x9x!quant.uniform<i8:f32, 0.5:-5>>
    %1 = q.constant dense<[[[[2], [1]]], [[[0], [-2]]], [[[-1], [-3]]], [[[-3], [-3]]], [[[-2], [2]]], [[[1], [3]]], [[[0], [1]]], [[[3], [2]]], [[[1], [0]]]]> : tensor<9x1x2x1x!quant.uniform<i8:f32, 0.125>>
    %2 = q.conv %x, %1 {groups = 9, litert_kernel = "depthwise", profile = #q.profile<"xnnpack">} : (tensor<1x2x3x9x!quant.uniform<i8:f32, 0.5:-5>>, tensor<9x1x2x1x!quant.uniform<i8:f32, 0.125>>) -> tensor<1x2x2x9x!quant.uniform<i8:f32, 0.5:3>>
    %3 = q.constant dense<[[0, 3, -2, 2, 1, -3, -1, 3, 0], [-3, 2, 2, 2, -2, -3, 3, -3, 0], [-3, -1, 0, -1, -1, -3, -3, -3, -3], [1, 0, 1, -2, 1, 2, -1, 0, 3]]> : tensor<4x9x!quant.uniform<i8:f32, 0.125>>
    %4 = q.fully_connected %0, %3 {litert_kernel = "gemm", profile = #q.profile<"xnnpack">} : (tensor<6x9x!quant.uniform<i8:f32, 0.5:-5>>, tensor<4x9x!quant.uniform<i8:f32, 0.125>>) -> tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>
    %5 = q.constant dense<[[2, 3, -1, 1], [3, 1, 2, 1], [1, -1, 3, -3], [1, 2, 2, 0], [-1, -1, -1, 0], [2, 3, -3, 3], [0, -1, 1, 1], [-2, -1, 2, 1], [0, -1, 2, -1]]> : tensor<9x4x!quant.uniform<i8:f32, 0.125>>
    %6 = q.matmul %0, %5 {litert_kernel = "reference", profile = #q.profile<"xnnpack">} : (tensor<6x9x!quant.uniform<i8:f32, 0.5:-5>>, tensor<9x4x!quant.uniform<i8:f32, 0.125>>) -> tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>
    func.return %2, %4, %6 : tensor<1x2x2x9x!quant.uniform<i8:f32, 0.5:3>>, tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>, tensor<6x4x!quant.uniform<i8:f32, 0.5:3>>
  }
}
