builtin.module {
  llvm.func internal @elementwise_1(%0: !llvm.ptr, %1: !llvm.ptr, %2: !llvm.ptr) {
    %3 = llvm.mlir.constant(0) : i64
    %4 = llvm.mlir.constant(dense<1026> : vector<8xi32>) : vector<8xi32>
    %5 = llvm.mlir.constant(dense<513> : vector<8xi32>) : vector<8xi32>
    %6 = llvm.mlir.constant(dense<-65146> : vector<8xi32>) : vector<8xi32>
    %7 = llvm.mlir.constant(dense<10> : vector<8xi32>) : vector<8xi32>
    %8 = llvm.mlir.constant(dense<-128> : vector<8xi32>) : vector<8xi32>
    %9 = llvm.mlir.constant(dense<127> : vector<8xi32>) : vector<8xi32>
    %10 = llvm.getelementptr %0[%3] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %11 = llvm.load %10 {alignment = 1 : i64} : !llvm.ptr -> vector<8xi8>
    %12 = llvm.getelementptr %1[%3] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %13 = llvm.load %12 {alignment = 1 : i64} : !llvm.ptr -> vector<8xi8>
    %14 = llvm.sext %11 : vector<8xi8> to vector<8xi32>
    %15 = llvm.mul %14, %4 : vector<8xi32>
    %16 = llvm.zext %13 : vector<8xi8> to vector<8xi32>
    %17 = llvm.mul %16, %5 : vector<8xi32>
    %18 = llvm.add %15, %17 : vector<8xi32>
    %19 = llvm.add %18, %6 : vector<8xi32>
    %20 = llvm.ashr %19, %7 : vector<8xi32>
    %21 = llvm.call_intrinsic "llvm.smax.v8i32"(%20, %8) : (vector<8xi32>, vector<8xi32>) -> vector<8xi32>
    %22 = llvm.call_intrinsic "llvm.smin.v8i32"(%21, %9) : (vector<8xi32>, vector<8xi32>) -> vector<8xi32>
    %23 = llvm.trunc %22 : vector<8xi32> to vector<8xi8>
    %24 = llvm.getelementptr %2[%3] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %23, %24 {alignment = 1 : i64} : vector<8xi8>, !llvm.ptr
    llvm.return
  }
  llvm.func @main(%25: !llvm.ptr, %26: !llvm.ptr, %27: !llvm.ptr, %28: !llvm.ptr) -> i32 {
    %29 = llvm.mlir.constant(0 : i32) : i32
    llvm.call @elementwise_1(%25, %26, %27) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    llvm.return %29 : i32
  }
}
