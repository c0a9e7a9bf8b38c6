// RUN: qopt %s -t asm --target x86_64-linux-gnu --cpu x86-64-v2 | filecheck %s --check-prefix=SSE
// RUN: qopt %s -t asm --target x86_64-linux-gnu --cpu haswell | filecheck %s --check-prefix=AVX2
// RUN: qopt %s -t asm --target x86_64-linux-gnu --cpu skylake-avx512 | filecheck %s --check-prefix=AVX512
// RUN: qopt %s -t asm --target x86_64-linux-gnu --cpu znver4 | filecheck %s --check-prefix=VBMI

!a = !quant.uniform<i8:f32, 0.0473:-3>
!b = !quant.uniform<u8:f32, 0.0291:128>

func.func @add(%a: tensor<?x!a>, %b: tensor<?x!b>) -> tensor<?x!a> {
  %y = q.add %a, %b : (tensor<?x!a>, tensor<?x!b>) -> tensor<?x!a>
  func.return %y : tensor<?x!a>
}
// SSE:    pmaddubsw
// AVX2:   vpmaddubsw {{.*}}%ymm
// AVX2:   vpacksswb {{.*}}%ymm
// AVX512: vpmaddubsw {{.*}}%zmm
// AVX512: vmovdqu8 {{.*}}%k

func.func @recip(%a: tensor<?x!a>) -> tensor<?x!b> {
  %y = q.recip %a : (tensor<?x!a>) -> tensor<?x!b>
  func.return %y : tensor<?x!b>
}
// SSE:    pshufb
// AVX2:   vpshufb {{.*}}%ymm
// AVX512: vpshufb {{.*}}%zmm
// VBMI:   vperm{{[it]}}2b {{.*}}%zmm

func.func @quantize(%x: tensor<?xf32>) -> tensor<?x!a> {
  %y = q.quantize %x : (tensor<?xf32>) -> tensor<?x!a>
  func.return %y : tensor<?x!a>
}
// SSE:    cvtps2dq
// AVX2:   vcvtps2dq {{.*}}%ymm
// AVX512: vcvtps2dq {{.*}}%zmm

func.func @requant(%x: tensor<?xi32>) -> tensor<?xi8> {
  %y = q.requant %x {multiplier = 1518500250, shift = 40, rounding = #q.rounding<double>} : (tensor<?xi32>) -> tensor<?xi8>
  func.return %y : tensor<?xi8>
}
// SSE:    pmuldq
// AVX2:   vpmuldq {{.*}}%ymm
// AVX2:   vpackssdw {{.*}}%ymm
// AVX512: vpmuldq {{.*}}%zmm
