builtin.module {
  func.func @main(%x: tensor<1x5x2xf32>) -> tensor<1x3x2xf32> {
    %0 = q.average_pool %x {window = [2], dilations = [2]} : (tensor<1x5x2xf32>) -> tensor<1x3x2xf32>
    func.return %0 : tensor<1x3x2xf32>
  }
}
