// RUN: qopt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the storage type is i or u with 2, 4, 8, 16 or 32 bits, or a small float
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i7:f32, 0.5>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the expressed type must be a float, not int32
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:i32, 0.5>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the range -200:127 is empty or does not fit int8
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8<-200:127>:f32, 0.5>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: a scale must be positive and finite in float32, not 0.0
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:f32, 0.0>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: a scale must be positive and finite in float32, not -0.5
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:f32, -0.5>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: a scale must be positive and finite in float32, not nan
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:f32, nan>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the zero point -1 is not a value of uint8
  %y = q.constant dense<0> : tensor<2x!quant.uniform<u8:f32, 0.5:-1>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: give one scale, or an axis (from 0) and a list of scales
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:f32, {0.5, 2.0}>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: blocks need axes from 0, sizes from 1 and an array of scales
  %y = q.constant dense<0> : tensor<2x!quant.uniform<i8:f32:{0:0}, {0.5}>>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: 128 is not a value of int8
  %y = q.constant dense<128> : tensor<i8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the rows of this list differ in length
  %y = q.constant dense<[[1, 2], [3]]> : tensor<2x2xi8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the values have shape [2], their type [3]
  %y = q.constant dense<[1, 2]> : tensor<3xi8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: needs static sizes, not [?]
  %y = q.constant dense<0> : tensor<?xi8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: the type needs 2 bytes, the constant has 1
  %y = q.constant dense<"0x01"> : tensor<2xi8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: expected hexadecimal bytes; was this constant elided?
  %y = q.constant dense<"elided"> : tensor<2xi8>
  func.return
}

// -----

func.func @main() {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: expected a ranked tensor, not i8
  %y = q.constant dense<0> : i8
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: 9223372036854775808 does not fit in i64
  %y = q.requant %a {multiplier = 9223372036854775808, shift = 0} : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: q.requant has no property 'zeropoint'
  %y = q.requant %a {multiplier = 1, shift = 0, zeropoint = 1} : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: 'shift' is given twice
  %y = q.requant %a {shift = 1, shift = 0} : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: unknown rounding 'up'; choose from floor, toward_zero, half_up
  %y = q.requant %a {rounding = #q.rounding<up>} : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: parser.mlir:{{[0-9]+:[0-9]+}}: unknown profile 'lite'; choose from onnx
  %y = q.neg %a {profile = #q.profile<"lite">} : (tensor<i8>) -> tensor<i8>
  func.return
}
