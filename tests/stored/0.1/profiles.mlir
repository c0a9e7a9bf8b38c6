builtin.module {
  func.func @main(%a: tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<?x!quant.uniform<u8:f32, 0.25:128>>, %c: tensor<?x!quant.uniform<i16:f32, 0.00390625>>, %x: tensor<?xf32>) -> (tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<i8:f32, 0.03125>>, tensor<?xf32>) {
    %0 = q.add %a, %b : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %1 = q.add %a, %b {profile = #q.profile<"onnxruntime">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %2 = q.add %a, %b {profile = #q.profile<"litert">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %3 = q.add %a, %b {profile = #q.profile<"tflite-micro">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %4 = q.add %a, %b {profile = #q.profile<"xnnpack">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %5 = q.add %a, %b {profile = #q.profile<"tract">} : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?x!quant.uniform<i8:f32, 1.0:2>>
    %6 = q.quantize %c : (tensor<?x!quant.uniform<i16:f32, 0.00390625>>) -> tensor<?x!quant.uniform<i16:f32, 0.001953125>>
    %7 = q.sub %c, %6 {pot_scale_int16 = 1, profile = #q.profile<"litert">} : (tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i16:f32, 0.001953125>>) -> tensor<?x!quant.uniform<i16:f32, 0.00390625>>
    %8 = q.add %c, %c {pot_scale_int16 = 1, profile = #q.profile<"litert">} : (tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i16:f32, 0.00390625>>) -> tensor<?x!quant.uniform<i16:f32, 0.00390625>>
    %9 = q.constant dense<0.0> : tensor<f32>
    %10 = q.constant dense<6.0> : tensor<f32>
    %11 = q.clamp %a, %9, %10 : (tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<f32>, tensor<f32>) -> tensor<?x!quant.uniform<i8:f32, 0.5:-3>>
    %12 = q.quantize %x : (tensor<?xf32>) -> tensor<?x!quant.uniform<i8:f32, 0.03125>>
    %13 = q.dequantize %b : (tensor<?x!quant.uniform<u8:f32, 0.25:128>>) -> tensor<?xf32>
    func.return %0, %1, %2, %3, %4, %5, %7, %8, %11, %12, %13 : tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i8:f32, 1.0:2>>, tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i16:f32, 0.00390625>>, tensor<?x!quant.uniform<i8:f32, 0.5:-3>>, tensor<?x!quant.uniform<i8:f32, 0.03125>>, tensor<?xf32>
  }
}
