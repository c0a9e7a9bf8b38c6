// RUN: qopt %s -t asm --target aarch64-linux-gnu | filecheck %s
// RUN: qopt %s -t asm --target aarch64-linux-gnu --cpu neoverse-n1 | filecheck %s
// RUN: qopt %s -t asm --target arm64-apple-macos --cpu apple-m1 | filecheck %s

!a = !quant.uniform<i8:f32, 0.0473:-3>
!b = !quant.uniform<u8:f32, 0.0291:128>

func.func @recip(%a: tensor<?x!a>) -> tensor<?x!b> {
  %y = q.recip %a : (tensor<?x!a>) -> tensor<?x!b>
  func.return %y : tensor<?x!b>
}
// CHECK: tbl
// CHECK: tbx

func.func @quantize(%x: tensor<?xf32>) -> tensor<?x!a> {
  %y = q.quantize %x : (tensor<?xf32>) -> tensor<?x!a>
  func.return %y : tensor<?x!a>
}
// CHECK: fcvtns

func.func @requant(%x: tensor<?xi32>) -> tensor<?xui8> {
  %y = q.requant %x {multiplier = 1518500250, shift = 40} : (tensor<?xi32>) -> tensor<?xui8>
  func.return %y : tensor<?xui8>
}
// CHECK: sqxtun

func.func @round(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = q.round %x : (tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}
// CHECK: frintn

func.func @fma(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = q.fma %x, %x, %x : (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}
// CHECK: fmla
