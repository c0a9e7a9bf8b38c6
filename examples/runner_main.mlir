// Calls the TOSA form of conv.mlir on an image of ones, and prints the result.
func.func private @printMemrefI32(tensor<*xi32>) attributes {llvm.emit_c_interface}

func.func @run() {
  %x = arith.constant dense<1> : tensor<1x6x6x4xi8>
  %y = func.call @main(%x) : (tensor<1x6x6x4xi8>) -> tensor<1x6x6x8xi8>
  %wide = arith.extsi %y : tensor<1x6x6x8xi8> to tensor<1x6x6x8xi32>
  %any = tensor.cast %wide : tensor<1x6x6x8xi32> to tensor<*xi32>
  func.call @printMemrefI32(%any) : (tensor<*xi32>) -> ()
  return
}
