// RUN: %verify

func.func @f(%x: tensor<8xi8>) {
  // expected-error @below {{num_bits must be 2, 4, 8 or 16, not 3}}
  %y = quant.pack %x {num_bits = 3} : tensor<8xi8> to tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<i8>) {
  // expected-error @below {{needs a tensor of rank 1 or more, not tensor<i8>}}
  %y = quant.pack %x {num_bits = 8} : tensor<i8> to tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{needs an input of signless integers, not f32}}
  %y = quant.pack %x {num_bits = 8} : tensor<4xf32> to tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error @below {{packs 16 bits of each code, but the codes are i8}}
  %y = quant.pack %x {num_bits = 16} : tensor<2xi8> to tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<5xi8>) {
  // expected-error @below {{gives tensor<2xi32>, but its result is declared as tensor<1xi32>}}
  %y = quant.pack %x {num_bits = 8} : tensor<5xi8> to tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error @below {{needs words of i32, not i8}}
  %y = quant.dequantize_packed %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<2xi8> to tensor<8xbf16>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @below {{needs a result of bf16, f16 or f32, not f64}}
  %y = quant.dequantize_packed %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<2xi32> to tensor<8xf64>
  return
}

// -----

func.func @f(%x: tensor<3x2xi32>) {
  // expected-error @below {{gives tensor<8x3xbf16>, but its result is declared as tensor<3x8xbf16>}}
  %y = quant.dequantize_packed %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8, transpose_output = true} : tensor<3x2xi32> to tensor<3x8xbf16>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @below {{min 2 must not be above max 1}}
  %y = quant.dequantize_packed %x {min = 2.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<2xi32> to tensor<8xbf16>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @below {{range [0, 100000] is too wide for float16}}
  %y = quant.dequantize_packed %x {min = 0.0 : f32, max = 1.0e5 : f32, num_bits = 8} : tensor<2xi32> to tensor<8xf16>
  return
}
