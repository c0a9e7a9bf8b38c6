// RUN: qopt %s -p q-quantize | filecheck %s
!a = !quant.uniform<i8:f32, 0.5:-3>
!b = !quant.uniform<u8:f32, 0.25:128>

// CHECK-LABEL: @add_and_clamp
// CHECK-NEXT: %[[SUM:.*]] = q.add %a, %b {profile = #q.profile<"litert">, node = #q.node<2, "Add", "sum">}
// CHECK-NEXT: q.clamp %[[SUM]], %low, %high {profile = #q.profile<"litert">}
// CHECK-NEXT: func.return
func.func @add_and_clamp(%a: tensor<?x!a>, %b: tensor<?x!b>, %low: tensor<f32>, %high: tensor<f32>) -> tensor<?x!a> {
  %x = q.dequantize %a : (tensor<?x!a>) -> tensor<?xf32>
  %y = q.dequantize %b : (tensor<?x!b>) -> tensor<?xf32>
  %sum = q.add %x, %y {node = #q.node<2, "Add", "sum">} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %kept = q.clamp %sum, %low, %high : (tensor<?xf32>, tensor<f32>, tensor<f32>) -> tensor<?xf32>
  %out = q.quantize %kept {profile = #q.profile<"litert">} : (tensor<?xf32>) -> tensor<?x!a>
  func.return %out : tensor<?x!a>
}

// CHECK-LABEL: @shared_float_op_stays
// CHECK-NEXT: q.dequantize %a
// CHECK-NEXT: %y = q.recip %x
// CHECK-NEXT: %out = q.recip %a
func.func @shared_float_op_stays(%a: tensor<4x!a>) -> (tensor<4xf32>, tensor<4x!b>) {
  %x = q.dequantize %a : (tensor<4x!a>) -> tensor<4xf32>
  %y = q.recip %x : (tensor<4xf32>) -> tensor<4xf32>
  %out = q.quantize %y : (tensor<4xf32>) -> tensor<4x!b>
  func.return %y, %out : tensor<4xf32>, tensor<4x!b>
}

// CHECK-LABEL: @requantize
// CHECK-NEXT: q.quantize %a
// CHECK-NEXT: func.return
func.func @requantize(%a: tensor<4x!a>) -> tensor<4x!b> {
  %x = q.dequantize %a : (tensor<4x!a>) -> tensor<4xf32>
  %out = q.quantize %x : (tensor<4xf32>) -> tensor<4x!b>
  func.return %out : tensor<4x!b>
}

// CHECK-LABEL: @run_time_scales
// CHECK-NEXT: q.sqrt %a[%s, %z] to [%t]
// CHECK-NEXT: func.return
func.func @run_time_scales(%a: tensor<4xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<f32>) -> tensor<4xui8> {
  %x = q.dequantize %a[%s, %z] : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  %y = q.sqrt %x : (tensor<4xf32>) -> tensor<4xf32>
  %out = q.quantize %y to [%t] : (tensor<4xf32>, tensor<f32>) -> tensor<4xui8>
  func.return %out : tensor<4xui8>
}

// CHECK-LABEL: @float_input_declines
// CHECK-NEXT: q.dequantize
// CHECK-NEXT: q.add %x, %y
// CHECK-NEXT: q.quantize %sum
func.func @float_input_declines(%a: tensor<4x!a>, %y: tensor<4xf32>) -> tensor<4x!a> {
  %x = q.dequantize %a : (tensor<4x!a>) -> tensor<4xf32>
  %sum = q.add %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %out = q.quantize %sum : (tensor<4xf32>) -> tensor<4x!a>
  func.return %out : tensor<4x!a>
}

// CHECK-LABEL: @reshaped_codes(
// CHECK-NEXT: q.reshape %x
// CHECK-NEXT: func.return
func.func @reshaped_codes(%x: tensor<4x!a>) -> tensor<2x2x!a> {
  %f = q.dequantize %x : (tensor<4x!a>) -> tensor<4xf32>
  %r = q.reshape %f : (tensor<4xf32>) -> tensor<2x2xf32>
  %y = q.quantize %r : (tensor<2x2xf32>) -> tensor<2x2x!a>
  func.return %y : tensor<2x2x!a>
}

// CHECK-LABEL: @relu_and_reshape(
// CHECK-NEXT: q.tanh %x
// CHECK-NEXT: q.constant
// CHECK-NEXT: q.constant
// CHECK-NEXT: q.clamp
// CHECK-NEXT: q.reshape
// CHECK-NEXT: func.return
func.func @relu_and_reshape(%x: tensor<4x!a>) -> tensor<2x2x!b> {
  %f = q.dequantize %x : (tensor<4x!a>) -> tensor<4xf32>
  %t = q.tanh %f : (tensor<4xf32>) -> tensor<4xf32>
  %p = q.relu %t : (tensor<4xf32>) -> tensor<4xf32>
  %r = q.reshape %p : (tensor<4xf32>) -> tensor<2x2xf32>
  %y = q.quantize %r : (tensor<2x2xf32>) -> tensor<2x2x!b>
  func.return %y : tensor<2x2x!b>
}

// CHECK-LABEL: @possibly_empty_extreme_declines(
// CHECK-NEXT: q.dequantize %x
// CHECK-NEXT: q.reduce_max %f
// CHECK-NEXT: func.return
func.func @possibly_empty_extreme_declines(%x: tensor<?x!a>) -> tensor<1xf32> {
  %f = q.dequantize %x : (tensor<?x!a>) -> tensor<?xf32>
  %y = q.reduce_max %f {axes = [0]} : (tensor<?xf32>) -> tensor<1xf32>
  func.return %y : tensor<1xf32>
}

// ONNX Runtime's add takes one type of codes, so its profile leaves this group alone.
// CHECK-LABEL: @the_profile_declines(
// CHECK-NEXT: q.dequantize %a
// CHECK-NEXT: q.dequantize %b
// CHECK-NEXT: q.add %x, %y
// CHECK-NEXT: q.quantize %sum
func.func @the_profile_declines(%a: tensor<4x!a>, %b: tensor<4x!b>) -> tensor<4x!a> {
  %x = q.dequantize %a : (tensor<4x!a>) -> tensor<4xf32>
  %y = q.dequantize %b : (tensor<4x!b>) -> tensor<4xf32>
  %sum = q.add %x, %y : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %out = q.quantize %sum {profile = #q.profile<"onnxruntime">} : (tensor<4xf32>) -> tensor<4x!a>
  func.return %out : tensor<4x!a>
}

// The grids span [-62.5, 65] and [-32, 31.75], so the second is what both can hold.
// CHECK-LABEL: @the_profile_merges_two_pairs(
// CHECK-NEXT: q.quantize %x {{.*}} -> tensor<4x!quant.uniform<i8:f32, 0.25>>
// CHECK-NEXT: q.dequantize
// CHECK-NEXT: func.return
func.func @the_profile_merges_two_pairs(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = q.quantize %x : (tensor<4xf32>) -> tensor<4x!a>
  %1 = q.dequantize %0 : (tensor<4x!a>) -> tensor<4xf32>
  %2 = q.quantize %1 : (tensor<4xf32>) -> tensor<4x!quant.uniform<i8:f32, 0.25>>
  %3 = q.dequantize %2 {profile = #q.profile<"onnxruntime">} : (tensor<4x!quant.uniform<i8:f32, 0.25>>) -> tensor<4xf32>
  func.return %3 : tensor<4xf32>
}
