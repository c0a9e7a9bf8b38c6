// RUN: qopt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x3xi8>) {
  // CHECK: q.conv: weights [6, 3, 3] in 1 groups do not fit an input [1, 5, 4]
  %y = q.conv %a, %b : (tensor<1x5x4xi8>, tensor<6x3x3xi8>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x1xi8>) {
  // CHECK: q.conv: weights [6, 3, 1] in 4 groups do not fit
  %y = q.conv %a, %b {groups = 4} : (tensor<1x5x4xi8>, tensor<6x3x1xi8>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x4xi8>) {
  // CHECK: q.conv: window sizes, strides and dilations must be positive
  %y = q.conv %a, %b {strides = [0]} : (tensor<1x5x4xi8>, tensor<6x3x4xi8>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x4xi8>) {
  // CHECK: q.conv: needs a window size, a stride, a dilation and two paddings
  %y = q.conv %a, %b {padding = [1]} : (tensor<1x5x4xi8>, tensor<6x3x4xi8>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x4xi8>) {
  // CHECK: q.conv: the window is larger than axis 1
  %y = q.conv %a, %b {dilations = [3]} : (tensor<1x5x4xi8>, tensor<6x3x4xi8>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x4xi8>, %c: tensor<5xi32>) {
  // CHECK: q.conv: the bias must have shape [6]
  %y = q.conv %a, %b, %c : (tensor<1x5x4xi8>, tensor<6x3x4xi8>, tensor<5xi32>) -> tensor<1x3x6xi32>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>, %b: tensor<6x3x4xi8>) {
  // CHECK: q.conv: takes floats of one type up to f32, or integers
  %y = q.conv %a, %b : (tensor<1x5x4xi8>, tensor<6x3x4xi8>) -> tensor<1x3x6xi8>
  func.return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // CHECK: q.matmul: cannot multiply matrices of shapes [2, 3] and [4, 5]
  %y = q.matmul %a, %b : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  func.return
}

// -----

func.func @main(%a: tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<2x2xi8>) {
  // CHECK: q.matmul: the input, the weights and the result must all be quantized
  %y = q.matmul %a, %b : (tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x2xi8>) -> tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) {
  // CHECK: q.matmul: a scale must not vary within a sum
  %y = q.matmul %a, %b : (tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x2x!quant.uniform<i8:f32:0, {0.5, 2.0}>>) -> tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, %b: tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, %c: tensor<2xf32>) {
  // CHECK: q.fully_connected: the bias must be plain i32 or i64
  %y = q.fully_connected %a, %b, %c : (tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>, tensor<2xf32>) -> tensor<2x2x!quant.uniform<i8:f32, 0.5:-3>>
  func.return
}

// -----

func.func @main(%a: tensor<5x4xi8>) {
  // CHECK: q.max_pool: the input needs a batch axis
  %y = q.max_pool %a {window = [2]} : (tensor<5x4xi8>) -> tensor<4x4xi8>
  func.return
}

// -----

func.func @main(%a: tensor<1x5x4xi8>) {
  // CHECK: q.average_pool: is not defined on i8
  %y = q.average_pool %a {window = [2]} : (tensor<1x5x4xi8>) -> tensor<1x4x4xi8>
  func.return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // CHECK: q.softmax: the input has no such axis
  %y = q.softmax %a {axis = 1} : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @main(%a: tensor<0xf32>) {
  // CHECK: q.argmax: needs one axis that is not empty
  %y = q.argmax %a {axes = [0]} : (tensor<0xf32>) -> tensor<1xi64>
  func.return
}

// -----

func.func @main(%a: tensor<4xi8>, %b: tensor<i8>) {
  // CHECK: q.pad: needs two amounts, not negative
  %y = q.pad %a, %b {before = [-1], after = [0]} : (tensor<4xi8>, tensor<i8>) -> tensor<3xi8>
  func.return
}

// -----

func.func @main(%a: tensor<2x3xi8>, %b: tensor<2x4xi8>) {
  // CHECK: q.concatenate: cannot join [2, 3], [2, 4] along axis 0
  %y = q.concatenate %a, %b {axis = 0} : (tensor<2x3xi8>, tensor<2x4xi8>) -> tensor<4x3xi8>
  func.return
}

// -----

func.func @main(%a: tensor<2xi8>, %b: tensor<2x!quant.uniform<i8:f32, 0.5:-3>>) {
  // CHECK: q.concatenate: cannot change !quant.uniform
  %y = q.concatenate %a, %b {axis = 0} : (tensor<2xi8>, tensor<2x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<4xi8>
  func.return
}
