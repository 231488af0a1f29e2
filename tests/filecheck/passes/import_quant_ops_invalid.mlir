// RUN: %verify --import-quant-ops

func.func @too_many_bits(%x: tensor<2xf32>) {
  // expected-error @below {{num_bits must be 2 to 16, not 17}}
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {num_bits = 17} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @attribute_of_another_type(%x: tensor<2xf32>) {
  // expected-error @below {{its 'min' must be of type float, not "low"}}
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = "low"} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @attribute_of_another_op(%x: tensor<2xf32>) {
  // expected-warning @below {{its attribute 'round_mode' is unknown, and may change what it means}}
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {round_mode = "HALF_UP"} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @no_range(%x: tensor<2xf32>) {
  // expected-error @below {{it must have 3 operands}}
  %0 = "tf.FakeQuantWithMinMaxVars"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

!q = tensor<1x!quant.uniform<i8:f32, 0.5>>

func.func @codes_that_do_not_fit() {
  // expected-error @below {{code 1000 does not fit 8 bits}}
  %0 = "stablehlo.constant"() {value = dense<1000> : tensor<1xi32>} : () -> !q
  return
}

// -----

!q = tensor<2x!quant.uniform<i8:f32:0, {1.0, 2.0, 3.0}>>

func.func @scale_count(%x: !q) {
  // expected-error @below {{has 3 scales, but dimension 0 of}}
  %0 = "tf.Identity"(%x) : (!q) -> !q
  return
}

// -----

!a = tensor<2x!quant.uniform<i8:f32, 0.5>>
!b = tensor<2x!quant.uniform<i8:f32, 2.0>>

func.func @two_types_for_one_result(%x: tensor<2xf32>) {
  // expected-error @below {{its 'qtype' is}}
  %0 = "tfl.quantize"(%x) {qtype = !a} : (tensor<2xf32>) -> !b
  return
}

// -----

func.func @wrong_shape(%x: tensor<2xf32>) {
  // expected-error @below {{it gives tensor<2xf32>, but its result is declared as tensor<3xf32>}}
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) : (tensor<2xf32>) -> tensor<3xf32>
  return
}
