// RUN: qopt %s -p q-to-vector --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=VECTOR
// RUN: qopt %s -p q-to-vector --cpu generic | filecheck %s --check-prefix=PLAIN
// RUN: qopt %s -p q-to-vector --target x86_64-linux-gnu --cpu haswell | qopt -p q-to-llvm --cpu generic | filecheck %s --check-prefix=EXPANDED
// RUN: qopt %s -p q-to-llvm --target x86_64-linux-gnu --cpu haswell | qopt | filecheck %s --check-prefix=LLVM
// RUN: qopt %s -t llvm --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=IR
// RUN: qopt %s -p q-to-llvm --target x86_64-linux-gnu --cpu haswell | not qopt -t asm --cpu generic 2>&1 | filecheck %s --check-prefix=LACKING

func.func @main(%acc: tensor<?xi32>) -> tensor<?xi8> {
  %y = q.requant %acc {multiplier = 1518500250, shift = 40, rounding = #q.rounding<half_up>} : (tensor<?xi32>) -> tensor<?xi8>
  func.return %y : tensor<?xi8>
}

// VECTOR:      func.func private @elementwise
// VECTOR:      scf.for
// VECTOR:      vector.load {{.*}} vector<32xi32>
// VECTOR:      qv.saturating_narrow {{.*}} -> vector<32xi8>
// VECTOR:      vector.store
// VECTOR:      scf.if
// VECTOR:      func.func @main(%acc: memref<?xi32>, %{{.*}}: memref<?xi8>, %arena: memref<0xi8>, %{{.*}}: index) -> i32

// PLAIN-NOT:   qv.
// PLAIN:       arith.minsi {{.*}} : vector<16xi32>
// PLAIN-NOT:   qv.

// EXPANDED-NOT: llvm.x86
// EXPANDED:     llvm.smin.v32i32

// LLVM:        llvm.func internal @elementwise
// LLVM:        llvm.x86.avx2.packssdw
// LLVM:        llvm.func @main
// LLVM-NOT:    arith.

// IR:          load <32 x i32>, ptr %{{.*}}, align 4
// IR:          define i32 @main(ptr

// LACKING:     the intrinsic llvm.x86.avx2.packssdw is not available
