// RUN: qopt %s -p q-tabulate | filecheck %s
// RUN: qopt %s -p q-tabulate,q-tabulate | filecheck %s
!a = !quant.uniform<i8:f32, 0.5:-3>
!y = !quant.uniform<i8:f32, 0.03125>
!axis = !quant.uniform<i8:f32:0, {0.5, 0.25}>

// CHECK-LABEL: @chain
// CHECK-NEXT: q.storage_cast %x
// CHECK-NEXT: q.table
// CHECK-NEXT: q.storage_cast
// CHECK-NEXT: q.dequantize
// CHECK-NEXT: func.return
func.func @chain(%x: tensor<?x!a>) -> tensor<?xf32> {
  %a = q.sqrt %x : (tensor<?x!a>) -> tensor<?x!y>
  %b = q.recip %a : (tensor<?x!y>) -> tensor<?x!y>
  %c = q.dequantize %b : (tensor<?x!y>) -> tensor<?xf32>
  func.return %c : tensor<?xf32>
}

// CHECK-LABEL: @plain_clamp_and_identity
// CHECK-NEXT: q.constant dense<-8>
// CHECK-NEXT: q.constant dense<7>
// CHECK-NEXT: %b = q.clamp %x
// CHECK-NEXT: func.return %b, %x
func.func @plain_clamp_and_identity(%x: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi8>) {
  %a = q.requant %x {multiplier = 1, shift = 0} : (tensor<4xi8>) -> tensor<4xi4>
  %b = q.cast %a : (tensor<4xi4>) -> tensor<4xi8>
  %c = q.requant %x {multiplier = 1025, shift = 10, rounding = #q.rounding<half_up>} : (tensor<4xi8>) -> tensor<4xi8>
  func.return %b, %c : tensor<4xi8>, tensor<4xi8>
}

// CHECK-LABEL: @inside_a_loop
// CHECK: q.fused
// CHECK: q.table
func.func @inside_a_loop(%x: tensor<?xi4>) -> tensor<?xi8> {
  %y = q.fused(%x) : (tensor<?xi4>) -> tensor<?xi8> {
  ^bb0(%e: tensor<i4>):
    %r = q.requant %e {multiplier = 5, shift = 1} : (tensor<i4>) -> tensor<i8>
    q.yield %r : tensor<i8>
  }
  func.return %y : tensor<?xi8>
}

// Two inputs, per-axis scales, a wide input and a wide result.
// CHECK-LABEL: @declines
// CHECK-NEXT: q.add
// CHECK-NEXT: q.recip
// CHECK-NEXT: q.requant %w
// CHECK-NEXT: q.requant %n
func.func @declines(%x: tensor<2x!a>, %z: tensor<2x!a>, %p: tensor<2x!axis>, %w: tensor<2xi16>, %n: tensor<2xi8>) -> (tensor<2x!a>, tensor<2x!a>, tensor<2xi8>, tensor<2xi32>) {
  %a = q.add %x, %z : (tensor<2x!a>, tensor<2x!a>) -> tensor<2x!a>
  %b = q.recip %p : (tensor<2x!axis>) -> tensor<2x!a>
  %c = q.requant %w {multiplier = 5, shift = 1} : (tensor<2xi16>) -> tensor<2xi8>
  %d = q.requant %n {multiplier = 5, shift = 1} : (tensor<2xi8>) -> tensor<2xi32>
  func.return %a, %b, %c, %d : tensor<2x!a>, tensor<2x!a>, tensor<2xi8>, tensor<2xi32>
}
