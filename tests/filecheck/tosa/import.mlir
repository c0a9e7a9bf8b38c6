// RUN: qopt %s | filecheck %s
// RUN: qopt %s --raw -p tosa-to-q | filecheck %s
// RUN: qopt %s --raw | filecheck %s --check-prefix=RAW
// RUN: qopt %s --raw --print-op-generic | qopt --raw | filecheck %s --check-prefix=RAW

func.func @main(%x: tensor<?x2xi48> {tosa.tensor_name = "sums"}) -> tensor<?x2xi8> {
  %m = "tosa.const"() <{values = dense<[16384, 20000]> : tensor<2xi16>}> : () -> tensor<2xi16>
  %s = "tosa.const"() <{values = dense<[20, 21]> : tensor<2xi8>}> : () -> tensor<2xi8>
  %in = "tosa.const"() <{values = dense<0> : tensor<1xi48>}> : () -> tensor<1xi48>
  %out = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.rescale %x, %m, %s, %in, %out {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = false} : (tensor<?x2xi48>, tensor<2xi16>, tensor<2xi8>, tensor<1xi48>, tensor<1xi8>) -> tensor<?x2xi8>
  return %y : tensor<?x2xi8>
}

// CHECK:      func.func @main(%x: tensor<?x2xi64> {q.name = "sums"}) -> tensor<?x2xi8>
// CHECK-NEXT:   %y = q.requant %x
// CHECK-SAME:   half_up
// CHECK-NEXT:   return %y

// RAW: %y = tosa.rescale %x, %m, %s, %in, %out {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = false}
