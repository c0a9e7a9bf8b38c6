"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<?xi8>, tensor<f32>, tensor<i8>, tensor<?xi8>) -> tensor<?xui8>}> ({
  ^bb0(%a: tensor<?xi8>, %s: tensor<f32>, %z: tensor<i8>, %b: tensor<?xi8>):
    %0 = "q.add"(%a, %s, %z, %b, %s, %s) <{profile = #q.profile<"onnx">, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 1, 0>}> : (tensor<?xi8>, tensor<f32>, tensor<i8>, tensor<?xi8>, tensor<f32>, tensor<f32>) -> tensor<?xui8>
    "func.return"(%0) : (tensor<?xui8>) -> ()
  }) : () -> ()
}) : () -> ()
