// RUN: qopt %s | qopt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s

// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<?x9x8x4xf32>, %w: tensor<6x3x3x2xf32>, %b: tensor<6xf32>, %a: tensor<2x1x3x4xui8>, %m: tensor<5x4x7xi4>, %n: tensor<7x4xi8>, %s: tensor<f32>, %c: tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, %fill: tensor<!quant.uniform<i8:f32, 0.5:-3>>) {
  // CHECK-NEXT: %conv = q.conv %x, %w, %b {groups = 2, strides = [2, 1], dilations = [1, 2], padding = [1, 0, 1, 2]} : (tensor<?x9x8x4xf32>, tensor<6x3x3x2xf32>, tensor<6xf32>) -> tensor<?x5x6x6xf32>
  %conv = q.conv %x, %w, %b {groups = 2, strides = [2, 1], dilations = [1, 2], padding = [1, 0, 1, 2]} : (tensor<?x9x8x4xf32>, tensor<6x3x3x2xf32>, tensor<6xf32>) -> tensor<?x5x6x6xf32>
  // CHECK-NEXT: %matmul = q.matmul %a, %m : (tensor<2x1x3x4xui8>, tensor<5x4x7xi4>) -> tensor<2x5x3x7xi32>
  %matmul = q.matmul %a, %m : (tensor<2x1x3x4xui8>, tensor<5x4x7xi4>) -> tensor<2x5x3x7xi32>
  // CHECK-NEXT: %fully_connected = q.fully_connected %a, %n : (tensor<2x1x3x4xui8>, tensor<7x4xi8>) -> tensor<2x1x3x7xi64>
  %fully_connected = q.fully_connected %a, %n : (tensor<2x1x3x4xui8>, tensor<7x4xi8>) -> tensor<2x1x3x7xi64>
  // CHECK-NEXT: %max_pool = q.max_pool %x {window = [2, 3], strides = [2, 2]} : (tensor<?x9x8x4xf32>) -> tensor<?x4x3x4xf32>
  %max_pool = q.max_pool %x {window = [2, 3], strides = [2, 2]} : (tensor<?x9x8x4xf32>) -> tensor<?x4x3x4xf32>
  // CHECK-NEXT: %average_pool = q.average_pool %x {count_padding = 1, window = [3, 3], padding = [1, 1, 1, 1]} : (tensor<?x9x8x4xf32>) -> tensor<?x9x8x4xf32>
  %average_pool = q.average_pool %x {count_padding = 1, window = [3, 3], padding = [1, 1, 1, 1]} : (tensor<?x9x8x4xf32>) -> tensor<?x9x8x4xf32>
  // CHECK-NEXT: %windows = q.windows %x {window = [2, 3]} : (tensor<?x9x8x4xf32>) -> tensor<?x8x6x2x3x4xf32>
  %windows = q.windows %x {window = [2, 3]} : (tensor<?x9x8x4xf32>) -> tensor<?x8x6x2x3x4xf32>
  // CHECK-NEXT: %mean = q.mean %x {axes = [1, 2]} : (tensor<?x9x8x4xf32>) -> tensor<?x1x1x4xf32>
  %mean = q.mean %x {axes = [1, 2]} : (tensor<?x9x8x4xf32>) -> tensor<?x1x1x4xf32>
  // CHECK-NEXT: %reduce_sum = q.reduce_sum %a {axes = [3]} : (tensor<2x1x3x4xui8>) -> tensor<2x1x3x1xi32>
  %reduce_sum = q.reduce_sum %a {axes = [3]} : (tensor<2x1x3x4xui8>) -> tensor<2x1x3x1xi32>
  // CHECK-NEXT: %argmax = q.argmax %c {axes = [1]} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x1xi64>
  %argmax = q.argmax %c {axes = [1]} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x1xi64>
  // CHECK-NEXT: %softmax = q.softmax %x {axis = 3, beta = 0.5} : (tensor<?x9x8x4xf32>) -> tensor<?x9x8x4xf32>
  %softmax = q.softmax %x {axis = 3, beta = 0.5} : (tensor<?x9x8x4xf32>) -> tensor<?x9x8x4xf32>
  // CHECK-NEXT: %pad = q.pad %c, %fill {before = [0, 1], after = [2, 0]} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4x6x!quant.uniform<i8:f32, 0.5:-3>>
  %pad = q.pad %c, %fill {before = [0, 1], after = [2, 0]} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4x6x!quant.uniform<i8:f32, 0.5:-3>>
  // CHECK-NEXT: %concatenate = q.concatenate %c, %c, %c {axis = 1} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x15x!quant.uniform<i8:f32, 0.5:-3>>
  %concatenate = q.concatenate %c, %c, %c {axis = 1} : (tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x5x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x15x!quant.uniform<i8:f32, 0.5:-3>>
  // CHECK-NEXT: %scaled = q.matmul %a[%s], %m[%s] to [%s] : (tensor<2x1x3x4xui8>, tensor<f32>, tensor<5x4x7xi4>, tensor<f32>, tensor<f32>) -> tensor<2x5x3x7xi8>
  %scaled = q.matmul %a[%s], %m[%s] to [%s] : (tensor<2x1x3x4xui8>, tensor<f32>, tensor<5x4x7xi4>, tensor<f32>, tensor<f32>) -> tensor<2x5x3x7xi8>
  func.return
}
