// RUN: qopt %s --split-input-file --verify-diagnostics

func.func @main(%a: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error @below {{TOSA does not define it for (i8, i8) -> i8}}
  %y = tosa.add %a, %a : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

func.func @main(%a: tensor<2xi32>, %b: tensor<1x2xi32>) -> tensor<1x2xi32> {
  // expected-error @below {{the ranks of [2], [1, 2] differ}}
  %y = tosa.add %a, %b : (tensor<2xi32>, tensor<1x2xi32>) -> tensor<1x2xi32>
  return %y : tensor<1x2xi32>
}

// -----

func.func @main(%a: tensor<2xi32>, %b: tensor<3xi32>) -> tensor<3xi32> {
  // expected-error @below {{tosa.sub: shapes [2] and [3] do not match}}
  %y = tosa.sub %a, %b : (tensor<2xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}

// -----

func.func @main(%a: tensor<2xi32>) -> tensor<3xi32> {
  // expected-error @below {{the result has shape [2], not [3]}}
  %y = tosa.abs %a : (tensor<2xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}

// -----

func.func @main(%a: tensor<0xi32>) -> tensor<0xi32> {
  // expected-error @below {{TOSA has no empty tensors}}
  %y = tosa.abs %a : (tensor<0xi32>) -> tensor<0xi32>
  return %y : tensor<0xi32>
}

// -----

func.func @main(%a: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error @below {{needs min_val <= max_val}}
  %y = tosa.clamp %a {min_val = 3 : i8, max_val = 2 : i8} : (tensor<2xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

func.func @main(%a: tensor<2xi8>, %t: tensor<255xi8>) -> tensor<2xi8> {
  // expected-error @below {{the table needs 256 entries}}
  %y = tosa.table %a, %t : (tensor<2xi8>, tensor<255xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

func.func @main(%a: tensor<2xi32>) -> tensor<1xi32> {
  // expected-error @below {{[2] has no axis 1}}
  %y = tosa.reduce_sum %a {axis = 1 : i32} : (tensor<2xi32>) -> tensor<1xi32>
  return %y : tensor<1xi32>
}

// -----

func.func @main(%a: tensor<1x5x5x1xi8>) -> tensor<1x2x2x1xi8> {
  // expected-error @below {{the stride of 2 does not divide}}
  %y = tosa.max_pool2d %a {kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>} : (tensor<1x5x5x1xi8>) -> tensor<1x2x2x1xi8>
  return %y : tensor<1x2x2x1xi8>
}

// -----

func.func @main(%a: tensor<2xi32>, %m: tensor<1xi16>, %s: tensor<1xi8>, %z: tensor<1xi32>) -> tensor<2xi32> {
  // expected-error @below {{DOUBLE_ROUND needs scale32 = true}}
  %y = tosa.rescale %a, %m, %s, %z, %z {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = false} : (tensor<2xi32>, tensor<1xi16>, tensor<1xi8>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}
