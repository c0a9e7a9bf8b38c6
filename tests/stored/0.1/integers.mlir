builtin.module {
  func.func @main(%x: tensor<2x3xi32>, %a: tensor<16xi8>, %b: tensor<16xi8>, %n: tensor<16xi8>) -> (tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<2x3xi16>, tensor<16xi16>, tensor<16xi8>) {
    %0 = q.and %a, %b : (tensor<16xi8>, tensor<16xi8>) -> tensor<16xi8>
    %1 = q.or %a, %b : (tensor<16xi8>, tensor<16xi8>) -> tensor<16xi8>
    %2 = q.xor %a, %b : (tensor<16xi8>, tensor<16xi8>) -> tensor<16xi8>
    %3 = q.constant dense<2> : tensor<i8>
    %4 = q.shift_left %a, %3 : (tensor<16xi8>, tensor<i8>) -> tensor<16xi8>
    %5 = q.constant dense<1> : tensor<i8>
    %6 = q.shift_right %a, %5 : (tensor<16xi8>, tensor<i8>) -> tensor<16xi8>
    %7 = q.leading_zeros %a : (tensor<16xi8>) -> tensor<16xi8>
    %8 = q.cast %a : (tensor<16xi8>) -> tensor<16xi4>
    %9 = q.table %8 {table = #q.elements<dense<[45, 42, 39, 36, 33, 30, 27, 24, 21, 18, 15, 12, 9, 6, 3, 0]> : tensor<16xi8>>} : (tensor<16xi4>) -> tensor<16xi8>
    %10 = q.requant %a {multiplier = 1073741824, shift = 32} : (tensor<16xi8>) -> tensor<16xi8>
    %11 = q.requant %a {multiplier = 1073741824, shift = 32, rounding = #q.rounding<toward_zero>} : (tensor<16xi8>) -> tensor<16xi8>
    %12 = q.requant %a {multiplier = 1073741824, shift = 32, rounding = #q.rounding<half_up>} : (tensor<16xi8>) -> tensor<16xi8>
    %13 = q.requant %a {multiplier = 1073741824, shift = 32, rounding = #q.rounding<half_away>} : (tensor<16xi8>) -> tensor<16xi8>
    %14 = q.requant %a {multiplier = 1073741824, shift = 32, rounding = #q.rounding<half_even>} : (tensor<16xi8>) -> tensor<16xi8>
    %15 = q.requant %a {multiplier = 1073741824, shift = 32, rounding = #q.rounding<double>} : (tensor<16xi8>) -> tensor<16xi8>
    %16 = q.requant %x {multiplier = [3, 5], shift = [4, 20], zero_point = -2, axis = 0} : (tensor<2x3xi32>) -> tensor<2x3xi16>
    %17 = q.constant dense<7> : tensor<i8>
    %18 = q.and %n, %17 : (tensor<16xi8>, tensor<i8>) -> tensor<16xi8>
    %19 = q.constant dense<1> : tensor<i64>
    %20 = q.requant %a, %b, %18, %19 : (tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<i64>) -> tensor<16xi16>
    %21 = q.weighted_sum %a, %b {weights = [3, -5], offset = 7, shift = 3, zero_point = 2, rounding = #q.rounding<half_up>} : (tensor<16xi8>, tensor<16xi8>) -> tensor<16xi8>
    func.return %0, %1, %2, %4, %6, %7, %9, %10, %11, %12, %13, %14, %15, %16, %20, %21 : tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<16xi8>, tensor<2x3xi16>, tensor<16xi16>, tensor<16xi8>
  }
}
