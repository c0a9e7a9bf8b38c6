// RUN: qopt %s -p q-declutter | filecheck %s
// RUN: qopt %s -p q-declutter,q-declutter | filecheck %s
!a = !quant.uniform<i8:f32, 0.1:-3>
!b = !quant.uniform<i8:f32, 0.5>
!narrow = !quant.uniform<i8<-127:127>:f32, 0.5>

// CHECK-LABEL: @fold_wraps
// CHECK-NEXT: q.constant dense<-2147483647>
// CHECK-NEXT: func.return
func.func @fold_wraps() -> tensor<i32> {
  %a = q.constant dense<2147483647> : tensor<i32>
  %b = q.constant dense<2> : tensor<i32>
  %y = q.add %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i32>
  func.return %y : tensor<i32>
}

// CHECK-LABEL: @large_growth_is_not_folded
// CHECK: q.cast
func.func @large_growth_is_not_folded() -> tensor<100000xi32> {
  %a = q.constant dense<1> : tensor<100000xi8>
  %y = q.cast %a : (tensor<100000xi8>) -> tensor<100000xi32>
  func.return %y : tensor<100000xi32>
}

// CHECK-LABEL: @neutral_integers
// CHECK-NEXT: func.return %x
func.func @neutral_integers(%x: tensor<?xi8>) -> tensor<?xi8> {
  %zero = q.constant dense<0> : tensor<i8>
  %one = q.constant dense<1> : tensor<i8>
  %low = q.constant dense<-128> : tensor<i8>
  %high = q.constant dense<127> : tensor<i8>
  %a = q.add %zero, %x : (tensor<i8>, tensor<?xi8>) -> tensor<?xi8>
  %b = q.mul %a, %one : (tensor<?xi8>, tensor<i8>) -> tensor<?xi8>
  %c = q.clamp %b, %low, %high : (tensor<?xi8>, tensor<i8>, tensor<i8>) -> tensor<?xi8>
  func.return %c : tensor<?xi8>
}

// CHECK-LABEL: @not_neutral
// CHECK: q.mul %f
// CHECK: q.add %x
// CHECK: q.sub %zeros
func.func @not_neutral(%f: tensor<4xf32>, %x: tensor<1xi8>) -> (tensor<4xf32>, tensor<4xi8>) {
  %one = q.constant dense<1.0> : tensor<f32>
  %zeros = q.constant dense<0> : tensor<4xi8>
  %a = q.mul %f, %one : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %b = q.add %x, %zeros : (tensor<1xi8>, tensor<4xi8>) -> tensor<4xi8>
  %c = q.sub %zeros, %b : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  func.return %a, %c : tensor<4xf32>, tensor<4xi8>
}

