builtin.module {
  func.func @main(%x: tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>>, %past: tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>> {q.state = #q.elements<dense<-9> : tensor<1x2x2x4xi8>>}) -> (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>, tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>) {
    %0 = q.constant dense<[[[[80, 96], [16, -40]], [[74, -14], [-23, 20]]], [[[-70, -72], [85, 2]], [[105, -124], [-59, 49]]], [[[67, -52], [-90, 100]], [[62, 84], [4, 96]]], [[[72, -37], [11, 70]], [[44, 101], [-126, 122]]]]> : tensor<4x2x2x2x!quant.uniform<i8:f32:0, {0.002, 0.003, 0.001, 0.004}>>
    %1 = q.constant dense<[-37, 80, 83, -55]> : tensor<4xi32>
    %2 = q.conv %x, %0, %1 {profile = #q.profile<"litert">} : (tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>>, tensor<4x2x2x2x!quant.uniform<i8:f32:0, {0.002, 0.003, 0.001, 0.004}>>, tensor<4xi32>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>
    %3 = q.max_pool %2 {window = [1, 1], profile = #q.profile<"litert">} : (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>
    %4 = q.add %2, %3 {profile = #q.profile<"litert">} : (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>, tensor<1x2x2x4x!quant.uniform<i8:f32, 0.04:5>>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>
    %5 = q.add %4, %past {profile = #q.profile<"litert">} : (tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>, tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>) -> tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>
    func.return %5, %5 : tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>, tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>
  }
}
