// RUN: %verify

func.func @f(%x: f32) {
  // expected-error @below {{needs a result of a quantized type, not i8}}
  %y = quant.qcast %x : f32 to i8
  return
}

// -----

func.func @f(%x: i8) {
  // expected-error @below {{needs an input of a quantized type, not i8}}
  %y = quant.dcast %x : i8 to f32
  return
}

// -----

func.func @f(%x: f16) {
  // expected-error @below {{needs an input of the expressed type f32, not f16}}
  %y = quant.qcast %x : f16 to !quant.uniform<i8:f32, 1.0>
  return
}

// -----

func.func @f(%x: !quant.uniform<i8:f32, 1.0>) {
  // expected-error @below {{needs a result of the expressed type f32, not f64}}
  %y = quant.dcast %x : !quant.uniform<i8:f32, 1.0> to f64
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs an expressed type}}
  %y = quant.qcast %x : f32 to !quant.any<i8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{must keep the shape}}
  %y = quant.qcast %x : tensor<2xf32> to tensor<?x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @f(%x: !quant.uniform<i8:f32, 1.0>) {
  // expected-error @below {{must keep the shape}}
  %y = quant.dcast %x : !quant.uniform<i8:f32, 1.0> to tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<*x!quant.uniform<i8:f32, 1.0>>) {
  // expected-error @below {{must keep the shape}}
  %y = quant.scast %x : tensor<*x!quant.uniform<i8:f32, 1.0>> to tensor<2xi8>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{has a per-axis type on a scalar}}
  %y = quant.qcast %x : f32 to !quant.uniform<i8:f32:1, {1.0, 2.0}>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{quantizes dimension 1, but tensor<2xf32> has rank 1}}
  %y = quant.qcast %x : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{has 2 scales, but dimension 1 of tensor<2x3xf32> has size 3}}
  %y = quant.qcast %x : tensor<2x3xf32> to tensor<2x3x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>) {
  // expected-error @below {{has 2 scales, but dimension 1 of tensor<2x3xi8> has size 3}}
  %y = quant.scast %x : tensor<2x3xi8> to tensor<2x3x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
  return
}

// -----

func.func @f(%x: tensor<*xf32>) {
  // expected-error @below {{needs a ranked tensor for a sub-channel type}}
  %y = quant.qcast %x : tensor<*xf32> to tensor<*x!quant.uniform<i8:f32:{1:2}, { {1.0, 2.0} }>>
  return
}

// -----

func.func @f(%x: tensor<1x5xf32>) {
  // expected-error @below {{has block size 2, which does not divide size 5 of dimension 1}}
  %y = quant.qcast %x : tensor<1x5xf32> to tensor<1x5x!quant.uniform<i8:f32:{1:2}, { {1.0, 2.0} }>>
  return
}

// -----

func.func @f(%x: tensor<1x6xf32>) {
  // expected-error @below {{has 2 scales along dimension 1, but tensor<1x6xf32> has 3 blocks there}}
  %y = quant.qcast %x : tensor<1x6xf32> to tensor<1x6x!quant.uniform<i8:f32:{1:2}, { {1.0, 2.0} }>>
  return
}

// -----

func.func @f(%x: tensor<1x4x1xf32>) {
  // expected-error @below {{has scales of rank 2, but tensor<1x4x1xf32> has rank 3}}
  %y = quant.qcast %x : tensor<1x4x1xf32> to tensor<1x4x1x!quant.uniform<i8:f32:{1:2}, { {1.0, 2.0} }>>
  return
}

// -----

func.func @f(%x: tensor<0x4xf32>) {
  // expected-error @below {{which is empty}}
  %y = quant.qcast %x : tensor<0x4xf32> to tensor<0x4x!quant.uniform<i8:f32:{1:2}, { {1.0, 2.0} }>>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{unknown rounding mode 'nearest'}}
  %y = quant.qcast %x {rounding = "nearest"} : f32 to !quant.uniform<i8:f32, 1.0>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{can only round to nearest_even for f8E5M2}}
  %y = quant.qcast %x {rounding = "up"} : f32 to !quant.uniform<f8E5M2:f32, 1.0>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{needs a 'precision' of f16, bf16, f32 or f64, not f8E5M2}}
  %y = quant.qcast %x {precision = f8E5M2} : f32 to !quant.uniform<i8:f32, 1.0>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{divides in f16, which cannot hold scale 1e-09}}
  %y = quant.qcast %x {precision = f16} : f32 to !quant.uniform<i8:f32, 1.0e-9>
  return
}

// -----

func.func @f(%x: i8) {
  // expected-error @below {{needs a quantized type on exactly one side}}
  %y = quant.scast %x : i8 to i8
  return
}

// -----

func.func @f(%x: !quant.uniform<i8:f32, 1.0>) {
  // expected-error @below {{needs a quantized type on exactly one side}}
  %y = quant.scast %x : !quant.uniform<i8:f32, 1.0> to !quant.uniform<i8:f32, 1.0>
  return
}

// -----

func.func @f(%x: !quant.uniform<i8:f32, 1.0>) {
  // expected-error @below {{needs the storage type i8, not i16}}
  %y = quant.scast %x : !quant.uniform<i8:f32, 1.0> to i16
  return
}

// -----

func.func @f(%x: ui8) {
  // expected-error @below {{needs the storage type i8, not ui8}}
  %y = quant.scast %x : ui8 to !quant.uniform<i8:f32, 1.0>
  return
}

// -----

func.func @f(%x: i8) {
  // expected-error @below {{which has no storage type}}
  %y = quant.scast %x : i8 to !quant.calibrated<f32<0.0:1.0>>
  return
}
