builtin.module {
  func.func @main(%0: tensor<2x3xf32> {q.name = "x"}) -> (tensor<2x3xf32> {q.name = "y"}) {
    %1 = q.add %0, %0 {profile = #q.profile<"litert">, node = #q.node<0, "ADD", "sum">} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    %2 = q.constant dense<0.0> : tensor<f32>
    %3 = q.constant dense<inf> : tensor<f32>
    %4 = q.clamp %1, %2, %3 {profile = #q.profile<"litert">, node = #q.node<0, "ADD", "sum">} : (tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> tensor<2x3xf32>
    %5 = q.tanh %4 {profile = #q.profile<"litert">, node = #q.node<1, "TANH", "y">} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    func.return %5 : tensor<2x3xf32>
  }
}
