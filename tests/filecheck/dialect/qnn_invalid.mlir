// RUN: %verify

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{gives the shape [1, 3, 3], but its result is declared with [1, 4, 3]}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{gives a tensor of !qnn.accumulator}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has the scale 0.5 in its result, but the product of its factors' scales is 0.25}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x1x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has an input of 2 channels, but its filter needs 1}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x1x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x1x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{cannot divide 3 filters into 2 groups}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI", groups = 2} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x1x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a layout of N, C and a capital letter}}
  %0 = qnn.conv %a, %b {layout = "NWW", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has the layout NHWC for a tensor of rank 3}}
  %0 = qnn.conv %a, %b {layout = "NHWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has other spatial axes in NHC than in OWI}}
  %0 = qnn.conv %a, %b {layout = "NHC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{must be static and positive}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI", strides = array<i64: 0>} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{padding needs two numbers for each axis}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI", padding = array<i64: 1>} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x5x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{a window of 5 does not fit an axis of size 4}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x5x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>) {
  // expected-error @below {{has a filter whose grid changes along dimension 1}}
  %0 = qnn.conv %a, %b {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>, %c: tensor<2xi32>) {
  // expected-error @below {{has a bias of shape [2], which does not fit a result of shape [1, 3, 3]}}
  %0 = qnn.conv %a, %b, %c {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>, tensor<2xi32>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>, %c: tensor<3xf32>) {
  // expected-error @below {{needs a bias of a quantized type or of signless integers, not f32}}
  %0 = qnn.conv %a, %b, %c {layout = "NWC", filter_layout = "OWI"} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x2x2x!quant.uniform<i8:f32, 0.5>>, tensor<3xf32>) -> tensor<1x3x3x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x4x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{multiplies rows of 2 by columns of 3}}
  %0 = qnn.matmul %a, %b : (tensor<1x2x!quant.uniform<i8:f32, 0.5>>, tensor<3x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x2xf32>, %b: tensor<2x4x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs factors of a quantized type with integer codes, not f32}}
  %0 = qnn.matmul %a, %b : (tensor<1x2xf32>, tensor<2x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<1x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>, %b: tensor<2x4x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has a factor whose grid changes along dimension 1}}
  %0 = qnn.matmul %a, %b : (tensor<1x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>, tensor<2x4x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<2x!qnn.accumulator<i32, 0.25>>) {
  // expected-error @below {{needs a result of !quant.uniform}}
  %0 = qnn.requantize %a : (tensor<2x!qnn.accumulator<i32, 0.25>>) -> tensor<2x!qnn.accumulator<i32, 0.25>>
  return
}

// -----

func.func @f(%a: tensor<*x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs operands of known rank}}
  %0 = qnn.requantize %a : (tensor<*x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!qnn.accumulator<i32, [0], {0.5, 0.25, 1.0}>>) {
  // expected-error @below {{has 3 scales along dimension 0}}
  %0 = qnn.requantize %a : (tensor<2x!qnn.accumulator<i32, [0], {0.5, 0.25, 1.0}>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{unknown runtime 'tvm'; the runtimes are tflite-micro, litert, xnnpack, onnxruntime}}
  %0 = qnn.requantize %a {runtime = "tvm"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{a runtime rounds in its own way}}
  %0 = qnn.requantize %a {runtime = "litert", double_rounding = true} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a 'kernel' of conv,}}
  %0 = qnn.requantize %a {kernel = "lstm"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has a 'min' of 6, above its 'max' of 0}}
  %0 = qnn.requantize %a {min = 6.0, max = 0.0} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>, %b: tensor<3x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{has the shapes [2] and [3], which do not broadcast}}
  %0 = qnn.add %a, %b : (tensor<2x!quant.uniform<i8:f32, 0.5>>, tensor<3x!quant.uniform<i8:f32, 0.5>>) -> tensor<3x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<!quant.uniform<i8:f32, 0.5>>, %b: !quant.uniform<i8:f32, 0.5>) {
  // expected-error @below {{all tensors or all scalars}}
  %0 = qnn.mul %a, %b : (tensor<!quant.uniform<i8:f32, 0.5>>, !quant.uniform<i8:f32, 0.5>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs one weight for each of one or more inputs, but has 0 for 1}}
  %0 = qnn.weighted_sum %a {weights = []} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{finite and of f64}}
  %0 = qnn.weighted_sum %a {weights = [dense<1.0> : tensor<f32>]} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs a table of tensor<256xi8>, not tensor<255xi8>}}
  %0 = qnn.lookup %a {table = dense<0> : tensor<255xi8>} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i16:f32, 0.5>>) {
  // expected-error @below {{needs an input of at most 8 bits, not 16}}
  %0 = qnn.lookup %a {table = dense<0> : tensor<256xi8>} : (tensor<2x!quant.uniform<i16:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{lies wholly in the padding}}
  %0 = qnn.average_pool %a {layout = "NWC", window = array<i64: 1>, padding = array<i64: 1, 0>} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x5x2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs distinct axes below 3, not [3]}}
  %0 = qnn.mean %a {axes = array<i64: 3>} : (tensor<1x4x2x!quant.uniform<i8:f32, 0.5>>) -> tensor<1x4x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<?x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{needs static sizes above 0 along its axes}}
  %0 = qnn.mean %a {axes = array<i64: 0>} : (tensor<?x!quant.uniform<i8:f32, 0.5>>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

// expected-error @below {{i32 or i64}}
func.func private @f(!qnn.accumulator<i16, 0.5>)

// -----

// expected-error @below {{finite and positive}}
func.func private @f(!qnn.accumulator<i32, 0.0>)

// -----

// expected-error @below {{has no zero point}}
func.func private @f(!qnn.accumulator<i32, 0.5:1>)

// -----

// expected-error @below {{must be ascending}}
func.func private @f(!qnn.accumulator<i32, [1, 0], {{0.5}}>)

// -----

// expected-error @below {{scales of rank 1 cannot vary along the axes [0, 1]}}
func.func private @f(!qnn.accumulator<i32, [0, 1], {0.5}>)

// -----

// expected-error @below {{is above 2147483647}}
func.func private @f(!qnn.accumulator<i32<0:4294967296>, 0.5>)

// -----

func.func @f(%a: !quant.uniform<i8:f32, 0.5>) {
  // expected-error @below {{has no attribute 'minimum'; it takes}}
  %0 = qnn.requantize %a {minimum = 0.0} : (!quant.uniform<i8:f32, 0.5>) -> !quant.uniform<i8:f32, 0.5>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{unknown rounding mode 'floor'}}
  %0 = qnn.requantize %a {rounding = "floor"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{'add_before_rounding' needs one}}
  %0 = qnn.requantize %a {add_before_rounding = true} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{a 'runtime' or 'double_rounding' rounds in its own way}}
  %0 = qnn.requantize %a {rounding = "down", runtime = "litert"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{the result's scales must be powers of two}}
  %0 = qnn.requantize %a {rounding = "down"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.3>>
  return
}

// -----

func.func @f(%a: tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  // expected-error @below {{only sums, products and averages have an exact result}}
  %0 = qnn.activation %a {function = "tanh", rounding = "down"} : (tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  return
}
