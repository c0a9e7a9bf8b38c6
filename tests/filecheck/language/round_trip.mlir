// RUN: qopt %s | qopt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic --print-debuginfo | xdsl-opt | filecheck %s

!a = !quant.uniform<i8:f32, 0.5:-3>
!b = !quant.uniform<u8:f32, 1.0e-05:128>

// CHECK-LABEL: func.func @quantized
func.func @quantized(%a: tensor<?x!a>, %b: tensor<?x!b>, %x: tensor<?xf32>, %bound: tensor<f32>) {
  // CHECK-NEXT: %add = q.add %a, %b {profile = #q.profile<"litert">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %add = q.add %a, %b {profile = #q.profile<"litert">} : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  // CHECK-NEXT: %sub = q.sub %a, %b {node = #q.node<3, "SUB", "out">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %sub = q.sub %a, %b {node = #q.node<3, "SUB", "out">} : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!b>
  // CHECK-NEXT: %mul = q.mul %a, %b : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %mul = q.mul %a, %b : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  // CHECK-NEXT: %div = q.div %a, %b : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %div = q.div %a, %b : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  // CHECK-NEXT: %min = q.min %a, %b : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %min = q.min %a, %b : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  // CHECK-NEXT: %max = q.max %a, %b : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %max = q.max %a, %b : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  // CHECK-NEXT: %neg = q.neg %a : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %neg = q.neg %a : (tensor<?x!a>) -> tensor<?x!b>
  // CHECK-NEXT: %abs = q.abs %a : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %abs = q.abs %a : (tensor<?x!a>) -> tensor<?x!b>
  // CHECK-NEXT: %recip = q.recip %a : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %recip = q.recip %a : (tensor<?x!a>) -> tensor<?x!b>
  // CHECK-NEXT: %sqrt = q.sqrt %a : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %sqrt = q.sqrt %a : (tensor<?x!a>) -> tensor<?x!b>
  // CHECK-NEXT: %rsqrt = q.rsqrt %a : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>
  %rsqrt = q.rsqrt %a : (tensor<?x!a>) -> tensor<?x!b>
  // CHECK-NEXT: %clamp = q.clamp %a, %bound, %bound : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<f32>, tensor<f32>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %clamp = q.clamp %a, %bound, %bound : (tensor<?x!a>, tensor<f32>, tensor<f32>) -> tensor<?x!a>
  // CHECK-NEXT: %quantize = q.quantize %x : (tensor<?xf32>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
  %quantize = q.quantize %x : (tensor<?xf32>) -> tensor<?x!a>
  // CHECK-NEXT: %dequantize = q.dequantize %b : (tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?xf32>
  %dequantize = q.dequantize %b : (tensor<?x!b>) -> tensor<?xf32>
  // CHECK-NEXT: %codes = q.storage_cast %b : (tensor<?x!quant.uniform<u8:f32, 1.0e-05:128>>) -> tensor<?xui8>
  %codes = q.storage_cast %b : (tensor<?x!b>) -> tensor<?xui8>
  func.return
}

// CHECK-LABEL: func.func @run_time_scales
func.func @run_time_scales(%a: tensor<4xi8>, %x: tensor<4xf32>, %s: tensor<f32>, %z: tensor<i8>) {
  // CHECK-NEXT: %add = q.add %a[%s, %z], %a[%s] to [%s, %z] : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  %add = q.add %a[%s, %z], %a[%s] to [%s, %z] : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // CHECK-NEXT: %quantize = q.quantize %x to [%s] : (tensor<4xf32>, tensor<f32>) -> tensor<4xui8>
  %quantize = q.quantize %x to [%s] : (tensor<4xf32>, tensor<f32>) -> tensor<4xui8>
  // CHECK-NEXT: %dequantize = q.dequantize %a[%s, %z] : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  %dequantize = q.dequantize %a[%s, %z] : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  // CHECK-NEXT: %checked = q.check_scale %s : (tensor<f32>) -> tensor<f32>
  %checked = q.check_scale %s : (tensor<f32>) -> tensor<f32>
  func.return
}

