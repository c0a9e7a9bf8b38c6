// RUN: qopt %s -p 'q-declutter{relaxed=true}' | filecheck %s
!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @divide(
// CHECK-NEXT: q.recip %z
// CHECK-NEXT: q.mul %x
// CHECK-NEXT: func.return
func.func @divide(%x: tensor<4xf32>, %z: tensor<4xf32>) -> tensor<4xf32> {
  %y = q.div %x, %z : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @integers_decline(
// CHECK-NEXT: q.div %x
// CHECK-NEXT: func.return
func.func @integers_decline(%x: tensor<2x3xi8>) -> tensor<2x3xi8> {
  %y = q.div %x, %x : (tensor<2x3xi8>, tensor<2x3xi8>) -> tensor<2x3xi8>
  func.return %y : tensor<2x3xi8>
}

// CHECK-LABEL: @root(
// CHECK-NEXT: q.sqrt %x
// CHECK-NEXT: func.return
func.func @root(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = q.rsqrt %x : (tensor<4xf32>) -> tensor<4xf32>
  %y = q.recip %r : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @twice(
// CHECK-NEXT: func.return %x
func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = q.recip %x : (tensor<4xf32>) -> tensor<4xf32>
  %y = q.recip %r : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @codes_decline(
// CHECK-NEXT: q.recip %x
// CHECK-NEXT: q.recip %r
// CHECK-NEXT: func.return
func.func @codes_decline(%x: tensor<4x!a>) -> tensor<4x!a> {
  %r = q.recip %x : (tensor<4x!a>) -> tensor<4x!a>
  %y = q.recip %r : (tensor<4x!a>) -> tensor<4x!a>
  func.return %y : tensor<4x!a>
}

// CHECK-LABEL: @requants(
// CHECK-NEXT: q.requant %x {multiplier = 15, shift = 7}
// CHECK-NEXT: func.return
func.func @requants(%x: tensor<4xi32>) -> tensor<4xi8> {
  %r = q.requant %x {multiplier = 3, shift = 3} : (tensor<4xi32>) -> tensor<4xi32>
  %y = q.requant %r {multiplier = 5, shift = 4} : (tensor<4xi32>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

// CHECK-LABEL: @saturation_declines(
// CHECK-NEXT: q.requant %x
// CHECK-NEXT: q.requant %r
// CHECK-NEXT: func.return
func.func @saturation_declines(%x: tensor<4xi32>) -> tensor<4xi8> {
  %r = q.requant %x {multiplier = 3, shift = 3} : (tensor<4xi32>) -> tensor<4xi8>
  %y = q.requant %r {multiplier = 5, shift = 4} : (tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}
