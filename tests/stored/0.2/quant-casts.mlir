builtin.module {
  func.func @main(%x: tensor<?xf32>) -> (tensor<?xi8>, tensor<?xf32>) {
    %codes = quant.qcast %x : tensor<?xf32> to tensor<?x!quant.uniform<u8:f32, 0.5:128>>
    %bits = quant.scast %codes : tensor<?x!quant.uniform<u8:f32, 0.5:128>> to tensor<?xi8>
    %again = quant.scast %bits : tensor<?xi8> to tensor<?x!quant.uniform<u8:f32, 0.5:128>>
    %real = quant.dcast %again : tensor<?x!quant.uniform<u8:f32, 0.5:128>> to tensor<?xf32>
    func.return %bits, %real : tensor<?xi8>, tensor<?xf32>
  }
}
