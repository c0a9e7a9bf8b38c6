// The mean of two bytes, for custom_rewrite.py.
func.func @main(%a: tensor<16xi8>, %b: tensor<16xi8>) -> tensor<16xi16> {
  %wide_a = q.cast %a : (tensor<16xi8>) -> tensor<16xi16>
  %wide_b = q.cast %b : (tensor<16xi8>) -> tensor<16xi16>
  %sum = q.add %wide_a, %wide_b : (tensor<16xi16>, tensor<16xi16>) -> tensor<16xi16>
  %two = q.constant dense<2> : tensor<i16>
  %mean = q.div %sum, %two : (tensor<16xi16>, tensor<i16>) -> tensor<16xi16>
  func.return %mean : tensor<16xi16>
}
