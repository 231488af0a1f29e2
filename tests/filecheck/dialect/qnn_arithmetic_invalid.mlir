// RUN: %verify

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
!wide = tensor<2x!quant.uniform<i32:f32, 0.5>>
func.func @f(%a: !q, %b: !wide) {
  // expected-error @below {{needs an operand of at most 16 bits, not 32}}
  %0 = qnn.div %a, %b : (!q, !wide) -> !q
  return
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
!each = tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
func.func @f(%a: !q) {
  // expected-error @below {{has a result whose grid changes along dimension 0}}
  %0 = qnn.squared_difference %a, %a : (!q, !q) -> !each
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%a: tensor<?x!q>) {
  // expected-error @below {{needs static sizes above 0 along its axes}}
  %0 = qnn.sum %a {axes = array<i64: 0>} : (tensor<?x!q>) -> tensor<!q>
  return
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @f(%a: !q) {
  // expected-error @below {{needs an 'axis' below 1, not 1}}
  %0 = qnn.log_softmax %a {axis = 1} : (!q) -> !q
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @f(%a: tensor<2x!q>) {
  // expected-error @below {{gives the shape [2], but its result is declared with [1]}}
  %0 = qnn.l2_normalize %a {axis = 0} : (tensor<2x!q>) -> tensor<1x!q>
  return
}
