// 1 / (a + b) as an exporter writes it: float ops between dequantize and quantize.
!a = !quant.uniform<i8:f32, 0.5:-3>
!b = !quant.uniform<u8:f32, 0.25:128>
!y = !quant.uniform<i8:f32, 0.03125>
func.func @main(%a: tensor<?x!a>, %b: tensor<?x!b>) -> tensor<?x!y> {
  %a_real = q.dequantize %a : (tensor<?x!a>) -> tensor<?xf32>
  %b_real = q.dequantize %b : (tensor<?x!b>) -> tensor<?xf32>
  %exact_sum = q.add %a_real, %b_real : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %sum = q.quantize %exact_sum : (tensor<?xf32>) -> tensor<?x!a>
  %sum_real = q.dequantize %sum : (tensor<?x!a>) -> tensor<?xf32>
  %inverse = q.recip %sum_real : (tensor<?xf32>) -> tensor<?xf32>
  %y = q.quantize %inverse : (tensor<?xf32>) -> tensor<?x!y>
  func.return %y : tensor<?x!y>
}
