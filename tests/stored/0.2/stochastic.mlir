builtin.module {
  func.func @main(%x: tensor<?x3xf32>) -> (tensor<?x3xui32>, tensor<?x3xi8>) {
    %0 = q.constant dense<7> : tensor<ui64>
    %1 = q.random_bits %x, %0 : (tensor<?x3xf32>, tensor<ui64>) -> tensor<?x3xui32>
    %2 = q.cast %x : (tensor<?x3xf32>) -> tensor<?x3xf64>
    %3 = q.floor %2 : (tensor<?x3xf64>) -> tensor<?x3xf64>
    %4 = q.constant dense<4294967296.0> : tensor<f64>
    %5 = q.mul %2, %4 : (tensor<?x3xf64>, tensor<f64>) -> tensor<?x3xf64>
    %6 = q.floor %5 : (tensor<?x3xf64>) -> tensor<?x3xf64>
    %7 = q.constant dense<4294967296.0> : tensor<f64>
    %8 = q.mul %3, %7 : (tensor<?x3xf64>, tensor<f64>) -> tensor<?x3xf64>
    %9 = q.sub %6, %8 : (tensor<?x3xf64>, tensor<?x3xf64>) -> tensor<?x3xf64>
    %10 = q.constant dense<1> : tensor<ui64>
    %11 = q.random_bits %2, %10 : (tensor<?x3xf64>, tensor<ui64>) -> tensor<?x3xui32>
    %12 = q.cast %11 : (tensor<?x3xui32>) -> tensor<?x3xf64>
    %13 = q.add %9, %12 : (tensor<?x3xf64>, tensor<?x3xf64>) -> tensor<?x3xf64>
    %14 = q.constant dense<4294967296.0> : tensor<f64>
    %15 = q.compare %13, %14 {predicate = "ge"} : (tensor<?x3xf64>, tensor<f64>) -> tensor<?x3xi1>
    %16 = q.constant dense<1.0> : tensor<f64>
    %17 = q.add %3, %16 : (tensor<?x3xf64>, tensor<f64>) -> tensor<?x3xf64>
    %18 = q.select %15, %17, %3 : (tensor<?x3xi1>, tensor<?x3xf64>, tensor<?x3xf64>) -> tensor<?x3xf64>
    %19 = q.cast %18 : (tensor<?x3xf64>) -> tensor<?x3xi8>
    func.return %1, %19 : tensor<?x3xui32>, tensor<?x3xi8>
  }
}
