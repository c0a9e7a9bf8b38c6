builtin.module {
  llvm.func internal @matmul_1(%0: !llvm.ptr, %1: !llvm.ptr, %2: !llvm.ptr, %3: !llvm.ptr, %4: !llvm.ptr, %5: !llvm.ptr) {
    %6 = llvm.mlir.constant(dense<-128> : vector<8xi32>) : vector<8xi32>
    %7 = llvm.mlir.constant(dense<127> : vector<8xi32>) : vector<8xi32>
    %8 = llvm.mlir.constant(0) : i64
    %9 = llvm.mlir.constant(dense<0> : vector<4xi32>) : vector<4xi32>
    %10 = llvm.mlir.constant(2) : i64
    %11 = llvm.mlir.constant(1) : i64
    %12 = llvm.mlir.constant(6) : i64
    %13 = llvm.mlir.constant(16) : i64
    %14 = llvm.mlir.constant(4) : i64
    %15 = llvm.mlir.constant(3) : i64
    %16 = llvm.mlir.constant(8) : i64
    %17 = llvm.mlir.constant(12) : i64
    %18 = llvm.mlir.constant(5) : i64
    %19 = llvm.mlir.constant(dense<1073741824> : vector<8xi64>) : vector<8xi64>
    %20 = llvm.mlir.constant(dense<31> : vector<8xi64>) : vector<8xi64>
    %21 = llvm.mlir.constant(dense<31> : vector<8xi32>) : vector<8xi32>
    %22 = llvm.mlir.constant(dense<1> : vector<8xi32>) : vector<8xi32>
    %23 = llvm.mlir.constant(dense<0> : vector<8xi32>) : vector<8xi32>
    %24 = llvm.mlir.constant(dense<5> : vector<8xi32>) : vector<8xi32>
    %25 = llvm.getelementptr %1[%8] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %26 = llvm.load %25 {alignment = 4 : i64} : !llvm.ptr -> vector<4xi32>
    %27 = llvm.getelementptr %2[%8] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %28 = llvm.load %27 {alignment = 4 : i64} : !llvm.ptr -> vector<4xi32>
    %29 = llvm.getelementptr %3[%8] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %30 = llvm.load %29 {alignment = 4 : i64} : !llvm.ptr -> vector<4xi32>
    %31 = llvm.icmp "slt" %8, %10 : i64
    llvm.cond_br %31, ^bb1(%8 : i64), ^bb4
  ^bb1(%32: i64):
    %33 = llvm.urem %32, %11 : i64
    %34 = llvm.mul %33, %10 : i64
    %35 = llvm.mul %32, %12 : i64
    %36 = llvm.mul %34, %10 : i64
    %37 = llvm.add %35, %36 : i64
    %38 = llvm.icmp "slt" %8, %10 : i64
    llvm.cond_br %38, ^bb2(%8, %30, %30 : i64, vector<4xi32>, vector<4xi32>), ^bb3(%30, %30 : vector<4xi32>, vector<4xi32>)
  ^bb2(%39: i64, %40: vector<4xi32>, %41: vector<4xi32>):
    %42 = llvm.mul %39, %12 : i64
    %43 = llvm.add %37, %42 : i64
    %44 = llvm.mul %39, %13 : i64
    %45 = llvm.getelementptr %4[%44] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %46 = llvm.load %45 {alignment = 1 : i64} : !llvm.ptr -> vector<4xi8>
    %47 = llvm.sext %46 : vector<4xi8> to vector<4xi32>
    %48 = llvm.getelementptr %0[%43] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %49 = llvm.load %48 {alignment = 1 : i64} : !llvm.ptr -> i8
    %50 = llvm.sext %49 : i8 to i32
    %51 = llvm.mlir.undef : vector<4xi32>
    %52 = llvm.mlir.constant(0) : i64
    %53 = llvm.insertelement %50, %51[%52 : i64] : vector<4xi32>
    %54 = llvm.shufflevector %53, %51 [0, 0, 0, 0] : vector<4xi32>
    %55 = llvm.mul %54, %47 : vector<4xi32>
    %56 = llvm.add %40, %55 : vector<4xi32>
    %57 = llvm.add %43, %10 : i64
    %58 = llvm.getelementptr %0[%57] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %59 = llvm.load %58 {alignment = 1 : i64} : !llvm.ptr -> i8
    %60 = llvm.sext %59 : i8 to i32
    %61 = llvm.mlir.undef : vector<4xi32>
    %62 = llvm.mlir.constant(0) : i64
    %63 = llvm.insertelement %60, %61[%62 : i64] : vector<4xi32>
    %64 = llvm.shufflevector %63, %61 [0, 0, 0, 0] : vector<4xi32>
    %65 = llvm.mul %64, %47 : vector<4xi32>
    %66 = llvm.add %41, %65 : vector<4xi32>
    %67 = llvm.add %44, %14 : i64
    %68 = llvm.getelementptr %4[%67] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %69 = llvm.load %68 {alignment = 1 : i64} : !llvm.ptr -> vector<4xi8>
    %70 = llvm.sext %69 : vector<4xi8> to vector<4xi32>
    %71 = llvm.add %43, %11 : i64
    %72 = llvm.getelementptr %0[%71] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %73 = llvm.load %72 {alignment = 1 : i64} : !llvm.ptr -> i8
    %74 = llvm.sext %73 : i8 to i32
    %75 = llvm.mlir.undef : vector<4xi32>
    %76 = llvm.mlir.constant(0) : i64
    %77 = llvm.insertelement %74, %75[%76 : i64] : vector<4xi32>
    %78 = llvm.shufflevector %77, %75 [0, 0, 0, 0] : vector<4xi32>
    %79 = llvm.mul %78, %70 : vector<4xi32>
    %80 = llvm.add %56, %79 : vector<4xi32>
    %81 = llvm.add %43, %15 : i64
    %82 = llvm.getelementptr %0[%81] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %83 = llvm.load %82 {alignment = 1 : i64} : !llvm.ptr -> i8
    %84 = llvm.sext %83 : i8 to i32
    %85 = llvm.mlir.undef : vector<4xi32>
    %86 = llvm.mlir.constant(0) : i64
    %87 = llvm.insertelement %84, %85[%86 : i64] : vector<4xi32>
    %88 = llvm.shufflevector %87, %85 [0, 0, 0, 0] : vector<4xi32>
    %89 = llvm.mul %88, %70 : vector<4xi32>
    %90 = llvm.add %66, %89 : vector<4xi32>
    %91 = llvm.add %44, %16 : i64
    %92 = llvm.getelementptr %4[%91] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %93 = llvm.load %92 {alignment = 1 : i64} : !llvm.ptr -> vector<4xi8>
    %94 = llvm.sext %93 : vector<4xi8> to vector<4xi32>
    %95 = llvm.getelementptr %0[%57] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %96 = llvm.load %95 {alignment = 1 : i64} : !llvm.ptr -> i8
    %97 = llvm.sext %96 : i8 to i32
    %98 = llvm.mlir.undef : vector<4xi32>
    %99 = llvm.mlir.constant(0) : i64
    %100 = llvm.insertelement %97, %98[%99 : i64] : vector<4xi32>
    %101 = llvm.shufflevector %100, %98 [0, 0, 0, 0] : vector<4xi32>
    %102 = llvm.mul %101, %94 : vector<4xi32>
    %103 = llvm.add %80, %102 : vector<4xi32>
    %104 = llvm.add %43, %14 : i64
    %105 = llvm.getelementptr %0[%104] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %106 = llvm.load %105 {alignment = 1 : i64} : !llvm.ptr -> i8
    %107 = llvm.sext %106 : i8 to i32
    %108 = llvm.mlir.undef : vector<4xi32>
    %109 = llvm.mlir.constant(0) : i64
    %110 = llvm.insertelement %107, %108[%109 : i64] : vector<4xi32>
    %111 = llvm.shufflevector %110, %108 [0, 0, 0, 0] : vector<4xi32>
    %112 = llvm.mul %111, %94 : vector<4xi32>
    %113 = llvm.add %90, %112 : vector<4xi32>
    %114 = llvm.add %44, %17 : i64
    %115 = llvm.getelementptr %4[%114] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %116 = llvm.load %115 {alignment = 1 : i64} : !llvm.ptr -> vector<4xi8>
    %117 = llvm.sext %116 : vector<4xi8> to vector<4xi32>
    %118 = llvm.getelementptr %0[%81] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %119 = llvm.load %118 {alignment = 1 : i64} : !llvm.ptr -> i8
    %120 = llvm.sext %119 : i8 to i32
    %121 = llvm.mlir.undef : vector<4xi32>
    %122 = llvm.mlir.constant(0) : i64
    %123 = llvm.insertelement %120, %121[%122 : i64] : vector<4xi32>
    %124 = llvm.shufflevector %123, %121 [0, 0, 0, 0] : vector<4xi32>
    %125 = llvm.mul %124, %117 : vector<4xi32>
    %126 = llvm.add %103, %125 : vector<4xi32>
    %127 = llvm.add %43, %18 : i64
    %128 = llvm.getelementptr %0[%127] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %129 = llvm.load %128 {alignment = 1 : i64} : !llvm.ptr -> i8
    %130 = llvm.sext %129 : i8 to i32
    %131 = llvm.mlir.undef : vector<4xi32>
    %132 = llvm.mlir.constant(0) : i64
    %133 = llvm.insertelement %130, %131[%132 : i64] : vector<4xi32>
    %134 = llvm.shufflevector %133, %131 [0, 0, 0, 0] : vector<4xi32>
    %135 = llvm.mul %134, %117 : vector<4xi32>
    %136 = llvm.add %113, %135 : vector<4xi32>
    %137 = llvm.add %39, %11 : i64
    %138 = llvm.icmp "slt" %137, %10 : i64
    llvm.cond_br %138, ^bb2(%137, %126, %136 : i64, vector<4xi32>, vector<4xi32>), ^bb3(%126, %136 : vector<4xi32>, vector<4xi32>)
  ^bb3(%139: vector<4xi32>, %140: vector<4xi32>):
    %141 = llvm.shufflevector %139, %140 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>
    %142 = llvm.shufflevector %26, %26 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>
    %143 = llvm.shufflevector %28, %28 [0, 1, 2, 3, 4, 5, 6, 7] : vector<4xi32>
    %144 = llvm.sext %141 : vector<8xi32> to vector<8xi64>
    %145 = llvm.sext %142 : vector<8xi32> to vector<8xi64>
    %146 = llvm.mul %144, %145 : vector<8xi64>
    %147 = llvm.add %146, %19 : vector<8xi64>
    %148 = llvm.lshr %147, %20 : vector<8xi64>
    %149 = llvm.trunc %148 : vector<8xi64> to vector<8xi32>
    %150 = llvm.sub %143, %21 : vector<8xi32>
    %151 = llvm.shl %22, %150 : vector<8xi32>
    %152 = llvm.lshr %151, %22 : vector<8xi32>
    %153 = llvm.add %149, %152 : vector<8xi32>
    %154 = llvm.icmp "slt" %149, %23 : vector<8xi32>
    %155 = llvm.zext %154 : vector<8xi1> to vector<8xi32>
    %156 = llvm.sub %153, %155 : vector<8xi32>
    %157 = llvm.ashr %156, %150 : vector<8xi32>
    %158 = llvm.add %157, %24 : vector<8xi32>
    %159 = llvm.call_intrinsic "llvm.smax.v8i32"(%158, %6) : (vector<8xi32>, vector<8xi32>) -> vector<8xi32>
    %160 = llvm.call_intrinsic "llvm.smin.v8i32"(%159, %7) : (vector<8xi32>, vector<8xi32>) -> vector<8xi32>
    %161 = llvm.trunc %160 : vector<8xi32> to vector<8xi8>
    %162 = llvm.shufflevector %161, %161 [0, 1, 2, 3] : vector<8xi8>
    %163 = llvm.mul %32, %16 : i64
    %164 = llvm.mul %34, %14 : i64
    %165 = llvm.add %163, %164 : i64
    %166 = llvm.getelementptr %5[%165] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %162, %166 {alignment = 1 : i64} : vector<4xi8>, !llvm.ptr
    %167 = llvm.shufflevector %161, %161 [4, 5, 6, 7] : vector<8xi8>
    %168 = llvm.add %165, %14 : i64
    %169 = llvm.getelementptr %5[%168] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %167, %169 {alignment = 1 : i64} : vector<4xi8>, !llvm.ptr
    %170 = llvm.add %32, %11 : i64
    %171 = llvm.icmp "slt" %170, %10 : i64
    llvm.cond_br %171, ^bb1(%170 : i64), ^bb4
  ^bb4:
    llvm.return
  }
  llvm.func internal @reduction_2(%172: !llvm.ptr, %173: !llvm.ptr) {
    %174 = llvm.mlir.constant(dense<-128> : vector<16xi8>) : vector<16xi8>
    %175 = llvm.mlir.constant(0) : i64
    %176 = llvm.getelementptr %172[%175] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %177 = llvm.load %176 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
    %178 = llvm.call_intrinsic "llvm.smax.v16i8"(%174, %177) : (vector<16xi8>, vector<16xi8>) -> vector<16xi8>
    %179 = llvm.getelementptr %173[%175] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %178, %179 {alignment = 1 : i64} : vector<16xi8>, !llvm.ptr
    llvm.return
  }
  llvm.func internal @elementwise_3(%180: !llvm.ptr, %181: !llvm.ptr, %182: !llvm.ptr, %183: !llvm.ptr) {
    %184 = llvm.mlir.constant(dense<-32768> : vector<16xi32>) : vector<16xi32>
    %185 = llvm.mlir.constant(dense<32767> : vector<16xi32>) : vector<16xi32>
    %186 = llvm.mlir.constant(dense<-128> : vector<16xi16>) : vector<16xi16>
    %187 = llvm.mlir.constant(dense<127> : vector<16xi16>) : vector<16xi16>
    %188 = llvm.mlir.constant(0) : i64
    %189 = llvm.mlir.constant(dense<585> : vector<16xi32>) : vector<16xi32>
    %190 = llvm.mlir.constant(dense<-14592> : vector<16xi32>) : vector<16xi32>
    %191 = llvm.mlir.constant(dense<10> : vector<16xi32>) : vector<16xi32>
    %192 = llvm.mlir.constant(dense<-128> : vector<16xi16>) : vector<16xi16>
    %193 = llvm.mlir.constant(dense<127> : vector<16xi16>) : vector<16xi16>
    %194 = llvm.mlir.constant(dense<9> : vector<16xi16>) : vector<16xi16>
    %195 = llvm.getelementptr %180[%188] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %196 = llvm.load %195 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
    %197 = llvm.getelementptr %181[%188] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %198 = llvm.load %197 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
    %199 = llvm.getelementptr %182[%188] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %200 = llvm.load %199 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
    %201 = llvm.sext %196 : vector<16xi8> to vector<16xi32>
    %202 = llvm.mul %201, %189 : vector<16xi32>
    %203 = llvm.sext %198 : vector<16xi8> to vector<16xi32>
    %204 = llvm.mul %203, %189 : vector<16xi32>
    %205 = llvm.add %202, %204 : vector<16xi32>
    %206 = llvm.add %205, %190 : vector<16xi32>
    %207 = llvm.ashr %206, %191 : vector<16xi32>
    %208 = llvm.call_intrinsic "llvm.smax.v16i32"(%207, %184) : (vector<16xi32>, vector<16xi32>) -> vector<16xi32>
    %209 = llvm.call_intrinsic "llvm.smin.v16i32"(%208, %185) : (vector<16xi32>, vector<16xi32>) -> vector<16xi32>
    %210 = llvm.trunc %209 : vector<16xi32> to vector<16xi16>
    %211 = llvm.call_intrinsic "llvm.smax.v16i16"(%210, %192) : (vector<16xi16>, vector<16xi16>) -> vector<16xi16>
    %212 = llvm.call_intrinsic "llvm.smin.v16i16"(%211, %193) : (vector<16xi16>, vector<16xi16>) -> vector<16xi16>
    %213 = llvm.sext %200 : vector<16xi8> to vector<16xi16>
    %214 = llvm.add %212, %213 : vector<16xi16>
    %215 = llvm.add %214, %194 : vector<16xi16>
    %216 = llvm.call_intrinsic "llvm.smax.v16i16"(%215, %186) : (vector<16xi16>, vector<16xi16>) -> vector<16xi16>
    %217 = llvm.call_intrinsic "llvm.smin.v16i16"(%216, %187) : (vector<16xi16>, vector<16xi16>) -> vector<16xi16>
    %218 = llvm.trunc %217 : vector<16xi16> to vector<16xi8>
    %219 = llvm.getelementptr %183[%188] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %218, %219 {alignment = 1 : i64} : vector<16xi8>, !llvm.ptr
    llvm.return
  }
  llvm.func internal @copy_4(%220: !llvm.ptr, %221: !llvm.ptr) {
    %222 = llvm.mlir.constant(0) : i64
    %223 = llvm.getelementptr %220[%222] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %224 = llvm.load %223 {alignment = 1 : i64} : !llvm.ptr -> vector<16xi8>
    %225 = llvm.getelementptr %221[%222] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.store %224, %225 {alignment = 1 : i64} : vector<16xi8>, !llvm.ptr
    llvm.return
  }
  llvm.func @main(%226: !llvm.ptr, %227: !llvm.ptr, %228: !llvm.ptr, %229: !llvm.ptr) -> i32 attributes {q.interface = {inputs = [{name = "x", type = tensor<1x3x3x2x!quant.uniform<i8:f32, 0.05:-3>>}], outputs = [{name = "output0", type = tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>}], states = [{name = "past", type = tensor<1x2x2x4x!quant.uniform<i8:f32, 0.07:-9>>}], initial_state = dense<-9> : tensor<16xi8>, arena_bytes = "192"}} {
    %230 = llvm.mlir.addressof @constant_5 : !llvm.ptr
    %231 = llvm.mlir.addressof @constant_6 : !llvm.ptr
    %232 = llvm.mlir.addressof @constant_7 : !llvm.ptr
    %233 = llvm.mlir.addressof @constant_8 : !llvm.ptr
    %234 = llvm.mlir.constant(0) : i64
    %235 = llvm.mlir.constant(16) : i64
    %236 = llvm.mlir.constant(64) : i64
    %237 = llvm.mlir.constant(0 : i32) : i32
    %238 = llvm.getelementptr %229[%234] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.call @matmul_1(%226, %230, %231, %232, %233, %238) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %239 = llvm.getelementptr %229[%234] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %240 = llvm.getelementptr %229[%236] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.call @reduction_2(%239, %240) : (!llvm.ptr, !llvm.ptr) -> ()
    %241 = llvm.getelementptr %229[%234] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %242 = llvm.getelementptr %229[%236] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %243 = llvm.getelementptr %228[%234] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.call @elementwise_3(%241, %242, %243, %227) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %244 = llvm.getelementptr %228[%234] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    llvm.call @copy_4(%227, %244) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.return %237 : i32
  }
  llvm.mlir.global private constant @constant_5(dense<[1374389651, 2061584397, 1374389651, 1374389651]> : tensor<4xi32>) {addr_space = 0 : i32, alignment = 64 : i64} : !llvm.array<4 x i32>
  llvm.mlir.global private constant @constant_6(dense<[39, 39, 40, 38]> : tensor<4xi32>) {addr_space = 0 : i32, alignment = 64 : i64} : !llvm.array<4 x i32>
  llvm.mlir.global private constant @constant_7(dense<[590, -172, 896, 716]> : tensor<4xi32>) {addr_space = 0 : i32, alignment = 64 : i64} : !llvm.array<4 x i32>
  llvm.mlir.global private constant @constant_8(dense<[80, -70, 67, 72, 96, -72, -52, -37, 16, 85, -90, 11, -40, 2, 100, 70, 74, 105, 62, 44, -14, -124, 84, 101, -23, -59, 4, -126, 20, 49, 96, 122]> : tensor<32xi8>) {addr_space = 0 : i32, alignment = 64 : i64} : !llvm.array<32 x i8>
}
