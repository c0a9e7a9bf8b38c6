// RUN: qopt %s --load %S/../../examples/xdsl_pattern.py -p subtract-negation,dce | filecheck %s

!t = tensor<4x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @plain
// CHECK-NEXT: %y = q.add %a, %b
func.func @plain(%a: tensor<4xi8>, %b: tensor<4xi8>) -> tensor<4xi8> {
  %n = q.neg %b : (tensor<4xi8>) -> tensor<4xi8>
  %y = q.sub %a, %n : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

// CHECK-LABEL: @quantized
// CHECK: q.sub
func.func @quantized(%a: !t) -> !t {
  %n = q.neg %a : (!t) -> !t
  %y = q.sub %a, %n : (!t, !t) -> !t
  func.return %y : !t
}
