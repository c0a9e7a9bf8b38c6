builtin.module {
  func.func private @elementwise_1(%0: memref<?xi8>, %1: memref<?xi8>, %2: memref<?xi8>) {
    %3 = arith.constant 0 : index
    %4 = arith.constant dense<1026> : vector<8xi32>
    %5 = arith.constant dense<513> : vector<8xi32>
    %6 = arith.constant dense<-65146> : vector<8xi32>
    %7 = arith.constant dense<10> : vector<8xi32>
    %8 = arith.constant dense<-128> : vector<8xi32>
    %9 = arith.constant dense<127> : vector<8xi32>
    %10 = vector.load %0[%3] : memref<?xi8>, vector<8xi8>
    %11 = vector.load %1[%3] : memref<?xi8>, vector<8xi8>
    %12 = arith.extsi %10 : vector<8xi8> to vector<8xi32>
    %13 = arith.muli %12, %4 : vector<8xi32>
    %14 = arith.extui %11 : vector<8xi8> to vector<8xi32>
    %15 = arith.muli %14, %5 : vector<8xi32>
    %16 = arith.addi %13, %15 : vector<8xi32>
    %17 = arith.addi %16, %6 : vector<8xi32>
    %18 = arith.shrsi %17, %7 : vector<8xi32>
    %19 = arith.maxsi %18, %8 : vector<8xi32>
    %20 = arith.minsi %19, %9 : vector<8xi32>
    %21 = arith.trunci %20 : vector<8xi32> to vector<8xi8>
    vector.store %21, %2[%3] : memref<?xi8>, vector<8xi8>
    func.return
  }
  func.func @main(%a: memref<?xi8>, %b: memref<?xi8>, %0: memref<?xi8>, %arena: memref<0xi8>) -> i32 {
    %1 = arith.constant 0 : i32
    func.call @elementwise_1(%a, %b, %0) : (memref<?xi8>, memref<?xi8>, memref<?xi8>) -> ()
    func.return %1 : i32
  }
}
