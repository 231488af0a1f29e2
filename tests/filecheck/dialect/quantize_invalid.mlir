// RUN: %verify

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{needs an output of signless integers, not none}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> none
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{needs an output of signless integers, not f32}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi64>) {
  // expected-error @below {{needs an output of 2 to 32 bits, not i64}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi64>) -> tensor<4x3xi64>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf16>, %z: tensor<4xi8>) {
  // expected-error @below {{has a scale of f16, which must match the input's f32}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf16>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xi32>, %s: tensor<4xi32>, %z: tensor<4xi8>) {
  // expected-error @below {{needs a scale and input of f16, bf16, f32 or f64, not i32}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xi32>, tensor<4xi32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi16>) {
  // expected-error @below {{has a zero point of i16, which must match the output's i8}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi16>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{has axis 2, but the input has rank 2}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 2>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{has the negative axis -1}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: -1>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{repeats an axis in [0, 0]}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0, 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<3xi8>) {
  // expected-error @below {{has a scale of shape [4], but a zero point of shape [3]}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<3xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{has a scale and zero point of rank 1, but 2 axes}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0, 1>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{has a scale and zero point of shape [4], which does not match the input's shape [4, 3] on axes [1]}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 1>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<?x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{gives tensor<4x3xi8>, but its result is declared as tensor<5x3xi8>}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>} : (tensor<?x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<5x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{unknown rounding mode 'half'}}
  %y = quant.quantize %x, %s, %z {axes = array<i64: 0>, rounding = "half"} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{needs an input of signless integers, not f32}}
  %y = quant.dequantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4x3xi8>, %s: tensor<4xf32>, %z: tensor<4xi8>) {
  // expected-error @below {{has a scale of f32, which must match the output's f16}}
  %y = quant.dequantize %x, %s, %z {axes = array<i64: 0>} : (tensor<4x3xi8>, tensor<4xf32>, tensor<4xi8>) -> tensor<4x3xf16>
  return
}
