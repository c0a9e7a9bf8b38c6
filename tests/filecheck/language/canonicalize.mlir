// RUN: xdsl-opt %s -p canonicalize,cse | filecheck %s

// CHECK-LABEL: @folds
// CHECK-NEXT: %[[SUM:.*]] = q.constant dense<5> : tensor<i32>
// CHECK-NEXT: func.return %[[SUM]]
func.func @folds() -> tensor<i32> {
  %two = q.constant dense<2> : tensor<i32>
  %three = arith.constant dense<3> : tensor<i32>
  %sum = q.add %two, %three : (tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return %sum : tensor<i32>
}

// CHECK-LABEL: @drops_identities
// CHECK-NEXT: func.return %x
func.func @drops_identities(%x: tensor<2x3xi8>) -> tensor<2x3xi8> {
  %zero = q.constant dense<0> : tensor<i8>
  %sum = q.add %zero, %x : (tensor<i8>, tensor<2x3xi8>) -> tensor<2x3xi8>
  %there = q.transpose %sum {permutation = [1, 0]} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %back = q.transpose %there {permutation = [1, 0]} : (tensor<3x2xi8>) -> tensor<2x3xi8>
  func.return %back : tensor<2x3xi8>
}

// A float sum turns -0.0 into 0.0, and a bad scale has to fail the call.
// CHECK-LABEL: @keeps
// CHECK: q.check_scale
// CHECK: q.add
func.func @keeps(%x: tensor<f32>) -> tensor<f32> {
  %zero = q.constant dense<0.0> : tensor<f32>
  %unused = q.check_scale %zero : (tensor<f32>) -> tensor<f32>
  %sum = q.add %x, %zero : (tensor<f32>, tensor<f32>) -> tensor<f32>
  func.return %sum : tensor<f32>
}
