// RUN: %verify --lower-quant-ops

func.func @f(%x: tensor<*xf32>) {
  // expected-error @below {{its input tensor<*xf32> is unranked, and the rank does not follow from its producer}}
  %y = quant.qcast %x : tensor<*xf32> to tensor<*x!quant.uniform<i8:f32, 1.0>>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{has no scale; it must become !quant.uniform first}}
  %y = quant.qcast %x : f32 to !quant.any<i8:f32>
  return
}

// -----

func.func @f(%x: f80) {
  // expected-error @below {{the expressed type f80 is not f16, bf16, f32 or f64}}
  %y = quant.qcast %x : f80 to !quant.uniform<i8:f80, 1.0>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @below {{is too far from the codes to be exact even in f64}}
  %y = quant.qcast %x : f32 to !quant.uniform<i8:f32, 1.0:9007199254740993>
  return
}

// -----

func.func @f(%x: f32, %z: i8) {
  %s = arith.constant 0.0 : f32
  // expected-error @below {{scale 0 must be finite and positive}}
  %y = quant.quantize %x, %s, %z : (f32, f32, i8) -> i8
  return
}
