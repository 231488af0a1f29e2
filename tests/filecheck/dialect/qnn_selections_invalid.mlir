// RUN: %verify

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{does not rescale, so it cannot make}}
  %0 = qnn.maximum %x, %x : (tensor<1x2x4x!q>, tensor<1x2x4x!q>) -> tensor<1x2x4x!quant.uniform<i8:f32, 0.25>>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{has no attribute 'runtime'}}
  %0 = qnn.minimum %x, %x {runtime = "litert"} : (tensor<1x2x4x!q>, tensor<1x2x4x!q>) -> tensor<1x2x4x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{has a window of 2 axes for NCW}}
  %0 = qnn.max_pool %x {layout = "NCW", window = array<i64: 2, 2>} : (tensor<1x2x4x!q>) -> tensor<1x2x3x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{a window of 5 does not fit an axis of size 4}}
  %0 = qnn.max_pool %x {layout = "NCW", window = array<i64: 5>} : (tensor<1x2x4x!q>) -> tensor<1x2x1x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{gives the shape}}
  %0 = qnn.max_pool %x {layout = "NCW", window = array<i64: 2>} : (tensor<1x2x4x!q>) -> tensor<1x2x2x!q>
  return
}

// -----

!c = !quant.uniform<i8:f32:1, {0.5, 0.25}>
func.func @f(%x: tensor<1x2x4x!c>) {
  // expected-error @below {{has an input whose grid changes along dimension 1}}
  %0 = qnn.max_pool %x {layout = "NWC", window = array<i64: 1>} : (tensor<1x2x4x!c>) -> tensor<1x2x4x!c>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{needs one or more ascending axes below 3, not [2, 1]}}
  %0 = qnn.reduce_max %x {axes = array<i64: 2, 1>} : (tensor<1x2x4x!q>) -> tensor<1x!q>
  return
}

// -----

!c = !quant.uniform<i8:f32:1, {0.5, 0.25}>
func.func @f(%x: tensor<1x2x2x!c>) {
  // expected-error @below {{has an input whose grid changes along dimension 1}}
  %0 = qnn.reduce_max %x {axes = array<i64: 0>} : (tensor<1x2x2x!c>) -> tensor<2x2x!c>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{has the index 4 for dimension 2, of size 4}}
  %0 = qnn.take %x {axes = array<i64: 2>, indices = [array<i64: 0, 4>]} : (tensor<1x2x4x!q>) -> tensor<1x2x2x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<1x2x4x!q>) {
  // expected-error @below {{needs 2 arrays of i64 as its 'indices'}}
  %0 = qnn.take %x {axes = array<i64: 1, 2>, indices = [array<i64: 0>]} : (tensor<1x2x4x!q>) -> tensor<1x1x4x!q>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%x: tensor<?x!q>) {
  // expected-error @below {{needs static sizes along its axes}}
  %0 = qnn.take %x {axes = array<i64: 0>, indices = [array<i64: 0>]} : (tensor<?x!q>) -> tensor<1x!q>
  return
}
