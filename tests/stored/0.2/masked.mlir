builtin.module {
  func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
    %0 = q.constant dense<[0.0, 0.0, 0.0, -10000.0]> : tensor<4xf32>
    %1 = q.add %x, %0 : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4x4xf32>
    %2 = q.softmax %1 {axis = 1} : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %3 = q.constant dense<2.0> : tensor<f32>
    %4 = q.mul %2, %3 : (tensor<4x4xf32>, tensor<f32>) -> tensor<4x4xf32>
    func.return %4 : tensor<4x4xf32>
  }
}
