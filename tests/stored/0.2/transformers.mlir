builtin.module {
  func.func @main(%x: tensor<1x2x3x16xf32>, %c: tensor<3xi32>) -> (tensor<1x2x3x4xf32>, tensor<1x2x3x4xf32>, tensor<1x2x3x16xf32>) {
    %0 = q.constant dense<[[[95, 130, 194, 217], [207, 235, 15, 163]], [[33, 215, 217, 130], [248, 189, 16, 69]], [[184, 232, 205, 78], [169, 61, 125, 10]], [[29, 240, 66, 19], [182, 39, 59, 4]]]> : tensor<4x2x4xui8>
    %1 = q.constant dense<[[-0.85714287, 0.71428573], [0.2857143, 1.0], [0.0, 0.14285715], [1.1428572, 0.5714286]]> : tensor<4x2xf32>
    %2 = q.constant dense<[[11, 7], [13, 10], [14, 0], [2, 8]]> : tensor<4x2xui8>
    %3 = q.block_matmul %x, %0, %1, %2 {bits = 4, input_bits = 8} : (tensor<1x2x3x16xf32>, tensor<4x2x4xui8>, tensor<4x2xf32>, tensor<4x2xui8>) -> tensor<1x2x3x4xf32>
    %4 = q.constant dense<[[[95, 130, 194, 217], [207, 235, 15, 163]], [[33, 215, 217, 130], [248, 189, 16, 69]], [[184, 232, 205, 78], [169, 61, 125, 10]], [[29, 240, 66, 19], [182, 39, 59, 4]]]> : tensor<4x2x4xui8>
    %5 = q.constant dense<[[-0.85714287, 0.71428573], [0.2857143, 1.0], [0.0, 0.14285715], [1.1428572, 0.5714286]]> : tensor<4x2xf32>
    %6 = q.block_matmul %x, %4, %5 {bits = 4} : (tensor<1x2x3x16xf32>, tensor<4x2x4xui8>, tensor<4x2xf32>) -> tensor<1x2x3x4xf32>
    %7 = q.constant dense<0.01> : tensor<f32>
    %8 = q.mul %3, %7 : (tensor<1x2x3x4xf32>, tensor<f32>) -> tensor<1x2x3x4xf32>
    %9 = q.constant dense<0.01> : tensor<f32>
    %10 = q.mul %6, %9 : (tensor<1x2x3x4xf32>, tensor<f32>) -> tensor<1x2x3x4xf32>
    %11 = q.constant dense<[0.0, 1.0, -1.0]> : tensor<3xf32>
    %12 = q.attention %8, %10, %x, %c, %11 {scale = 0.5} : (tensor<1x2x3x4xf32>, tensor<1x2x3x4xf32>, tensor<1x2x3x16xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<1x2x3x16xf32>
    func.return %3, %6, %12 : tensor<1x2x3x4xf32>, tensor<1x2x3x4xf32>, tensor<1x2x3x16xf32>
  }
}
