// RUN: %verify

func.func @f(%x: i8) {
  // expected-error @below {{needs an input of f16, bf16, f32 or f64, not i8}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : i8
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{min 2 must not be above max 1}}
  %y = quant.const_fake_quant %x {min = 2.0 : f32, max = 1.0 : f32, num_bits = 8} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{range [nan, 1] must be finite}}
  %y = quant.const_fake_quant %x {min = 0x7FC00000 : f32, max = 1.0 : f32, num_bits = 8} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{range [0, inf] must be finite}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 0x7F800000 : f32, num_bits = 8} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{num_bits must be 1 to 32, not 0}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 0} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{num_bits must be 1 to 32, not 33}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 33} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{leaves one level}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 1, narrow_range = true} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{num_bits}}
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, is_signed = true} : f32
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has 2 minimums and 1 maximums}}
  %y = quant.const_fake_quant_per_axis %x {min = [0.0 : f32, 0.0 : f32], max = [1.0 : f32], axis = 0, num_bits = 8} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has 1 ranges, but dimension 0 of tensor<2xf32> has size 2}}
  %y = quant.const_fake_quant_per_axis %x {min = [0.0 : f32], max = [1.0 : f32], axis = 0, num_bits = 8} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has axis 1, but tensor<2xf32> has rank 1}}
  %y = quant.const_fake_quant_per_axis %x {min = [0.0 : f32], max = [1.0 : f32], axis = 1, num_bits = 8} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has the negative axis -1}}
  %y = quant.const_fake_quant_per_axis %x {min = [0.0 : f32], max = [1.0 : f32], axis = -1, num_bits = 8} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{has a bad range in channel 1}}
  %y = quant.const_fake_quant_per_axis %x {min = [0.0 : f32, 2.0 : f32], max = [1.0 : f32, 1.0 : f32], axis = 0, num_bits = 8} : tensor<2xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{min 2 must not be above max 1}}
  %y = quant.quantize_and_dequantize %x {min = 2.0 : f32, max = 1.0 : f32, scale = 0.5 : f32} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs a finite and positive scale, not 0}}
  %y = quant.quantize_and_dequantize %x {min = 0.0 : f32, max = 1.0 : f32, scale = 0.0 : f32} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs a 'precision' of f16 or f32, not bf16}}
  %y = quant.quantize_and_dequantize %x {min = 0.0 : f32, max = 1.0 : f32, scale = 0.5 : f32, precision = bf16} : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs a tensor, not f32}}
  %y = quant.stats %x {layerStats = dense<0.0> : tensor<2xf32>} : f32
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{needs 'layerStats' of shape [2]}}
  %y = quant.stats %x {layerStats = dense<0.0> : tensor<3xf32>} : tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{needs 'layerStats' of f16, bf16, f32 or f64, not i8}}
  %y = quant.stats %x {layerStats = dense<0> : tensor<2xi8>} : tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{has 'axisStats' but no 'axis'}}
  %y = quant.stats %x {layerStats = dense<0.0> : tensor<2xf32>, axisStats = dense<0.0> : tensor<3x2xf32>} : tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>) {
  // expected-error @below {{needs 'axisStats' of shape [3, 2]}}
  %y = quant.stats %x {layerStats = dense<0.0> : tensor<2xf32>, axisStats = dense<0.0> : tensor<4x2xf32>, axis = 0} : tensor<3xf32>
  return
}
