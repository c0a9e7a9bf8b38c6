builtin.module {
  func.func @main(%x: tensor<2x?x4xi8>, %i: tensor<2x2xi32>, %kept: tensor<2xi16> {q.state = #q.elements<dense<[1, 2]> : tensor<2xi16>>}) -> (tensor<2x?x2xi8>, tensor<2x?x4xi8>, tensor<i64>, tensor<2xi16>, tensor<2xi16>) {
    %0 = q.gather %x, %i {axis = 2, batch_axes = 1} : (tensor<2x?x4xi8>, tensor<2x2xi32>) -> tensor<2x?x2xi8>
    %1 = q.constant dense<3> : tensor<i64>
    %2 = tensor.extract %1[] : tensor<i64>
    %3 = arith.index_cast %2 : i64 to index
    %4 = arith.constant 0 : index
    %5 = arith.constant 1 : index
    %6 = scf.for %7 = %4 to %3 step %5 iter_args(%8 = %kept) -> (tensor<2xi16>) {
      %9 = arith.index_cast %7 : index to i64
      %10 = tensor.from_elements %9 : tensor<i64>
      %11 = q.cast %10 : (tensor<i64>) -> tensor<i16>
      %12 = q.add %8, %11 : (tensor<2xi16>, tensor<i16>) -> tensor<2xi16>
      scf.yield %12 : tensor<2xi16>
    }
    %13 = q.constant dense<50> : tensor<i16>
    %14 = q.constant dense<2> : tensor<i16>
    %15 = scf.while (%16 = %6) : (tensor<2xi16>) -> tensor<2xi16> {
      %17 = q.reduce_max %16 {axes = [0]} : (tensor<2xi16>) -> tensor<1xi16>
      %18 = q.reshape %17 : (tensor<1xi16>) -> tensor<i16>
      %19 = q.compare %18, %13 {predicate = "lt"} : (tensor<i16>, tensor<i16>) -> tensor<i1>
      %20 = tensor.extract %19[] : tensor<i1>
      scf.condition(%20) %16 : tensor<2xi16>
    } do {
    ^bb0(%21: tensor<2xi16>):
      %22 = q.mul %21, %14 : (tensor<2xi16>, tensor<i16>) -> tensor<2xi16>
      scf.yield %22 : tensor<2xi16>
    }
    %23 = q.constant dense<2> : tensor<i8>
    %24 = q.mul %0, %23 : (tensor<2x?x2xi8>, tensor<i8>) -> tensor<2x?x2xi8>
    %25 = q.scatter %x, %i, %24 {axis = 2, batch_axes = 1} : (tensor<2x?x4xi8>, tensor<2x2xi32>, tensor<2x?x2xi8>) -> tensor<2x?x4xi8>
    %26 = q.size %x {axis = 1} : (tensor<2x?x4xi8>) -> tensor<i64>
    %27 = q.reduce_min %i {axes = [0, 1]} : (tensor<2x2xi32>) -> tensor<1x1xi32>
    %28 = q.reshape %27 : (tensor<1x1xi32>) -> tensor<i32>
    %29 = q.constant dense<0> : tensor<i32>
    %30 = q.compare %28, %29 {predicate = "eq"} : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %31 = tensor.extract %30[] : tensor<i1>
    %32 = scf.if %31 -> (tensor<2xi16>) {
      scf.yield %15 : tensor<2xi16>
    } else {
      scf.yield %6 : tensor<2xi16>
    }
    func.return %0, %25, %26, %32, %6 : tensor<2x?x2xi8>, tensor<2x?x4xi8>, tensor<i64>, tensor<2xi16>, tensor<2xi16>
  }
}
