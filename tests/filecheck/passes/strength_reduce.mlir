// RUN: qopt %s -p q-legalize,q-strength-reduce | qopt | filecheck %s
// RUN: qopt %s -p 'q-legalize,q-strength-reduce{report=true}' 2>&1 >/dev/null | filecheck %s --check-prefix=REPORT

!a = !quant.uniform<i8:f32, 0.0473:-3>
!half = !quant.uniform<i8:f32, 0.5>
!one = !quant.uniform<i8:f32, 1.0:1>

// CHECK-LABEL: @add
// CHECK-NEXT:  q.weighted_sum %a, %b
// CHECK-NEXT:  func.return
// REPORT:      strength_reduce.mlir:13:{{.*}}proved on all 65536 pairs
func.func @add(%a: tensor<?x!a>, %b: tensor<?x!half>) -> tensor<?x!one> {
  %y = q.add %a, %b {profile = #q.profile<"litert">} : (tensor<?x!a>, tensor<?x!half>) -> tensor<?x!one>
  func.return %y : tensor<?x!one>
}

// CHECK-LABEL: @ties
// CHECK-NEXT:  q.weighted_sum %a, %b {weights = [1, 1], {{.*}}#q.rounding<half_even>
// REPORT:      proved on all 65536 pairs
func.func @ties(%a: tensor<?x!half>, %b: tensor<?x!half>) -> tensor<?x!one> {
  %y = q.add %a, %b : (tensor<?x!half>, tensor<?x!half>) -> tensor<?x!one>
  func.return %y : tensor<?x!one>
}

// CHECK-LABEL: @product
// CHECK-NOT:   q.weighted_sum
// REPORT:      kept: no weighted sum
func.func @product(%a: tensor<?x!a>, %b: tensor<?x!half>) -> tensor<?x!one> {
  %y = q.mul %a, %b : (tensor<?x!a>, tensor<?x!half>) -> tensor<?x!one>
  func.return %y : tensor<?x!one>
}