// CHECK-LABEL: func.func @requant
func.func @requant(%x: tensor<2x?xi32>, %p: tensor<i64>) {
  // CHECK-NEXT: %floor = q.requant %x {multiplier = -9223372036854775808, shift = 4294967295} : (tensor<2x?xi32>) -> tensor<2x?xi8>
  %floor = q.requant %x {multiplier = -9223372036854775808, shift = 4294967295} : (tensor<2x?xi32>) -> tensor<2x?xi8>
  // CHECK-NEXT: %toward_zero = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<toward_zero>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  %toward_zero = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<toward_zero>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  // CHECK-NEXT: %half_up = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_up>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  %half_up = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_up>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  // CHECK-NEXT: %half_away = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_away>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  %half_away = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_away>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  // CHECK-NEXT: %half_even = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_even>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  %half_even = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<half_even>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  // CHECK-NEXT: %double = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<double>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  %double = q.requant %x {multiplier = 3, shift = 2, rounding = #q.rounding<double>} : (tensor<2x?xi32>) -> tensor<2x?xui16>
  // CHECK-NEXT: %per_axis = q.requant %x {multiplier = [1, -2], shift = [3, 4], zero_point = -1, axis = 0} : (tensor<2x?xi32>) -> tensor<2x?xi4>
  %per_axis = q.requant %x {multiplier = [1, -2], shift = [3, 4], zero_point = -1, axis = 0} : (tensor<2x?xi32>) -> tensor<2x?xi4>
  // CHECK-NEXT: %operands = q.requant %x, %p, %p, %p : (tensor<2x?xi32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<2x?xi64>
  %operands = q.requant %x, %p, %p, %p : (tensor<2x?xi32>, tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<2x?xi64>
  func.return
}

// CHECK-LABEL: func.func @plain
func.func @plain(%i: tensor<3x1xi4>, %j: tensor<2xi4>, %x: tensor<2xf32>, %c: tensor<2xi1>) {
  // CHECK-NEXT: %and = q.and %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  %and = q.and %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  // CHECK-NEXT: %or = q.or %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  %or = q.or %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  // CHECK-NEXT: %xor = q.xor %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  %xor = q.xor %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  // CHECK-NEXT: %shift_left = q.shift_left %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  %shift_left = q.shift_left %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  // CHECK-NEXT: %shift_right = q.shift_right %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  %shift_right = q.shift_right %i, %j : (tensor<3x1xi4>, tensor<2xi4>) -> tensor<3x2xi4>
  // CHECK-NEXT: %zeros = q.leading_zeros %j : (tensor<2xi4>) -> tensor<2xi4>
  %zeros = q.leading_zeros %j : (tensor<2xi4>) -> tensor<2xi4>
  // CHECK-NEXT: %less = q.compare %x, %x {predicate = "lt"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  %less = q.compare %x, %x {predicate = "lt"} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  // CHECK-NEXT: %select = q.select %c, %x, %x : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %select = q.select %c, %x, %x : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  // CHECK-NEXT: %fma = q.fma %x, %x, %x : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %fma = q.fma %x, %x, %x : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  // CHECK-NEXT: %cast = q.cast %x, %j {rounding = #q.rounding<half_even>} : (tensor<2xf32>, tensor<2xi4>) -> tensor<2xi4>
  %cast = q.cast %x, %j {rounding = #q.rounding<half_even>} : (tensor<2xf32>, tensor<2xi4>) -> tensor<2xi4>
  // CHECK-NEXT: %bits = q.bitcast %x : (tensor<2xf32>) -> tensor<2xui32>
  %bits = q.bitcast %x : (tensor<2xf32>) -> tensor<2xui32>
  // CHECK-NEXT: %table = q.table %j {table = #q.elements<dense<7> : tensor<16xi8>>} : (tensor<2xi4>) -> tensor<2xi8>
  %table = q.table %j {table = #q.elements<dense<7> : tensor<16xi8>>} : (tensor<2xi4>) -> tensor<2xi8>
  func.return
}

// CHECK-LABEL: func.func @constants
func.func @constants() {
  // CHECK-NEXT: %floats = q.constant dense<[0.0, -0.0, -inf, 1.0e-05]> : tensor<4xf32>
  %floats = q.constant dense<[0.0, -0.0, -inf, 1.0e-05]> : tensor<4xf32>
  // CHECK-NEXT: %nan = q.constant dense<"0x0100C07F"> : tensor<f32>
  %nan = q.constant dense<"0x0100C07F"> : tensor<f32>
  // CHECK-NEXT: %flags = q.constant dense<[true, false]> : tensor<2xi1>
  %flags = q.constant dense<[true, false]> : tensor<2xi1>
  // CHECK-NEXT: %empty = q.constant dense<> : tensor<0xi8>
  %empty = q.constant dense<> : tensor<0xi8>
  // CHECK-NEXT: %per_axis = q.constant dense<[1, -2]> : tensor<2x!quant.uniform<i8<-127:127>:f32:0, {0.1, 0.2:3}>>
  %per_axis = q.constant dense<[1, -2]> : tensor<2x!quant.uniform<i8<-127:127>:f32:0, {0.1, 0.2:3}>>
  // CHECK-NEXT: %blocked = q.constant dense<5> : tensor<4x!quant.uniform<u4:f16:{0:2}, {0.5, 2.0:8}>>
  %blocked = q.constant dense<5> : tensor<4x!quant.uniform<u4:f16:{0:2}, {0.5, 2.0:8}>>
  func.return
}

// CHECK-LABEL: func.func @fused
func.func @fused(%x: tensor<?xi8>) {
  // CHECK-NEXT: %y = q.fused(%x) : (tensor<?xi8>) -> tensor<?xi8> {
  // CHECK: %negated = q.neg %element : (tensor<i8>) -> tensor<i8>
  // CHECK-NEXT: q.yield %negated : tensor<i8>
  %y = q.fused(%x) : (tensor<?xi8>) -> tensor<?xi8> {
  ^bb0(%element: tensor<i8>):
    %negated = q.neg %element : (tensor<i8>) -> tensor<i8>
    q.yield %negated : tensor<i8>
  }
  func.return
}

// CHECK-LABEL: @activations_and_movement(
// CHECK-NEXT: %round = q.round %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %relu = q.relu %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %hard_swish = q.hard_swish %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %exp = q.exp %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %sigmoid = q.sigmoid %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %tanh = q.tanh %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %leaky = q.leaky_relu %x {alpha = 0.25} : (tensor<2x3xf32>) -> tensor<2x3xf32>
// CHECK-NEXT: %flat = q.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
// CHECK-NEXT: %turned = q.transpose %x {permutation = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
// CHECK-NEXT: %many = q.broadcast %x : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
// CHECK-NEXT: %part = q.slice %x {starts = [0, -1], stops = [1, -9], steps = [1, -2]} : (tensor<2x3xf32>) -> tensor<1x2xf32>
// CHECK-NEXT: %least = q.reduce_min %x {axes = [0]} : (tensor<2x3xf32>) -> tensor<1x3xf32>
// CHECK-NEXT: %greatest = q.reduce_max %x {axes = [0, 1]} : (tensor<2x3xf32>) -> tensor<1x1xf32>
// CHECK-NEXT: %sum = q.weighted_sum %a, %b {weights = [3, -5], offset = 7, shift = 2, zero_point = 1, rounding = #q.rounding<half_up>} : (tensor<4xi8>, tensor<4xui8>) -> tensor<4xi8>
func.func @activations_and_movement(%x: tensor<2x3xf32>, %a: tensor<4xi8>, %b: tensor<4xui8>) -> tensor<4xi8> {
  %round = q.round %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %relu = q.relu %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %hard_swish = q.hard_swish %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %exp = q.exp %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %sigmoid = q.sigmoid %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %tanh = q.tanh %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %leaky = q.leaky_relu %x {alpha = 0.25} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %flat = q.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %turned = q.transpose %x {permutation = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %many = q.broadcast %x : (tensor<2x3xf32>) -> tensor<4x2x3xf32>
  %part = q.slice %x {starts = [0, -1], stops = [1, -9], steps = [1, -2]} : (tensor<2x3xf32>) -> tensor<1x2xf32>
  %least = q.reduce_min %x {axes = [0]} : (tensor<2x3xf32>) -> tensor<1x3xf32>
  %greatest = q.reduce_max %x {axes = [0, 1]} : (tensor<2x3xf32>) -> tensor<1x1xf32>
  %sum = q.weighted_sum %a, %b {weights = [3, -5], offset = 7, shift = 2, zero_point = 1, rounding = #q.rounding<half_up>} : (tensor<4xi8>, tensor<4xui8>) -> tensor<4xi8>
  func.return %sum : tensor<4xi8>
}
