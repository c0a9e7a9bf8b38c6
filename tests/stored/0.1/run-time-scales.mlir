builtin.module {
  func.func @main(%a: tensor<2x2xi8>, %b: tensor<2x2xui8>, %x: tensor<2x2xf32>, %scale: tensor<f32>, %zero: tensor<i8>) -> (tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xui8>, tensor<2x2xi8>) {
    %0 = q.add %a[%scale, %zero], %b[%scale] to [%scale, %zero] : (tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<2x2xui8>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<2x2xi8>
    %1 = q.dequantize %a[%scale, %zero] : (tensor<2x2xi8>, tensor<f32>, tensor<i8>) -> tensor<2x2xf32>
    %2 = q.quantize %x to [%scale] : (tensor<2x2xf32>, tensor<f32>) -> tensor<2x2xui8>
    %3 = q.constant dense<300.0> : tensor<f32>
    %4 = q.matmul %a[%scale, %zero], %a[%scale, %zero] to [%3] : (tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<2x2xi8>, tensor<f32>, tensor<i8>, tensor<f32>) -> tensor<2x2xi8>
    func.return %0, %1, %2, %4 : tensor<2x2xi8>, tensor<2x2xf32>, tensor<2x2xui8>, tensor<2x2xi8>
  }
}
