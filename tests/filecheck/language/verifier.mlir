// RUN: qopt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.add: takes 2 inputs, not 1
  %y = q.add %a : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>, %b: tensor<3xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.add: shapes [2] and [3] do not match
  %y = q.add %a, %b : (tensor<2xi8>, tensor<3xi8>) -> tensor<2xi8>
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.neg: the result must have shape [2], not [?]
  %y = q.neg %a : (tensor<2xi8>) -> tensor<?xi8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<i16>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.add: the element types i8 and i16 must be equal
  %y = q.add %a, %b : (tensor<i8>, tensor<i16>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.recip: is not defined on i8
  %y = q.recip %a : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i7>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.neg: the element type i7 is not supported
  %y = q.neg %a : (tensor<i7>) -> tensor<i7>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.add: the inputs and the result must be all quantized or all plain
  %y = q.add %a, %b : (tensor<!quant.uniform<i8:f32, 0.5:-3>>, tensor<i8>) -> tensor<!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.neg: the scales must all have one float type
  %y = q.neg %a : (tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<!quant.uniform<i8:f16, 0.5>>
  func.return
}

// -----

func.func @main(%a: tensor<?x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: quantized axis 0 must exist and have a static size
  %y = q.dequantize %a : (tensor<?x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) -> tensor<?xf32>
  func.return
}

// -----

func.func @main(%a: tensor<3x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: the tensor needs [3] scales, its type has [2]
  %y = q.dequantize %a : (tensor<3x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) -> tensor<3xf32>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<f32>, %c: tensor<i8>, %d: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: a tensor takes a run-time scale and at most one zero point
  %y = q.dequantize %a[%b, %c, %d] : (tensor<i8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<i64>, %b: tensor<f32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: a run-time scale needs plain integers of up to 32 bits, not i64
  %y = q.dequantize %a[%b] : (tensor<i64>, tensor<f32>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: a scale is a float, not i32
  %y = q.dequantize %a[%b] : (tensor<i8>, tensor<i32>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<f32>, %c: tensor<ui8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: the zero point must be i8, like its tensor
  %y = q.dequantize %a[%b, %c] : (tensor<i8>, tensor<f32>, tensor<ui8>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: the input must be quantized
  %y = q.dequantize %a : (tensor<i8>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.dequantize: the result must be float32, like the scale
  %y = q.dequantize %a : (tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<f64>
  func.return
}

// -----

func.func @main(%a: tensor<f32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.quantize: the result must be quantized
  %y = q.quantize %a : (tensor<f32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<f64>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.quantize: the input must hold float32, like the scale, not float64
  %y = q.quantize %a : (tensor<f64>) -> tensor<!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<f32>, %c: tensor<f32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.clamp: the input and the result must both be quantized
  %y = q.clamp %a, %b, %c : (tensor<!quant.uniform<i8:f32, 0.5:-3>>, tensor<f32>, tensor<f32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<i8>, %c: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.clamp: the bounds of a quantized tensor are float32, not i8
  %y = q.clamp %a, %b, %c : (tensor<!quant.uniform<i8:f32, 0.5:-3>>, tensor<i8>, tensor<i8>) -> tensor<!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: needs a multiplier and a shift
  %y = q.requant %a {multiplier = 1} : (tensor<i32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: the shift must lie from 0 to 2^32 - 1
  %y = q.requant %a {multiplier = 1, shift = -1} : (tensor<i32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: the shift must lie from 0 to 2^32 - 1
  %y = q.requant %a {multiplier = 1, shift = 4294967296} : (tensor<i32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<2xi32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: a list of parameters needs an `axis` of `x`
  %y = q.requant %a {multiplier = [1, 2], shift = 0} : (tensor<2xi32>) -> tensor<2xi8>
  func.return
}

// -----

func.func @main(%a: tensor<3xi32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: axis 0 must have size 2, one for each parameter
  %y = q.requant %a {multiplier = [1, 2], shift = 0, axis = 0} : (tensor<3xi32>) -> tensor<3xi8>
  func.return
}

// -----

func.func @main(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<i32>, %d: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.requant: has its parameters twice
  %y = q.requant %a, %b, %c, %d {shift = 0} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<!quant.uniform<i8:f32, 0.5:-3>>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.storage_cast: the storage types int8 and uint8 must be equal
  %y = q.storage_cast %a : (tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<ui8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.check_scale: takes and gives floats of one type
  %y = q.check_scale %a : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<f32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.bitcast: the widths must be equal
  %y = q.bitcast %a : (tensor<f32>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i32>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.cast: a cast to f32 takes no rounding or zero point here
  %y = q.cast %a {rounding = #q.rounding<floor>} : (tensor<i32>) -> tensor<f32>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.compare: unknown predicate 'less'; choose from eq, ne, lt, le, gt, ge
  %y = q.compare %a, %b {predicate = "less"} : (tensor<i8>, tensor<i8>) -> tensor<i1>
  func.return
}

// -----

func.func @main(%a: tensor<i8>, %b: tensor<i8>, %c: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.select: the condition must be i1
  %y = q.select %a, %b, %c : (tensor<i8>, tensor<i8>, tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.table: the table must have 256 entries
  %y = q.table %a {table = #q.elements<dense<0> : tensor<16xi8>>} : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main() {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.constant: the elements must be int16
  %y = "q.constant"() <{value = #q.elements<dense<0> : tensor<i8>>}> : () -> tensor<i16>
  func.return
}

// -----

func.func @main(%a: tensor<i8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.neg: an operand is used before it is defined
  %y = q.neg %y : (tensor<i8>) -> tensor<i8>
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.fused: the body takes one element of each operand
  %y = q.fused(%a) : (tensor<2xi8>) -> tensor<2xi8> {
  ^bb0(%e: tensor<i8>, %f: tensor<i8>):
    q.yield %e : tensor<i8>
  }
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.fused: the body must end by yielding its results
  %y = q.fused(%a) : (tensor<2xi8>) -> tensor<2xi8> {
  ^bb0(%e: tensor<i8>):
    "q.yield"() : () -> ()
  }
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.fused: the body holds only element-wise primitives on scalars, not this q.constant
  %y = q.fused(%a) : (tensor<2xi8>) -> tensor<2xi8> {
  ^bb0(%e: tensor<i8>):
    %c = q.constant dense<0> : tensor<2xi8>
    q.yield %e : tensor<i8>
  }
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>) {
  // CHECK: verifier.mlir:{{[0-9]+:[0-9]+}}: q.fused: the results must match what the body yields
  %y = q.fused(%a) : (tensor<2xi8>) -> tensor<2xi16> {
  ^bb0(%e: tensor<i8>):
    q.yield %e : tensor<i8>
  }
  func.return
}

// -----

func.func @main(%a: tensor<4xi8>) -> tensor<4xi8> {
  // CHECK: q.exp: is not defined on i8
  %y = q.exp %a : (tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<5xf32> {
  // CHECK: q.reshape: cannot reshape [2, 3] to [5]
  %y = q.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<6xf64> {
  // CHECK: q.reshape: cannot change f32 to f64
  %y = q.reshape %x : (tensor<2x3xf32>) -> tensor<6xf64>
  func.return %y : tensor<6xf64>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK: q.transpose: [0, 0] does not permute 2 axes
  %y = q.transpose %x {permutation = [0, 0]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<4x3xf32> {
  // CHECK: q.broadcast: cannot broadcast [2, 3] to [4, 3]
  %y = q.broadcast %x : (tensor<2x3xf32>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// -----

func.func @main(%a: tensor<4xi8>) -> tensor<4xi8> {
  // CHECK: q.slice: a step cannot be 0
  %y = q.slice %a {starts = [0], stops = [4], steps = [0]} : (tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK: q.slice: needs a start, a stop and a step for each axis
  %y = q.slice %x {starts = [0], stops = [2], steps = [1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK: q.reduce_min: [2] are not distinct axes of a tensor that has 2
  %y = q.reduce_min %x {axes = [2]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

func.func @main(%a: tensor<4xi8>) -> tensor<1xi32> {
  // CHECK: q.reduce_max: cannot change the element type
  %y = q.reduce_max %a {axes = [0]} : (tensor<4xi8>) -> tensor<1xi32>
  func.return %y : tensor<1xi32>
}

// -----

func.func @main(%a: tensor<4xi8>) -> tensor<4xi8> {
  // CHECK: q.weighted_sum: takes a weight for each input
  %y = q.weighted_sum %a, %a {weights = [1], offset = 0, shift = 0} : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}
