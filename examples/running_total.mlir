func.func @main(%x: tensor<2xi32>, %total: tensor<2xi32> {q.state = #q.elements<dense<0> : tensor<2xi32>>})
    -> (tensor<2xi32>, tensor<2xi32>) {
  %sum = q.add %total, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  func.return %sum, %sum : tensor<2xi32>, tensor<2xi32>
}
