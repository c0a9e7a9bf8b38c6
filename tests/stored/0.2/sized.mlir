builtin.module {
  func.func @main(%x: tensor<?x?xi8>) -> (tensor<?xi64>, tensor<?x?xi8>) {
    %0 = q.iota %x {sizes = "s0_0 + s0_1"} : (tensor<?x?xi8>) -> tensor<?xi64>
    %1 = q.broadcast_to %x {sizes = "2, s0_0, s0_1"} : (tensor<?x?xi8>) -> tensor<2x?x?xi8>
    %2 = q.reshape_to %1, %x {sizes = "2 * s1_0, s1_1"} : (tensor<2x?x?xi8>, tensor<?x?xi8>) -> tensor<?x?xi8>
    func.return %0, %2 : tensor<?xi64>, tensor<?x?xi8>
  }
}