// CHECK-LABEL: @two_roundings_stay_two
// CHECK-NEXT: %b = q.requant %x {multiplier = 1, shift = 1
// CHECK-NEXT: %c = q.requant %b {multiplier = 1, shift = 1
func.func @two_roundings_stay_two(%x: tensor<4xi8>) -> tensor<4xi8> {
  %a = q.requant %x {multiplier = 8, shift = 3} : (tensor<4xi8>) -> tensor<4xi8>
  %b = q.requant %a {multiplier = 1, shift = 1, rounding = #q.rounding<half_up>} : (tensor<4xi8>) -> tensor<4xi8>
  %c = q.requant %b {multiplier = 1, shift = 1, rounding = #q.rounding<half_up>} : (tensor<4xi8>) -> tensor<4xi8>
  func.return %c : tensor<4xi8>
}

// CHECK-LABEL: @storage_casts
// CHECK-NEXT: %c = q.storage_cast %x
// CHECK-NEXT: func.return %x, %c
func.func @storage_casts(%x: tensor<4x!a>) -> (tensor<4x!a>, tensor<4x!b>) {
  %a = q.storage_cast %x : (tensor<4x!a>) -> tensor<4xi8>
  %b = q.storage_cast %a : (tensor<4xi8>) -> tensor<4x!a>
  %c = q.storage_cast %a : (tensor<4xi8>) -> tensor<4x!b>
  func.return %b, %c : tensor<4x!a>, tensor<4x!b>
}

// CHECK-LABEL: @casts
// CHECK-NEXT: %b = q.cast %x : (tensor<4xi8>) -> tensor<4xf32>
// CHECK-NEXT: %saturated = q.cast %b
// CHECK-NEXT: func.return %x, %saturated
func.func @casts(%x: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xui8>) {
  %a = q.cast %x : (tensor<4xi8>) -> tensor<4xi32>
  %b = q.cast %a : (tensor<4xi32>) -> tensor<4xf32>
  %back = q.cast %b : (tensor<4xf32>) -> tensor<4xi8>
  %saturated = q.cast %b : (tensor<4xf32>) -> tensor<4xui8>
  func.return %back, %saturated : tensor<4xi8>, tensor<4xui8>
}

// A narrow range would move the code -128.
// CHECK-LABEL: @round_trips
// CHECK-NEXT: q.dequantize %n
// CHECK-NEXT: %d = q.quantize
// CHECK-NEXT: func.return %x, %d
func.func @round_trips(%x: tensor<4x!a>, %n: tensor<4x!narrow>) -> (tensor<4x!a>, tensor<4x!narrow>) {
  %a = q.dequantize %x : (tensor<4x!a>) -> tensor<4xf32>
  %b = q.quantize %a : (tensor<4xf32>) -> tensor<4x!a>
  %c = q.dequantize %n : (tensor<4x!narrow>) -> tensor<4xf32>
  %d = q.quantize %c : (tensor<4xf32>) -> tensor<4x!narrow>
  func.return %b, %d : tensor<4x!a>, tensor<4x!narrow>
}

// CHECK-LABEL: @disjoint_clamps
// CHECK-NEXT: %[[TEN:.*]] = q.constant dense<10>
// CHECK-NEXT: q.clamp %x, %[[TEN]], %[[TEN]]
// CHECK-NEXT: func.return
func.func @disjoint_clamps(%x: tensor<4xi8>) -> tensor<4xi8> {
  %a = q.constant dense<-8> : tensor<i8>
  %b = q.constant dense<6> : tensor<i8>
  %c = q.constant dense<10> : tensor<i8>
  %d = q.constant dense<20> : tensor<i8>
  %inner = q.clamp %x, %a, %b : (tensor<4xi8>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  %outer = q.clamp %inner, %c, %d : (tensor<4xi8>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  func.return %outer : tensor<4xi8>
}

// CHECK-LABEL: @shared_clamp
// CHECK: q.clamp %inner
func.func @shared_clamp(%x: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi8>) {
  %a = q.constant dense<-8> : tensor<i8>
  %b = q.constant dense<6> : tensor<i8>
  %inner = q.clamp %x, %a, %b : (tensor<4xi8>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  %outer = q.clamp %inner, %b, %b : (tensor<4xi8>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  func.return %inner, %outer : tensor<4xi8>, tensor<4xi8>
}

// CHECK-LABEL: @rsqrt
// CHECK-NEXT: q.rsqrt %x
// CHECK-NEXT: q.sqrt %h
// CHECK-NEXT: q.recip
func.func @rsqrt(%x: tensor<4xf32>, %h: tensor<4xf16>) -> (tensor<4xf32>, tensor<4xf16>) {
  %a = q.sqrt %x : (tensor<4xf32>) -> tensor<4xf32>
  %b = q.recip %a : (tensor<4xf32>) -> tensor<4xf32>
  %c = q.sqrt %h : (tensor<4xf16>) -> tensor<4xf16>
  %d = q.recip %c : (tensor<4xf16>) -> tensor<4xf16>
  func.return %b, %d : tensor<4xf32>, tensor<4xf16>
}
