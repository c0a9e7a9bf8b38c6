builtin.module {
  func.func @main(%x: tensor<1x1x3x4xui8>, %y: tensor<2x4x!quant.uniform<i8:f32, 0.1:3>>, %reals: tensor<4xf32>) -> (tensor<1x1x2x2xi32>, tensor<3x2xi32>, tensor<3x2xi32>, tensor<2x1x!quant.uniform<i8:f32, 0.1:3>>, tensor<4x!quant.uniform<f8E4M3FN:f32, 0.25>>, tensor<4xf4E2M1FN>) {
    %0 = q.reshape %x : (tensor<1x1x3x4xui8>) -> tensor<3x4xui8>
    %1 = q.constant dense<[[[[89, 35, 2, -59], [-50, -118, -109, -124]]], [[[-84, 80, 38, 105], [0, 27, 120, 58]]]]> : tensor<2x1x2x4xi8>
    %2 = q.conv %x, %1 {accumulator = #q.accumulator<bits = 14, overflow = saturate, every = 1>} : (tensor<1x1x3x4xui8>, tensor<2x1x2x4xi8>) -> tensor<1x1x2x2xi32>
    %3 = q.constant dense<[[89, -84], [35, 80], [2, 38], [-59, 105]]> : tensor<4x2xi8>
    %4 = q.matmul %0, %3 {accumulator = #q.accumulator<bits = 15, overflow = saturate, every = 2, spill = 2>} : (tensor<3x4xui8>, tensor<4x2xi8>) -> tensor<3x2xi32>
    %5 = q.constant dense<[[-50, -118, -109, -124], [0, 27, 120, 58]]> : tensor<2x4xi8>
    %6 = q.constant dense<[7, -9]> : tensor<2xi32>
    %7 = q.fully_connected %0, %5, %6 {accumulator = #q.accumulator<bits = 12, overflow = wrap>} : (tensor<3x4xui8>, tensor<2x4xi8>, tensor<2xi32>) -> tensor<3x2xi32>
    %8 = q.constant dense<[[1], [-2], [0], [-1]]> : tensor<4x1x!quant.uniform<i2:f32, 0.5>>
    %9 = q.matmul %y, %8 {profile = #q.profile<"litert(accumulator_bits=7)">} : (tensor<2x4x!quant.uniform<i8:f32, 0.1:3>>, tensor<4x1x!quant.uniform<i2:f32, 0.5>>) -> tensor<2x1x!quant.uniform<i8:f32, 0.1:3>>
    %10 = q.quantize %reals : (tensor<4xf32>) -> tensor<4x!quant.uniform<f8E4M3FN:f32, 0.25>>
    %11 = q.cast %reals : (tensor<4xf32>) -> tensor<4xf4E2M1FN>
    func.return %2, %4, %7, %9, %10, %11 : tensor<1x1x2x2xi32>, tensor<3x2xi32>, tensor<3x2xi32>, tensor<2x1x!quant.uniform<i8:f32, 0.1:3>>, tensor<4x!quant.uniform<f8E4M3FN:f32, 0.25>>, tensor<4xf4E2M1FN>
  }
}
