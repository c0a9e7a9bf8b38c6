!q0 = !quant.uniform<i8<-127:127>:f32:0, {0.01, 0.02, 0.015, 0.03, 0.025, 0.005}>
"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>) -> (tensor<1x3x3x6x!quant.uniform<i8:f32, 8.0:1>>, tensor<25x6x!quant.uniform<i8:f32, 8.0:1>>, tensor<25x2x!quant.uniform<i8:f32, 8.0:1>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x3x4x!quant.uniform<i8:f32, 0.5:-3>>)}> ({
  ^bb0(%x: tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>):
    %0 = "q.reshape"(%x) : (tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<25x4x!quant.uniform<i8:f32, 0.5:-3>>
    %1 = "q.constant"() <{value = #q.elements<dense<"0xF903417389A55272C0D05EECC654C2E9250D96885D41560A51D5F44AA0CEA0F47AA3E2E767B401C3864090C800FC9E7B40769839CB0B6CC73AA9D378EC04CB9EED1FF547DD1D466AED8B38075FF6DE90F524455AB7184EC3D85715022C037B418EA60B52922F42495FB10E4D"> : tensor<6x3x3x2xi8>>}> : () -> tensor<6x3x3x2x!q0>
    %2 = "q.constant"() <{value = #q.elements<dense<[-256, -556, -37, -754, -505, 639]> : tensor<6xi32>>}> : () -> tensor<6xi32>
    %3 = "q.conv"(%x, %1, %2) <{groups = 2 : i64, profile = #q.profile<"litert">, strides = array<i64: 2, 1>, dilations = array<i64: 1, 2>, padding = array<i64: 1, 2, 1, 0>}> : (tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<6x3x3x2x!q0>, tensor<6xi32>) -> tensor<1x3x3x6x!quant.uniform<i8:f32, 8.0:1>>
    %4 = "q.constant"() <{value = #q.elements<dense<[[43, 92, 87, 96], [-48, -7, 30, -58], [107, -126, 86, 37], [-63, 56, -22, 86], [127, -56, -8, -73], [49, 36, 88, 78]]> : tensor<6x4xi8>>}> : () -> tensor<6x4x!q0>
    %5 = "q.constant"() <{value = #q.elements<dense<[0, 1, 2, 3, 4, 5]> : tensor<6xi32>>}> : () -> tensor<6xi32>
    %6 = "q.fully_connected"(%0, %4, %5) <{profile = #q.profile<"tflite-micro">}> : (tensor<25x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<6x4x!q0>, tensor<6xi32>) -> tensor<25x6x!quant.uniform<i8:f32, 8.0:1>>
    %7 = "q.constant"() <{value = #q.elements<dense<[[122, 118], [101, -89], [-117, -5], [-40, 101]]> : tensor<4x2xi8>>}> : () -> tensor<4x2x!quant.uniform<i8:f32, 0.02>>
    %8 = "q.matmul"(%0, %7) <{profile = #q.profile<"onnx">}> : (tensor<25x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<4x2x!quant.uniform<i8:f32, 0.02>>) -> tensor<25x2x!quant.uniform<i8:f32, 8.0:1>>
    %9 = "q.max_pool"(%x) <{window = array<i64: 2, 2>, strides = array<i64: 2, 2>, dilations = array<i64: 2, 1>, padding = array<i64: 0, 1, 1, 0>, profile = #q.profile<"onnx">}> : (tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<1x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>
    %10 = "q.average_pool"(%x) <{count_padding = 1 : i64, window = array<i64: 3, 3>, strides = array<i64: 2, 2>, padding = array<i64: 1, 1, 1, 1>, profile = #q.profile<"onnx">}> : (tensor<1x5x5x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<1x3x3x4x!quant.uniform<i8:f32, 0.5:-3>>
    "func.return"(%3, %6, %8, %9, %10) : (tensor<1x3x3x6x!quant.uniform<i8:f32, 8.0:1>>, tensor<25x6x!quant.uniform<i8:f32, 8.0:1>>, tensor<25x2x!quant.uniform<i8:f32, 8.0:1>>, tensor<1x2x3x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<1x3x3x4x!quant.uniform<i8:f32, 0.5:-3>>) -> ()
  }) : () -> ()
}) : () -> ()
