builtin.module {
  func.func @main(%0: tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>> {q.name = "x"} loc(unknown)) -> (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>> {q.name = "output0"}) {
    %1 = q.constant dense<[[[[-97, -103], [-15, 80]], [[125, -17], [6, -13]]], [[[29, 77], [7, -105]], [[85, 100], [58, -43]]], [[[-91, -80], [32, 25]], [[-23, -84], [-83, 80]]], [[[-45, 113], [2, 58]], [[-111, 123], [-85, 126]]]]> : tensor<4x2x2x2x!quant.uniform<i8:f32:0, {0.002, 0.003, 0.001, 0.004}>> loc("model.mlir":3:5)
    %2 = q.constant dense<[-62, 75, -89, 11]> : tensor<4xi32> loc("model.mlir":4:5)
    %3 = q.conv %0, %1, %2 {profile = #q.profile<"litert">, node = #q.node<0, "CONV_2D", "tensor_3">} : (tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>>, tensor<4x2x2x2x!quant.uniform<i8:f32:0, {0.002, 0.003, 0.001, 0.004}>>, tensor<4xi32>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>> loc("tensor_3"("node 0 CONV_2D"("model.mlir":5:5)))
    %4 = q.max_pool %3 {window = [1, 1], profile = #q.profile<"litert">, node = #q.node<1, "MAX_POOL_2D", "tensor_5">} : (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>> loc("tensor_5"("node 1 MAX_POOL_2D"("model.mlir":6:5)))
    %5 = q.add %3, %4 {profile = #q.profile<"litert">, node = #q.node<2, "ADD", "output0">} : (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>, tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>> loc("output0"("node 2 ADD"("model.mlir":7:5)))
    func.return %5 : tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>> loc("model.mlir":8:5)
  } loc("model.mlir":2:3)
} loc("model.mlir":1:1)
