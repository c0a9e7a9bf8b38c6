builtin.module {
  func.func @main(%a: tensor<?xi8>, %b: tensor<?xui8>, %acc: tensor<?xi32>) -> (tensor<?xi8>, tensor<?xi8>) {
    %inv = q.fused(%a, %b) : (tensor<?xi8>, tensor<?xui8>) -> tensor<?xi8> {
    ^bb0(%0: tensor<i8>, %1: tensor<ui8>):
      %sum = q.weighted_sum %0, %1 {weights = [1026, 513], offset = -65146, shift = 10} : (tensor<i8>, tensor<ui8>) -> tensor<i8>
      %inv_1 = q.table %sum {table = #q.elements<dense<"0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEFEFEFEFEFEFEFEFEFEFEFEFEFEFEFEFEFDFDFDFDFDFDFDFCFCFCFCFBFBFBFAFAF9F8F7F5F3F0EBE0C07F402015100D0B09080706060505050404040403030303030303020202020202020202020202020202020201010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101010101000000"> : tensor<256xi8>>} : (tensor<i8>) -> tensor<i8>
      q.yield %inv_1 : tensor<i8>
    }
    %out = q.fused(%acc) : (tensor<?xi32>) -> tensor<?xi8> {
    ^bb0(%2: tensor<i32>):
      %out_1 = q.requant %2 {multiplier = 1518500250, shift = 40, rounding = #q.rounding<half_up>} : (tensor<i32>) -> tensor<i8>
      q.yield %out_1 : tensor<i8>
    }
    func.return %inv, %out : tensor<?xi8>, tensor<?xi8>
  }
}
