// RUN: qopt %s -p q-legalize | filecheck %s
// CHECK-NOT: quant.uniform
!a = !quant.uniform<i8:f32, 0.5:-3>

// The two halves of the recipe are equal, and become one.
// CHECK-LABEL: @add(%a: tensor<?xi8>) -> tensor<?xi8>
// CHECK: q.shift_left
// CHECK-NEXT: %[[TERM:.*]] = q.requant {{.*}}double
// CHECK-NEXT: q.add %[[TERM]], %[[TERM]] {node = #q.node<0, "ADD", "y">}
// CHECK-NEXT: %y = q.requant {{.*}}zero_point = -3
// CHECK-NEXT: func.return %y : tensor<?xi8>
func.func @add(%a: tensor<?x!a>) -> tensor<?x!a> {
  %y = q.add %a, %a {profile = #q.profile<"litert">, node = #q.node<0, "ADD", "y">} : (tensor<?x!a>, tensor<?x!a>) -> tensor<?x!a>
  func.return %y : tensor<?x!a>
}

// CHECK-LABEL: @primitives_stay
// CHECK-NEXT: %c = q.constant dense<5> : tensor<i8>
// CHECK-NEXT: %y = q.add %x, %c
// CHECK-NEXT: func.return %y
func.func @primitives_stay(%x: tensor<4xi8>) -> tensor<4xi8> {
  %c = q.constant dense<5> : tensor<!a>
  %codes = q.storage_cast %c : (tensor<!a>) -> tensor<i8>
  %y = q.add %x, %codes : (tensor<4xi8>, tensor<i8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}
