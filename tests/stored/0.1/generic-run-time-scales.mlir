"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<2x2xi8>, tensor<2x2xui8>, tensor<2x2xf32>, tensor<f32>, tensor<i8>) -> (tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xui8>, tensor<2x2xi8>)}> ({
  ^bb0(%a: tensor<2x2xi8>, %b: tensor<2x2xui8>, %x: tensor<2x2xf32>, %scale: tensor<f32>, %zero: tensor<i8>):
    %0 = "q.add"(%a, %scale, %zero, %b, %scale, %scale, %zero) <{run_time = array<i64: 2, 1, 2>, profile = #q.profile<"onnx">}> : (tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<2x2xui8>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<2x2xi8>
    %1 = "q.dequantize"(%a, %scale, %zero) <{run_time = array<i64: 2, 0>, profile = #q.profile<"onnx">}> : (tensor<2x2xi8>, tensor<f32>, tensor<i8>) -> tensor<2x2xf32>
    %2 = "q.quantize"(%x, %scale) <{run_time = array<i64: 0, 1>, profile = #q.profile<"onnx">}> : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xui8>
    %3 = "q.constant"() <{value = #q.elements<dense<300.0> : tensor<f32>>}> : () -> tensor<f32>
    %4 = "q.matmul"(%a, %scale, %zero, %a, %scale, %zero, %3) <{run_time = array<i64: 2, 2, 1>, profile = #q.profile<"onnx">}> : (tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<f32>) -> tensor<2x2xi8>
    "func.return"(%0, %1, %2, %4) : (tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xui8>, tensor<2x2xi8>) -> ()
  }) : () -> ()
}) : () -> ()
