builtin.module {
  func.func @main(%x0: tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>, %x1: tensor<2x4x!quant.uniform<u8:f16, 0.25:128>>, %x2: tensor<2x4x!quant.uniform<i8<-127:127>:bf16, 0.5>>, %x3: tensor<2x4x!quant.uniform<i16:f64, 0.1>>, %x4: tensor<2x4x!quant.uniform<i8:f32:0, {0.1, 0.2:3}>>, %x5: tensor<2x4x!quant.uniform<i4:f32:{1:2}, {{0.5:1, 2.0}}>>, %x6: tensor<2x4x!quant.uniform<u4:f32:{0:1, 1:2}, {{0.5, 2.0}, {1.0:8, 4.0}}>>) -> (tensor<2x4xf32>, tensor<2x4xf16>, tensor<2x4xbf16>, tensor<2x4xf64>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) {
    %y0 = q.dequantize %x0 : (tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x4xf32>
    %y1 = q.dequantize %x1 : (tensor<2x4x!quant.uniform<u8:f16, 0.25:128>>) -> tensor<2x4xf16>
    %y2 = q.dequantize %x2 : (tensor<2x4x!quant.uniform<i8<-127:127>:bf16, 0.5>>) -> tensor<2x4xbf16>
    %y3 = q.dequantize %x3 : (tensor<2x4x!quant.uniform<i16:f64, 0.1>>) -> tensor<2x4xf64>
    %y4 = q.dequantize %x4 : (tensor<2x4x!quant.uniform<i8:f32:0, {0.1, 0.2:3}>>) -> tensor<2x4xf32>
    %y5 = q.dequantize %x5 : (tensor<2x4x!quant.uniform<i4:f32:{1:2}, {{0.5:1, 2.0}}>>) -> tensor<2x4xf32>
    %y6 = q.dequantize %x6 : (tensor<2x4x!quant.uniform<u4:f32:{0:1, 1:2}, {{0.5, 2.0}, {1.0:8, 4.0}}>>) -> tensor<2x4xf32>
    func.return %y0, %y1, %y2, %y3, %y4, %y5, %y6 : tensor<2x4xf32>, tensor<2x4xf16>, tensor<2x4xbf16>, tensor<2x4xf64>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>
  }
}
