builtin.module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_int], extensions = [doubleround]>} {
  func.func @main(%x: tensor<1x3x3x2xi8>) -> tensor<1x2x2x4xi8> {
    %0 = "tosa.const"() <{values = dense<[[[[72, 29], [-69, -20]], [[-3, 39], [-64, -72]]], [[[-17, -33], [-104, 34]], [[-104, 116], [-40, 111]]], [[[112, 97], [41, 119]], [[-34, -81], [-82, 94]]], [[[-112, -42], [93, 46]], [[-82, 104], [-46, -31]]]]> : tensor<4x2x2x2xi8>}> : () -> tensor<4x2x2x2xi8>
    %1 = "tosa.const"() <{values = dense<[-22, -92, -62, -34]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %2 = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>
    %3 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
    %4 = tosa.conv2d %x, %0, %1, %2, %3 {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<1x3x3x2xi8>, tensor<4x2x2x2xi8>, tensor<4xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x2x4xi32>
    %5 = "tosa.const"() <{values = dense<[1374389651, 2061584397, 1374389651, 1374389651]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %6 = "tosa.const"() <{values = dense<[39, 39, 40, 38]> : tensor<4xi8>}> : () -> tensor<4xi8>
    %7 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %8 = "tosa.const"() <{values = dense<5> : tensor<1xi8>}> : () -> tensor<1xi8>
    %9 = tosa.rescale %4, %5, %6, %7, %8 {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true} : (tensor<1x2x2x4xi32>, tensor<4xi32>, tensor<4xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x2x2x4xi8>
    %10 = tosa.const_shape {values = dense<[1, 2, 2, 1, 1, 4]> : tensor<6xindex>} : () -> !tosa.shape<6>
    %11 = tosa.max_pool2d %9 {kernel = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<1x2x2x4xi8>) -> tensor<1x2x2x4xi8>
    %12 = tosa.reshape %11, %10 : (tensor<1x2x2x4xi8>, !tosa.shape<6>) -> tensor<1x2x2x1x1x4xi8>
    %13 = tosa.const_shape {values = dense<[1, 2, 2, 4]> : tensor<4xindex>} : () -> !tosa.shape<4>
    %14 = tosa.reshape %12, %13 : (tensor<1x2x2x1x1x4xi8>, !tosa.shape<4>) -> tensor<1x2x2x4xi8>
    %15 = tosa.cast %9 : (tensor<1x2x2x4xi8>) -> tensor<1x2x2x4xi32>
    %16 = "tosa.const"() <{values = dense<-5> : tensor<1x1x1x1xi32>}> : () -> tensor<1x1x1x1xi32>
    %17 = tosa.add %15, %16 : (tensor<1x2x2x4xi32>, tensor<1x1x1x1xi32>) -> tensor<1x2x2x4xi32>
    %18 = "tosa.const"() <{values = dense<20> : tensor<1x1x1x1xi32>}> : () -> tensor<1x1x1x1xi32>
    %19 = tosa.logical_left_shift %17, %18 : (tensor<1x2x2x4xi32>, tensor<1x1x1x1xi32>) -> tensor<1x2x2x4xi32>
    %20 = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
    %21 = "tosa.const"() <{values = dense<31> : tensor<1xi8>}> : () -> tensor<1xi8>
    %22 = tosa.rescale %19, %20, %21, %7, %7 {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<1x2x2x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi32>) -> tensor<1x2x2x4xi32>
    %23 = tosa.cast %14 : (tensor<1x2x2x4xi8>) -> tensor<1x2x2x4xi32>
    %24 = tosa.add %23, %16 : (tensor<1x2x2x4xi32>, tensor<1x1x1x1xi32>) -> tensor<1x2x2x4xi32>
    %25 = tosa.logical_left_shift %24, %18 : (tensor<1x2x2x4xi32>, tensor<1x1x1x1xi32>) -> tensor<1x2x2x4xi32>
    %26 = tosa.rescale %25, %20, %21, %7, %7 {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<1x2x2x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi32>) -> tensor<1x2x2x4xi32>
    %27 = tosa.add %22, %26 : (tensor<1x2x2x4xi32>, tensor<1x2x2x4xi32>) -> tensor<1x2x2x4xi32>
    %28 = "tosa.const"() <{values = dense<1227133480> : tensor<1xi32>}> : () -> tensor<1xi32>
    %29 = "tosa.const"() <{values = dense<50> : tensor<1xi8>}> : () -> tensor<1xi8>
    %30 = "tosa.const"() <{values = dense<-9> : tensor<1xi8>}> : () -> tensor<1xi8>
    %31 = tosa.rescale %27, %28, %29, %7, %30 {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true} : (tensor<1x2x2x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x2x2x4xi8>
    func.return %31 : tensor<1x2x2x4xi8>
  }
}
