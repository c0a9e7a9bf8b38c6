// A convolution, a matmul and a softmax, at each stage.
// RUN: qopt %s -p q-to-kernels --target x86_64-linux-gnu --cpu haswell | qopt | filecheck %s --check-prefix=KERNELS
// RUN: qopt %s -p qk-plan-arena --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=PLANNED
// RUN: qopt %s -p q-to-vector --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=VECTOR
// RUN: qopt %s -p 'q-to-vector{naive=true}' --cpu generic | filecheck %s --check-prefix=NAIVE
// RUN: qopt %s -p q-to-llvm --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=LLVM

!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.01>

func.func @main(%x: tensor<?x3x3x4x!x>) -> tensor<?x16xf32> {
  %filters = q.constant dense<2> : tensor<8x2x2x4x!w>
  %features = q.conv %x, %filters : (tensor<?x3x3x4x!x>, tensor<8x2x2x4x!w>) -> tensor<?x2x2x8x!x>
  %flat = q.reshape %features : (tensor<?x2x2x8x!x>) -> tensor<?x32x!x>
  %real = q.dequantize %flat : (tensor<?x32x!x>) -> tensor<?x32xf32>
  %weights = q.constant dense<0.25> : tensor<32x16xf32>
  %logits = q.matmul %real, %weights : (tensor<?x32xf32>, tensor<32x16xf32>) -> tensor<?x16xf32>
  %y = q.softmax %logits {axis = 1} : (tensor<?x16xf32>) -> tensor<?x16xf32>
  func.return %y : tensor<?x16xf32>
}

// The windows are a view, and the epilogue is the body.
// KERNELS:      func.func @main(%x: memref<?xi8>, %output: memref<?xf32>, %s0: index)
// KERNELS:      %factors = qk.view %{{.*}} sizes [%s0, 2, 2, 8, 2, 2, 4] strides [36, 12, 4, 0, 12, 4, 1]
// KERNELS:      qk.contract x(%factors) weights(%{{.*}}) bias(%{{.*}}) outputs(%{{.*}}) {bounds = [{{.*}}]} do {
// KERNELS-NEXT: ^bb0(%sum: tensor<i32>):
// KERNELS:      qk.view %{{.*}} sizes [%s0, 16, 32] strides [32, 0, 1]
// KERNELS:      qk.contract
// KERNELS:      qk.rows sizes(%s0)
// KERNELS:      qk.reduce {{.*}}kind = "max"
// KERNELS:      qk.map
// KERNELS:      qk.reduce {{.*}}kind = "sum"
// KERNELS:      qk.map
// KERNELS:      q.div

// PLANNED:      qk.alloc(%{{.*}}) {offset = {{.*}}}
// PLANNED:      qk.contract {{.*}}kernel = "matmul", dot = "u8*i7", tile = [{{.*}}], lanes = 8, packed
// PLANNED:      qk.contract {{.*}}kernel = "matmul", dot = "f64*f64", tile = [{{.*}}], lanes = 4, packed

// VECTOR:       func.func private @matmul_2
// VECTOR:       qv.dot {{.*}} -> vector<8xi32>
// VECTOR:       func.func private @matmul_3
// VECTOR:       math.fma {{.*}} : vector<4xf64>
// VECTOR:       func.func private @rows_4
// VECTOR:       arith.divf {{.*}} : vector<{{[0-9]+}}xf32>
// VECTOR:       func.func @main

// NAIVE-NOT:    vector<
// NAIVE:        scf.for %channel
// NAIVE:        %product = arith.muli %{{.*}}, %{{.*}} : i32
// NAIVE:        %product{{.*}} = arith.mulf %{{.*}}, %{{.*}} : f64
// NAIVE:        arith.divf %{{.*}}, %{{.*}} : f32
// NAIVE-NOT:    vector<

// LLVM:         llvm.func internal @matmul_2
// LLVM:         llvm.x86.avx2.pmadd.wd
// LLVM:         llvm.func internal @matmul_3
// LLVM:         llvm.fma.v4f64
// LLVM:         llvm.func internal @rows_4
// LLVM:         llvm.fdiv
// LLVM:         llvm.func @main
