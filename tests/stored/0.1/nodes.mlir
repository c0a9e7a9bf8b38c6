!q0 = !quant.uniform<i8:f32, 0.5>
!q1 = !quant.uniform<i8:f32, 0.625:1>
!q2 = !quant.uniform<i8:f32, 0.75:2>
!q3 = !quant.uniform<i8:f32, 0.875:3>
!q4 = !quant.uniform<i8:f32, 1.0:4>
!q5 = !quant.uniform<i8:f32, 1.125:5>
!q6 = !quant.uniform<i8:f32, 1.25:6>
!q7 = !quant.uniform<i8:f32, 1.375:7>
!q8 = !quant.uniform<i8:f32, 1.5:8>
!q9 = !quant.uniform<i8:f32, 1.625:9>
#node0 = #q.node<0, "ADD", "t1">
#node1 = #q.node<1, "ADD", "t2">
#node2 = #q.node<2, "ADD", "t3">
#node3 = #q.node<3, "ADD", "t4">
#node4 = #q.node<4, "ADD", "t5">
#node5 = #q.node<5, "ADD", "t6">
#node6 = #q.node<6, "ADD", "t7">
#node7 = #q.node<7, "ADD", "t8">
#node8 = #q.node<8, "ADD", "t9">
builtin.module {
  func.func @main(%0: tensor<2x3x!q0> {q.name = "t0"}) -> (tensor<2x3x!q9> {q.name = "t9"}) {
    %1 = q.add %0, %0 {profile = #q.profile<"litert">, node = #node0} : (tensor<2x3x!q0>, tensor<2x3x!q0>) -> tensor<2x3x!q1>
    %2 = q.add %1, %0 {profile = #q.profile<"litert">, node = #node1} : (tensor<2x3x!q1>, tensor<2x3x!q0>) -> tensor<2x3x!q2>
    %3 = q.add %2, %0 {profile = #q.profile<"litert">, node = #node2} : (tensor<2x3x!q2>, tensor<2x3x!q0>) -> tensor<2x3x!q3>
    %4 = q.add %3, %0 {profile = #q.profile<"litert">, node = #node3} : (tensor<2x3x!q3>, tensor<2x3x!q0>) -> tensor<2x3x!q4>
    %5 = q.add %4, %0 {profile = #q.profile<"litert">, node = #node4} : (tensor<2x3x!q4>, tensor<2x3x!q0>) -> tensor<2x3x!q5>
    %6 = q.add %5, %0 {profile = #q.profile<"litert">, node = #node5} : (tensor<2x3x!q5>, tensor<2x3x!q0>) -> tensor<2x3x!q6>
    %7 = q.add %6, %0 {profile = #q.profile<"litert">, node = #node6} : (tensor<2x3x!q6>, tensor<2x3x!q0>) -> tensor<2x3x!q7>
    %8 = q.add %7, %0 {profile = #q.profile<"litert">, node = #node7} : (tensor<2x3x!q7>, tensor<2x3x!q0>) -> tensor<2x3x!q8>
    %9 = q.add %8, %0 {profile = #q.profile<"litert">, node = #node8} : (tensor<2x3x!q8>, tensor<2x3x!q0>) -> tensor<2x3x!q9>
    func.return %9 : tensor<2x3x!q9>
  }
}
