// -(-(3 * x + 3 * y)), for the patterns of factor.pdl.mlir.
func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %three = q.constant dense<3> : tensor<i32>
  %a = q.mul %x, %three : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  %b = q.mul %y, %three : (tensor<4xi32>, tensor<i32>) -> tensor<4xi32>
  %sum = q.add %a, %b : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %negated = q.neg %sum : (tensor<4xi32>) -> tensor<4xi32>
  %result = q.neg %negated : (tensor<4xi32>) -> tensor<4xi32>
  func.return %result : tensor<4xi32>
}
