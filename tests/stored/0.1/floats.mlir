builtin.module {
  func.func @main(%x: tensor<6xf32>, %y: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xi32>, tensor<6xf32>, tensor<6xi8>, tensor<6xui8>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xf32>) {
    %0 = q.add %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %1 = q.sub %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %2 = q.mul %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %3 = q.div %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %4 = q.min %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %5 = q.max %x, %y : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %6 = q.constant dense<-0.5> : tensor<f32>
    %7 = q.constant dense<0.5> : tensor<f32>
    %8 = q.clamp %x, %6, %7 : (tensor<6xf32>, tensor<f32>, tensor<f32>) -> tensor<6xf32>
    %9 = q.neg %x : (tensor<6xf32>) -> tensor<6xf32>
    %10 = q.abs %x : (tensor<6xf32>) -> tensor<6xf32>
    %11 = q.sqrt %x : (tensor<6xf32>) -> tensor<6xf32>
    %12 = q.recip %x : (tensor<6xf32>) -> tensor<6xf32>
    %13 = q.abs %x : (tensor<6xf32>) -> tensor<6xf32>
    %14 = q.rsqrt %13 : (tensor<6xf32>) -> tensor<6xf32>
    %15 = q.round %x : (tensor<6xf32>) -> tensor<6xf32>
    %16 = q.relu %x : (tensor<6xf32>) -> tensor<6xf32>
    %17 = q.leaky_relu %x {alpha = 0.1} : (tensor<6xf32>) -> tensor<6xf32>
    %18 = q.hard_swish %x : (tensor<6xf32>) -> tensor<6xf32>
    %19 = q.exp %x : (tensor<6xf32>) -> tensor<6xf32>
    %20 = q.sigmoid %x : (tensor<6xf32>) -> tensor<6xf32>
    %21 = q.tanh %x : (tensor<6xf32>) -> tensor<6xf32>
    %22 = q.fma %x, %y, %x : (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    %23 = q.bitcast %x : (tensor<6xf32>) -> tensor<6xi32>
    %24 = q.exp %x : (tensor<6xf32>) -> tensor<6xf32>
    %25 = q.check_scale %24 : (tensor<6xf32>) -> tensor<6xf32>
    %26 = q.constant dense<100.0> : tensor<f32>
    %27 = q.mul %x, %26 : (tensor<6xf32>, tensor<f32>) -> tensor<6xf32>
    %28 = q.cast %27 : (tensor<6xf32>) -> tensor<6xi8>
    %29 = q.constant dense<100.0> : tensor<f32>
    %30 = q.mul %x, %29 : (tensor<6xf32>, tensor<f32>) -> tensor<6xf32>
    %31 = q.constant dense<128> : tensor<ui8>
    %32 = q.cast %30, %31 {rounding = #q.rounding<half_even>} : (tensor<6xf32>, tensor<ui8>) -> tensor<6xui8>
    %33 = q.compare %x, %y {predicate = "eq"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %34 = q.compare %x, %y {predicate = "ne"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %35 = q.compare %x, %y {predicate = "lt"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %36 = q.compare %x, %y {predicate = "le"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %37 = q.compare %x, %y {predicate = "gt"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %38 = q.compare %x, %y {predicate = "ge"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %39 = q.compare %x, %y {predicate = "lt"} : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xi1>
    %40 = q.select %39, %x, %y : (tensor<6xi1>, tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
    func.return %0, %1, %2, %3, %4, %5, %8, %9, %10, %11, %12, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %25, %28, %32, %33, %34, %35, %36, %37, %38, %40 : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xi32>, tensor<6xf32>, tensor<6xi8>, tensor<6xui8>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xi1>, tensor<6xf32>
  }
}
