// RUN: qopt %s -p q-declutter | filecheck %s
!a = !quant.uniform<i8:f32, 0.5:-3>
!b = !quant.uniform<u8:f32, 0.25:128>

// CHECK-LABEL: @transposes_cancel(
// CHECK-NEXT: q.requant %x {multiplier = [1, 2, 3], shift = 1, axis = 1}
// CHECK-NEXT: func.return
func.func @transposes_cancel(%x: tensor<2x3xi8>) -> tensor<2x3xi8> {
  %t = q.transpose %x {permutation = [1, 0]} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %r = q.requant %t {multiplier = [1, 2, 3], shift = 1, axis = 0} : (tensor<3x2xi8>) -> tensor<3x2xi8>
  %y = q.transpose %r {permutation = [1, 0]} : (tensor<3x2xi8>) -> tensor<2x3xi8>
  func.return %y : tensor<2x3xi8>
}

// CHECK-LABEL: @other_layout_declines(
// CHECK-NEXT: q.transpose %x
// CHECK-NEXT: q.add %t, %z
// CHECK-NEXT: func.return
func.func @other_layout_declines(%x: tensor<2x3xi8>, %z: tensor<3x2xi8>) -> tensor<3x2xi8> {
  %t = q.transpose %x {permutation = [1, 0]} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %y = q.add %t, %z : (tensor<3x2xi8>, tensor<3x2xi8>) -> tensor<3x2xi8>
  func.return %y : tensor<3x2xi8>
}

// CHECK-LABEL: @reduction(
// CHECK-NEXT: q.reduce_max %x {axes = [1]}
// CHECK-NEXT: q.reshape
// CHECK-NEXT: func.return
func.func @reduction(%x: tensor<2x3xi8>) -> tensor<1x2xi8> {
  %t = q.transpose %x {permutation = [1, 0]} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %y = q.reduce_max %t {axes = [0]} : (tensor<3x2xi8>) -> tensor<1x2xi8>
  func.return %y : tensor<1x2xi8>
}

// CHECK-LABEL: @unit_axes_are_reshaped(
// CHECK-NEXT: q.reshape %x
// CHECK-NEXT: func.return
func.func @unit_axes_are_reshaped(%x: tensor<1x?xi8>) -> tensor<?x1xi8> {
  %y = q.transpose %x {permutation = [1, 0]} : (tensor<1x?xi8>) -> tensor<?x1xi8>
  func.return %y : tensor<?x1xi8>
}

// CHECK-LABEL: @quantized_axis_declines(
// CHECK-NEXT: q.transpose %x
// CHECK-NEXT: func.return
func.func @quantized_axis_declines(%x: tensor<1x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>) -> tensor<2x1x!quant.uniform<i8:f32:0, {1.0, 2.0}>> {
  %y = q.transpose %x {permutation = [1, 0]} : (tensor<1x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>) -> tensor<2x1x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  func.return %y : tensor<2x1x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
}

// CHECK-LABEL: @reshapes_cancel(
// CHECK-NEXT: q.neg %x
// CHECK-NEXT: func.return
func.func @reshapes_cancel(%x: tensor<2x3xi8>) -> tensor<2x3xi8> {
  %r = q.reshape %x : (tensor<2x3xi8>) -> tensor<6xi8>
  %n = q.neg %r : (tensor<6xi8>) -> tensor<6xi8>
  %y = q.reshape %n : (tensor<6xi8>) -> tensor<2x3xi8>
  func.return %y : tensor<2x3xi8>
}

// CHECK-LABEL: @lone_reshape_stays(
// CHECK-NEXT: q.reshape %x
// CHECK-NEXT: q.neg %r
// CHECK-NEXT: func.return
func.func @lone_reshape_stays(%x: tensor<2x3xi8>) -> tensor<6xi8> {
  %r = q.reshape %x : (tensor<2x3xi8>) -> tensor<6xi8>
  %y = q.neg %r : (tensor<6xi8>) -> tensor<6xi8>
  func.return %y : tensor<6xi8>
}

// CHECK-LABEL: @two_open_sizes_decline(
// CHECK-NEXT: q.reshape %x
// CHECK-NEXT: q.reshape %r
// CHECK-NEXT: func.return
func.func @two_open_sizes_decline(%x: tensor<?x?x4xi8>) -> tensor<?x?xi8> {
  %r = q.reshape %x : (tensor<?x?x4xi8>) -> tensor<?x?x2xi8>
  %y = q.reshape %r : (tensor<?x?x2xi8>) -> tensor<?x?xi8>
  func.return %y : tensor<?x?xi8>
}

// CHECK-LABEL: @constant_scales(
// CHECK-NEXT: q.storage_cast %x {{.*}}!quant.uniform<i8:f32:1, {0.5, 1.0, 2.0}>
// CHECK-NEXT: q.dequantize
// CHECK-NEXT: func.return
func.func @constant_scales(%x: tensor<2x3xi8>) -> tensor<2x3xf32> {
  %s = q.constant dense<[0.5, 1.0, 2.0]> : tensor<3xf32>
  %y = q.dequantize %x[%s] : (tensor<2x3xi8>, tensor<3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @broadcasting_scales_decline(
// CHECK-NEXT: q.constant
// CHECK-NEXT: q.dequantize %x[%s]
// CHECK-NEXT: func.return
func.func @broadcasting_scales_decline(%x: tensor<1xi8>) -> tensor<2xf32> {
  %s = q.constant dense<[0.5, 1.0]> : tensor<2xf32>
  %y = q.dequantize %x[%s] : (tensor<1xi8>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @relu(
// CHECK-NEXT: q.constant
// CHECK-NEXT: q.constant
// CHECK-NEXT: q.clamp %x
// CHECK-NEXT: func.return
func.func @relu(%x: tensor<4x!a>) -> tensor<4x!a> {
  %y = q.relu %x : (tensor<4x!a>) -> tensor<4x!a>
  func.return %y : tensor<4x!a>
}

// CHECK-LABEL: @relu_to_another_grid_declines(
// CHECK-NEXT: q.relu %x
// CHECK-NEXT: func.return
func.func @relu_to_another_grid_declines(%x: tensor<4x!a>) -> tensor<4x!b> {
  %y = q.relu %x : (tensor<4x!a>) -> tensor<4x!b>
  func.return %y : tensor<4x!b>
}
