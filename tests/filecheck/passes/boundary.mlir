// RUN: qopt %s -p 'q-boundary{input=float output=2}' --split-input-file --verify-diagnostics | filecheck %s
!a = !quant.uniform<i8:f32, 0.5:-3>

// CHECK-LABEL: @main(%x: tensor<4xf32>, %n: tensor<i32>) -> (tensor<4x!quant.uniform<u8:f32, 0.5:125>>, tensor<i32>)
// CHECK-NEXT: q.quantize %x {profile = #q.profile<"litert">}
// CHECK: q.requant {{.*}} zero_point = 128
func.func @main(%x: tensor<4x!a>, %n: tensor<i32>) -> (tensor<4x!a>, tensor<i32>) {
  %y = q.add %x, %x {profile = #q.profile<"litert">} : (tensor<4x!a>, tensor<4x!a>) -> tensor<4x!a>
  func.return %y, %n : tensor<4x!a>, tensor<i32>
}

// -----

// CHECK: no output can become QUANTIZED_UINT8 (uint8); the outputs hold f32
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  func.return %x : tensor<4xf32>
}
