builtin.module {
  func.func @main(%a: tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, %b: tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i8:f32, 0.007:3>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i8:f32, 0.007:3>>) {
    %0 = q.lstm_gate %a, %b {profile = #q.profile<"litert">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i16:f32, 0.00024414062>>
    %1 = q.lstm_cell %a, %0, %b, %a {profile = #q.profile<"litert">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i16:f32, 0.00024414062>>
    %2 = q.lstm_output %1, %0 {profile = #q.profile<"litert">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i8:f32, 0.007:3>>
    %3 = q.lstm_gate %a, %b {profile = #q.profile<"tflite-micro">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i16:f32, 0.00024414062>>
    %4 = q.lstm_cell %a, %3, %b, %a {profile = #q.profile<"tflite-micro">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i16:f32, 0.00024414062>>
    %5 = q.lstm_output %4, %3 {profile = #q.profile<"tflite-micro">} : (tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>) -> tensor<24x!quant.uniform<i8:f32, 0.007:3>>
    func.return %1, %2, %4, %5 : tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i8:f32, 0.007:3>>, tensor<24x!quant.uniform<i16:f32, 0.00024414062>>, tensor<24x!quant.uniform<i8:f32, 0.007:3>>
  }
}
