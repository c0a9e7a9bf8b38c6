// RUN: qopt %s -p q-fuse | filecheck %s
// RUN: qopt %s -p q-fuse,q-fuse | filecheck %s

// CHECK-LABEL: @one_loop_with_two_results
// CHECK-NEXT: q.fused(%x, %row) : {{.*}} -> (tensor<?x4xi32>, tensor<?x4xi32>)
// CHECK: q.constant dense<3> : tensor<i32>
// CHECK-NEXT: q.add
// CHECK-NEXT: q.mul
// CHECK-NEXT: q.yield
func.func @one_loop_with_two_results(%x: tensor<?x4xi32>, %row: tensor<4xi32>) -> (tensor<?x4xi32>, tensor<?x4xi32>) {
  %c = q.constant dense<3> : tensor<1xi32>
  %a = q.add %x, %row : (tensor<?x4xi32>, tensor<4xi32>) -> tensor<?x4xi32>
  %b = q.mul %a, %c : (tensor<?x4xi32>, tensor<1xi32>) -> tensor<?x4xi32>
  func.return %a, %b : tensor<?x4xi32>, tensor<?x4xi32>
}

// CHECK-LABEL: @constant_gives_the_rank
// CHECK-NEXT: %c = q.constant
// CHECK-NEXT: q.fused(%x, %c)
func.func @constant_gives_the_rank(%x: tensor<4xi32>) -> tensor<1x4xi32> {
  %c = q.constant dense<3> : tensor<1x1xi32>
  %y = q.add %x, %c : (tensor<4xi32>, tensor<1x1xi32>) -> tensor<1x4xi32>
  func.return %y : tensor<1x4xi32>
}

// CHECK-LABEL: @static_once_and_open_again
// CHECK-NEXT: %r = q.fused(%row)
// CHECK: q.fused(%column, %r)
// CHECK: q.abs
// CHECK-NEXT: q.add
func.func @static_once_and_open_again(%column: tensor<?x1xi32>, %row: tensor<4xi32>) -> tensor<?x4xi32> {
  %c = q.abs %column : (tensor<?x1xi32>) -> tensor<?x1xi32>
  %r = q.neg %row : (tensor<4xi32>) -> tensor<4xi32>
  %y = q.add %c, %r : (tensor<?x1xi32>, tensor<4xi32>) -> tensor<?x4xi32>
  func.return %y : tensor<?x4xi32>
}

// CHECK-LABEL: @unrelated_sizes
// CHECK-NEXT: q.fused(%x)
// CHECK: q.fused(%y)
func.func @unrelated_sizes(%x: tensor<?xi32>, %y: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %a = q.neg %x : (tensor<?xi32>) -> tensor<?xi32>
  %b = q.neg %y : (tensor<?xi32>) -> tensor<?xi32>
  func.return %a, %b : tensor<?xi32>, tensor<?xi32>
}

// CHECK-LABEL: @barrier
// CHECK-NEXT: %a = q.fused(%x)
// CHECK: %b = q.check_scale %a
// CHECK-NEXT: q.fused(%a, %b)
func.func @barrier(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = q.abs %x : (tensor<4xf32>) -> tensor<4xf32>
  %b = q.check_scale %a : (tensor<4xf32>) -> tensor<4xf32>
  %y = q.div %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @per_axis
// CHECK-NEXT: %[[M:.*]] = q.constant {{.*}} : tensor<2x1xi64>
// CHECK-NEXT: q.fused(%x, %[[M]])
// CHECK: q.requant {{.*}} : (tensor<i32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<i8>
func.func @per_axis(%x: tensor<2x?xi32>) -> tensor<2x?xi8> {
  %y = q.requant %x {multiplier = [3, 5], shift = 2, axis = 0} : (tensor<2x?xi32>) -> tensor<2x?xi8>
  func.return %y : tensor<2x?xi8>
}
