builtin.module {
  func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x4x!quant.uniform<u8:f32, 0.25:128>>, tensor<2x4x!quant.uniform<i8<-127:127>:f32, 0.5>>, tensor<2x4x!quant.uniform<i8:f32:0, {0.1, 0.2:3}>>, tensor<2x4x!quant.uniform<i4:f32:{1:2}, {{0.5, 2.0}}>>, tensor<2x4x!quant.uniform<u4:f32, 0.5:8>>, tensor<2x4x!quant.uniform<i16:f32, 0.001>>, tensor<2x4x!quant.uniform<u16:f32, 0.1:9>>, tensor<2x4x!quant.uniform<i32:f32, 1.0e-09>>, tensor<2x4xi4>, tensor<2x4xui4>, tensor<2x4xi8>, tensor<2x4xui8>, tensor<2x4xi16>, tensor<2x4xui16>, tensor<2x4xi32>, tensor<2x4xui32>, tensor<2x4xi64>, tensor<2x4xui64>, tensor<2x4xf16>, tensor<2x4xbf16>, tensor<2x4xf32>, tensor<2x4xf64>, tensor<2xi1>, tensor<2xcomplex<f32>>, tensor<2xf32>, tensor<4xf32>, tensor<i8>, tensor<2x2xi8>, tensor<0x2xi8>, tensor<70xi16>, tensor<70xi4>) {
    %0 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>
    %1 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<u8:f32, 0.25:128>>
    %2 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i8<-127:127>:f32, 0.5>>
    %3 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i8:f32:0, {0.1, 0.2:3}>>
    %4 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i4:f32:{1:2}, {{0.5, 2.0}}>>
    %5 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<u4:f32, 0.5:8>>
    %6 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i16:f32, 0.001>>
    %7 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<u16:f32, 0.1:9>>
    %8 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4x!quant.uniform<i32:f32, 1.0e-09>>
    %9 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi4>
    %10 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xui4>
    %11 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi8>
    %12 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xui8>
    %13 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi16>
    %14 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xui16>
    %15 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi32>
    %16 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xui32>
    %17 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xi64>
    %18 = q.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7]]> : tensor<2x4xui64>
    %19 = q.constant dense<[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]> : tensor<2x4xf16>
    %20 = q.constant dense<[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]> : tensor<2x4xbf16>
    %21 = q.constant dense<[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]> : tensor<2x4xf32>
    %22 = q.constant dense<[[0.0, 1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]]> : tensor<2x4xf64>
    %23 = q.constant dense<[true, false]> : tensor<2xi1>
    %24 = q.constant dense<"0x0000803F0000004000000080000040C0"> : tensor<2xcomplex<f32>>
    %25 = q.constant dense<"0x0000C07F0000803F"> : tensor<2xf32>
    %26 = q.constant dense<[inf, -0.0, 1.0e-45, 0.1]> : tensor<4xf32>
    %27 = q.constant dense<5> : tensor<i8>
    %28 = q.constant dense<7> : tensor<2x2xi8>
    %29 = q.constant dense<> : tensor<0x2xi8>
    %30 = q.constant dense<"0x00000100020003000400050006000700080009000A000B000C000D000E000F0010001100120013001400150016001700180019001A001B001C001D001E001F0020002100220023002400250026002700280029002A002B002C002D002E002F0030003100320033003400350036003700380039003A003B003C003D003E003F00400041004200430044004500"> : tensor<70xi16>
    %31 = q.constant dense<"0x98BADCFE1032547698BADCFE1032547698BADCFE1032547698BADCFE1032547698BADC"> : tensor<70xi4>
    func.return %x, %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31 : tensor<f32>, tensor<2x4x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x4x!quant.uniform<u8:f32, 0.25:128>>, tensor<2x4x!quant.uniform<i8<-127:127>:f32, 0.5>>, tensor<2x4x!quant.uniform<i8:f32:0, {0.1, 0.2:3}>>, tensor<2x4x!quant.uniform<i4:f32:{1:2}, {{0.5, 2.0}}>>, tensor<2x4x!quant.uniform<u4:f32, 0.5:8>>, tensor<2x4x!quant.uniform<i16:f32, 0.001>>, tensor<2x4x!quant.uniform<u16:f32, 0.1:9>>, tensor<2x4x!quant.uniform<i32:f32, 1.0e-09>>, tensor<2x4xi4>, tensor<2x4xui4>, tensor<2x4xi8>, tensor<2x4xui8>, tensor<2x4xi16>, tensor<2x4xui16>, tensor<2x4xi32>, tensor<2x4xui32>, tensor<2x4xi64>, tensor<2x4xui64>, tensor<2x4xf16>, tensor<2x4xbf16>, tensor<2x4xf32>, tensor<2x4xf64>, tensor<2xi1>, tensor<2xcomplex<f32>>, tensor<2xf32>, tensor<4xf32>, tensor<i8>, tensor<2x2xi8>, tensor<0x2xi8>, tensor<70xi16>, tensor<70xi4>
  }
}
