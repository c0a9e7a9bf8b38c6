// REQUIRES: mlir-opt
// RUN: qopt %S/../../../examples/sample.mlir -p q-to-vector --cpu generic | %mlir-opt | filecheck %s
// RUN: qopt %s -p q-to-vector --cpu generic | %mlir-opt | filecheck %s
// RUN: qopt %s -p q-to-llvm --cpu generic | %mlir-opt | filecheck %s --check-prefix=LLVM

!a = !quant.uniform<i16:f32:1, {0.5, 0.25:3, 1234567.0}>
func.func @main(%x: tensor<?x3xf32>, %wide: tensor<7xi64>, %codes: tensor<5xi8>, %scale: tensor<f32>) -> (tensor<?x3x!a>, tensor<7xi32>, tensor<5xf32>) {
  %root = q.rsqrt %x : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = q.quantize %root : (tensor<?x3xf32>) -> tensor<?x3x!a>
  %z = q.requant %wide {multiplier = -9223372036854775808, shift = 100, rounding = #q.rounding<half_even>} : (tensor<7xi64>) -> tensor<7xi32>
  %real = q.dequantize %codes[%scale] : (tensor<5xi8>, tensor<f32>) -> tensor<5xf32>
  func.return %y, %z, %real : tensor<?x3x!a>, tensor<7xi32>, tensor<5xf32>
}

// CHECK: vector.load
// CHECK: func.func @main
// LLVM:  llvm.func @main
