// One small convolution. docs/architecture.md follows it through every stage.
!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.0002>
!y = !quant.uniform<i8:f32, 0.25:-128>

func.func @main(%x: tensor<1x6x6x4x!x>) -> tensor<1x6x6x8x!y> {
  %w = q.constant dense<100> : tensor<8x3x3x4x!w>
  %y = q.conv %x, %w {padding = [1, 1, 1, 1], profile = #q.profile<"litert">}
    : (tensor<1x6x6x4x!x>, tensor<8x3x3x4x!w>) -> tensor<1x6x6x8x!y>
  func.return %y : tensor<1x6x6x8x!y>
}
