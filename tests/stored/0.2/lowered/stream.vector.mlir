builtin.module {
  func.func private @copy_1(%0: memref<?xi8>, %1: memref<?xi8>) {
    %2 = arith.constant 0 : index
    %3 = arith.constant 16 : index
    %4 = vector.load %0[%2] : memref<?xi8>, vector<16xi8>
    %5 = vector.shuffle %4, %4 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<16xi8>, vector<16xi8>
    %6 = vector.load %0[%3] : memref<?xi8>, vector<2xi8>
    %7 = vector.shuffle %6, %6 [0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1] : vector<2xi8>, vector<2xi8>
    %8 = vector.shuffle %5, %7 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47] : vector<32xi8>, vector<32xi8>
    %9 = vector.shuffle %8, %8 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<32xi8>, vector<32xi8>
    vector.store %9, %1[%2] : memref<?xi8>, vector<16xi8>
    %10 = vector.shuffle %8, %8 [16, 17] : vector<32xi8>, vector<32xi8>
    vector.store %10, %1[%3] : memref<?xi8>, vector<2xi8>
    func.return
  }
  func.func private @matmul_2(%scratch: memref<?xi8>, %0: memref<?xi8>, %1: memref<?xi32>, %2: memref<?xi32>, %3: memref<?xi32>, %4: memref<?xi8>, %5: memref<?xi8>) {
    %6 = arith.constant 0 : index
    %7 = arith.constant 64 : index
    %8 = arith.constant 2 : index
    %9 = arith.constant 1 : index
    %10 = arith.constant 6 : index
    %11 = arith.constant 12 : index
    %12 = arith.constant dense<0> : vector<4xi32>
    %13 = arith.constant 16 : index
    %14 = arith.constant 8 : index
    %15 = arith.constant 4 : index
    %16 = arith.constant dense<32> : vector<4xi64>
    %17 = arith.constant dense<1073741824> : vector<8xi64>
    %18 = arith.constant dense<31> : vector<8xi64>
    %19 = arith.constant dense<31> : vector<8xi32>
    %20 = arith.constant dense<1> : vector<8xi32>
    %21 = arith.constant dense<0> : vector<8xi32>
    %22 = arith.constant dense<5> : vector<8xi32>
    %23 = memref.view %scratch[%6][%7] : memref<?xi8> to memref<?xi16>
    scf.for %24 = %6 to %8 step %9 {
      %25 = arith.remui %24, %9 : index
      %26 = arith.muli %25, %8 : index
      %27 = arith.muli %24, %10 : index
      %28 = arith.muli %26, %8 : index
      %29 = arith.addi %27, %28 : index
      %30 = arith.muli %24, %11 : index
      %31 = vector.load %0[%29] : memref<?xi8>, vector<16xi8>
      %32 = arith.extsi %31 : vector<16xi8> to vector<16xi16>
      vector.store %32, %23[%30] : memref<?xi16>, vector<16xi16>
      %33 = arith.addi %29, %10 : index
      %34 = arith.addi %30, %10 : index
      %35 = vector.load %0[%33] : memref<?xi8>, vector<16xi8>
      %36 = arith.extsi %35 : vector<16xi8> to vector<16xi16>
      vector.store %36, %23[%34] : memref<?xi16>, vector<16xi16>
    }
    %37 = vector.load %1[%6] : memref<?xi32>, vector<4xi32>
    %38 = vector.load %2[%6] : memref<?xi32>, vector<4xi32>
    %39 = vector.load %3[%6] : memref<?xi32>, vector<4xi32>
    scf.for %40 = %6 to %8 step %9 {
      %41 = arith.remui %40, %9 : index
      %42 = arith.muli %41, %8 : index
      %43 = arith.muli %40, %10 : index
      %44 = arith.muli %42, %8 : index
      %45 = arith.addi %43, %44 : index
      %46 = arith.muli %40, %11 : index
      %47, %48 = scf.for %49 = %6 to %8 step %9 iter_args(%50 = %39, %51 = %39) -> (vector<4xi32>, vector<4xi32>) {
        %52 = arith.muli %49, %10 : index
        %53 = arith.addi %46, %52 : index
        %54 = arith.muli %49, %13 : index
        %55 = vector.load %4[%54] : memref<?xi8>, vector<8xi8>
        %56 = arith.extsi %55 : vector<8xi8> to vector<8xi16>
        %57 = vector.load %23[%53] : memref<?xi16>, vector<2xi16>
        %58 = vector.bitcast %57 : vector<2xi16> to vector<1xi32>
        %59 = vector.extract %58[0] : i32 from vector<1xi32>
        %60 = vector.broadcast %59 : i32 to vector<4xi32>
        %61 = vector.bitcast %60 : vector<4xi32> to vector<8xi16>
        %62 = qv.dot %50, %61, %56 : (vector<4xi32>, vector<8xi16>, vector<8xi16>) -> vector<4xi32>
        %63 = arith.addi %53, %8 : index
        %64 = vector.load %23[%63] : memref<?xi16>, vector<2xi16>
        %65 = vector.bitcast %64 : vector<2xi16> to vector<1xi32>
        %66 = vector.extract %65[0] : i32 from vector<1xi32>
        %67 = vector.broadcast %66 : i32 to vector<4xi32>
        %68 = vector.bitcast %67 : vector<4xi32> to vector<8xi16>
        %69 = qv.dot %51, %68, %56 : (vector<4xi32>, vector<8xi16>, vector<8xi16>) -> vector<4xi32>
        %70 = arith.addi %54, %14 : index
        %71 = vector.load %4[%70] : memref<?xi8>, vector<8xi8>
        %72 = arith.extsi %71 : vector<8xi8> to vector<8xi16>
        %73 = vector.load %23[%63] : memref<?xi16>, vector<2xi16>
        %74 = vector.bitcast %73 : vector<2xi16> to vector<1xi32>
        %75 = vector.extract %74[0] : i32 from vector<1xi32>
        %76 = vector.broadcast %75 : i32 to vector<4xi32>
        %77 = vector.bitcast %76 : vector<4xi32> to vector<8xi16>
        %78 = qv.dot %62, %77, %72 : (vector<4xi32>, vector<8xi16>, vector<8xi16>) -> vector<4xi32>
        %79 = arith.addi %53, %15 : index
        %80 = vector.load %23[%79] : memref<?xi16>, vector<2xi16>
        %81 = vector.bitcast %80 : vector<2xi16> to vector<1xi32>
        %82 = vector.extract %81[0] : i32 from vector<1xi32>
        %83 = vector.broadcast %82 : i32 to vector<4xi32>
        %84 = vector.bitcast %83 : vector<4xi32> to vector<8xi16>
        %85 = qv.dot %69, %84, %72 : (vector<4xi32>, vector<8xi16>, vector<8xi16>) -> vector<4xi32>
        scf.yield %78, %85 : vector<4xi32>, vector<4xi32>
      }
      %86 = vector.shuffle %47, %48 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>, vector<4xi32>
      %87 = vector.shuffle %37, %37 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>, vector<4xi32>
      %88 = vector.shuffle %38, %38 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>, vector<4xi32>
      %89 = vector.bitcast %86 : vector<8xi32> to vector<4xi64>
      %90 = arith.shli %89, %16 : vector<4xi64>
      %91 = arith.shrsi %90, %16 : vector<4xi64>
      %92 = arith.shrsi %89, %16 : vector<4xi64>
      %93 = vector.shuffle %91, %92 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi64>, vector<4xi64>
      %94 = vector.bitcast %87 : vector<8xi32> to vector<4xi64>
      %95 = arith.shli %94, %16 : vector<4xi64>
      %96 = arith.shrsi %95, %16 : vector<4xi64>
      %97 = arith.shrsi %94, %16 : vector<4xi64>
      %98 = vector.shuffle %96, %97 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi64>, vector<4xi64>
      %99 = arith.muli %93, %98 : vector<8xi64>
      %100 = arith.addi %99, %17 : vector<8xi64>
      %101 = arith.shrui %100, %18 : vector<8xi64>
      %102 = vector.bitcast %101 : vector<8xi64> to vector<16xi32>
      %103 = vector.shuffle %102, %102 [0, 8, 2, 10, 4, 12, 6, 14] : vector<16xi32>, vector<16xi32>
      %104 = arith.subi %88, %19 : vector<8xi32>
      %105 = arith.shli %20, %104 : vector<8xi32>
      %106 = arith.shrui %105, %20 : vector<8xi32>
      %107 = arith.addi %103, %106 : vector<8xi32>
      %108 = arith.cmpi slt, %103, %21 : vector<8xi32>
      %109 = arith.extui %108 : vector<8xi1> to vector<8xi32>
      %110 = arith.subi %107, %109 : vector<8xi32>
      %111 = arith.shrsi %110, %104 : vector<8xi32>
      %112 = arith.addi %111, %22 : vector<8xi32>
      %113 = qv.saturating_narrow %112 : (vector<8xi32>) -> vector<8xi8>
      %114 = vector.shuffle %113, %113 [0, 1, 2, 3] : vector<8xi8>, vector<8xi8>
      %115 = arith.muli %40, %14 : index
      %116 = arith.muli %42, %15 : index
      %117 = arith.addi %115, %116 : index
      vector.store %114, %5[%117] : memref<?xi8>, vector<4xi8>
      %118 = vector.shuffle %113, %113 [4, 5, 6, 7] : vector<8xi8>, vector<8xi8>
      %119 = arith.addi %117, %15 : index
      vector.store %118, %5[%119] : memref<?xi8>, vector<4xi8>
    }
    func.return
  }
  func.func private @reduction_3(%0: memref<?xi8>, %1: memref<?xi8>) {
    %2 = arith.constant dense<-128> : vector<16xi8>
    %3 = arith.constant 0 : index
    %4 = vector.load %0[%3] : memref<?xi8>, vector<16xi8>
    %5 = arith.maxsi %2, %4 : vector<16xi8>
    vector.store %5, %1[%3] : memref<?xi8>, vector<16xi8>
    func.return
  }
  func.func private @elementwise_4(%0: memref<?xi8>, %1: memref<?xi8>, %2: memref<?xi8>, %3: memref<?xi8>) {
    %4 = arith.constant 0 : index
    %5 = arith.constant dense<73> : vector<32xi8>
    %6 = arith.constant dense<0> : vector<16xi16>
    %7 = arith.constant dense<7> : vector<16xi16>
    %8 = arith.constant dense<4> : vector<32xi8>
    %9 = arith.constant dense<-114> : vector<16xi16>
    %10 = arith.constant dense<3> : vector<16xi16>
    %11 = arith.constant dense<1> : vector<32xi8>
    %12 = arith.constant dense<9> : vector<16xi16>
    %13 = vector.load %0[%4] : memref<?xi8>, vector<16xi8>
    %14 = vector.load %1[%4] : memref<?xi8>, vector<16xi8>
    %15 = vector.load %2[%4] : memref<?xi8>, vector<16xi8>
    %16 = vector.shuffle %13, %14 [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31] : vector<16xi8>, vector<16xi8>
    %17 = qv.dot %6, %5, %16 {unsigned} : (vector<16xi16>, vector<32xi8>, vector<32xi8>) -> vector<16xi16>
    %18 = arith.shrsi %17, %7 : vector<16xi16>
    %19 = qv.dot %6, %8, %16 {unsigned} : (vector<16xi16>, vector<32xi8>, vector<32xi8>) -> vector<16xi16>
    %20 = arith.addi %18, %19 : vector<16xi16>
    %21 = arith.addi %20, %9 : vector<16xi16>
    %22 = arith.shrsi %21, %10 : vector<16xi16>
    %23 = qv.saturating_narrow %22 : (vector<16xi16>) -> vector<16xi8>
    %24 = vector.shuffle %23, %15 [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31] : vector<16xi8>, vector<16xi8>
    %25 = qv.dot %6, %11, %24 {unsigned} : (vector<16xi16>, vector<32xi8>, vector<32xi8>) -> vector<16xi16>
    %26 = arith.addi %25, %12 : vector<16xi16>
    %27 = qv.saturating_narrow %26 : (vector<16xi16>) -> vector<16xi8>
    vector.store %27, %3[%4] : memref<?xi8>, vector<16xi8>
    func.return
  }
  func.func private @copy_5(%0: memref<?xi8>, %1: memref<?xi8>) {
    %2 = arith.constant 0 : index
    %3 = vector.load %0[%2] : memref<?xi8>, vector<16xi8>
    vector.store %3, %1[%2] : memref<?xi8>, vector<16xi8>
    func.return
  }
  func.func @main(%x: memref<?xi8>, %output: memref<?xi8>, %state: memref<16xi8>, %arena: memref<320xi8>) -> i32 attributes {q.interface = {inputs = [{name = "x", type = tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>>}], outputs = [{name = "output0", type = tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>}], states = [{name = "past", type = tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>}], initial_state = dense<-9> : tensor<16xi8>, arena_bytes = "320"}} {
    %0 = arith.constant 0 : index
    %1 = arith.constant 18 : index
    %2 = arith.constant 192 : index
    %3 = arith.constant 128 : index
    %4 = memref.get_global @constant_6 : memref<4xi32>
    %5 = memref.get_global @constant_7 : memref<4xi32>
    %6 = memref.get_global @constant_8 : memref<4xi32>
    %7 = memref.get_global @constant_9 : memref<32xi8>
    %8 = arith.constant 64 : index
    %9 = arith.constant 16 : index
    %10 = arith.constant 0 : i32
    %11 = memref.view %arena[%0][%1] : memref<320xi8> to memref<?xi8>
    func.call @copy_1(%x, %11) : (memref<?xi8>, memref<?xi8>) -> ()
    %12 = memref.view %arena[%2][%3] : memref<320xi8> to memref<?xi8>
    %13 = memref.view %arena[%0][%1] : memref<320xi8> to memref<?xi8>
    %14 = "memref.cast"(%4) : (memref<4xi32>) -> memref<?xi32>
    %15 = "memref.cast"(%5) : (memref<4xi32>) -> memref<?xi32>
    %16 = "memref.cast"(%6) : (memref<4xi32>) -> memref<?xi32>
    %17 = "memref.cast"(%7) : (memref<32xi8>) -> memref<?xi8>
    %18 = memref.view %arena[%8][%9] : memref<320xi8> to memref<?xi8>
    func.call @matmul_2(%12, %13, %14, %15, %16, %17, %18) : (memref<?xi8>, memref<?xi8>, memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<?xi8>, memref<?xi8>) -> ()
    %19 = memref.view %arena[%8][%9] : memref<320xi8> to memref<?xi8>
    %20 = memref.view %arena[%0][%9] : memref<320xi8> to memref<?xi8>
    func.call @reduction_3(%19, %20) : (memref<?xi8>, memref<?xi8>) -> ()
    %21 = memref.view %arena[%8][%9] : memref<320xi8> to memref<?xi8>
    %22 = memref.view %arena[%0][%9] : memref<320xi8> to memref<?xi8>
    %23 = memref.view %state[%0][%9] : memref<16xi8> to memref<?xi8>
    func.call @elementwise_4(%21, %22, %23, %output) : (memref<?xi8>, memref<?xi8>, memref<?xi8>, memref<?xi8>) -> ()
    %24 = memref.view %state[%0][%9] : memref<16xi8> to memref<?xi8>
    func.call @copy_5(%output, %24) : (memref<?xi8>, memref<?xi8>) -> ()
    func.return %10 : i32
  }
  "memref.global"() <{sym_name = "constant_6", type = memref<4xi32>, initial_value = dense<[1374389651, 2061584397, 1374389651, 1374389651]> : tensor<4xi32>, sym_visibility = "private", constant, alignment = 64 : i64}> : () -> ()
  "memref.global"() <{sym_name = "constant_7", type = memref<4xi32>, initial_value = dense<[39, 39, 40, 38]> : tensor<4xi32>, sym_visibility = "private", constant, alignment = 64 : i64}> : () -> ()
  "memref.global"() <{sym_name = "constant_8", type = memref<4xi32>, initial_value = dense<[590, -172, 896, 716]> : tensor<4xi32>, sym_visibility = "private", constant, alignment = 64 : i64}> : () -> ()
  "memref.global"() <{sym_name = "constant_9", type = memref<32xi8>, initial_value = dense<[80, 96, -70, -72, 67, -52, 72, -37, 16, -40, 85, 2, -90, 100, 11, 70, 74, -14, 105, -124, 62, 84, 44, 101, -23, 20, -59, 49, 4, 96, -126, 122]> : tensor<32xi8>, sym_visibility = "private", constant, alignment = 64 : i64}> : () -> ()
}
