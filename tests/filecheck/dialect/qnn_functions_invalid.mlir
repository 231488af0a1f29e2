// RUN: %verify

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{unknown function 'mish'; the functions are logistic, tanh, hard_swish, leaky_relu, abs, elu,}}
  %0 = qnn.activation %a {function = "mish"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs an 'alpha' for leaky_relu, and for no other function}}
  %0 = qnn.activation %a {function = "leaky_relu"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a finite 'alpha', not inf}}
  %0 = qnn.activation %a {function = "leaky_relu", alpha = 0x7FF0000000000000 : f64} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i32:f32, 0.5>>) {
  // expected-error @below {{needs an input of at most 16 bits, not 32}}
  %0 = qnn.activation %a {function = "tanh"} : (tensor<2x!quant.uniform<i32:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has a result whose grid changes along dimension 0}}
  %0 = qnn.activation %a {function = "tanh"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
  return
}

// -----

func.func @f(%a: !quant.uniform<i8:f32, 0.5>) {
  // expected-error @below {{needs an input and a result that are both tensors or scalars}}
  %0 = qnn.activation %a {function = "tanh"} : (!quant.uniform<i8:f32, 0.5>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{gives the shape [2], but its result is declared with [3]}}
  %0 = qnn.activation %a {function = "tanh"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has the shapes [2] and [3], which do not broadcast}}
  %0 = qnn.prelu %a, %b : (tensor<2x!quant.uniform<i8:f32, 0.5>>, tensor<3x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs an 'axis' below 1, not 1}}
  %0 = qnn.softmax %a {axis = 1} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a 'beta' that is finite and positive, not 0}}
  %0 = qnn.softmax %a {axis = 0, beta = 0.0} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs 1 to 3 ascending axes below 2, not [1, 0]}}
  %0 = qnn.resize %a {axes = array<i64: 1, 0>, coordinates = "asymmetric"} : (tensor<2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<?x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs static sizes above 0 along its axes}}
  %0 = qnn.resize %a {axes = array<i64: 0>, coordinates = "asymmetric"} : (tensor<?x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a result of rank 1, not 2}}
  %0 = qnn.resize %a {axes = array<i64: 0>, coordinates = "asymmetric"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x1x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{gives the shape [3, 2], but its result is declared with [3, 3]}}
  %0 = qnn.resize %a {axes = array<i64: 0>, coordinates = "asymmetric"} : (tensor<2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{unknown coordinates 'corners'}}
  %0 = qnn.resize %a {axes = array<i64: 0>, coordinates = "corners"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x!quant.uniform<i8:f32, 0.5>>
  return
}
