// RUN: %verify --import-stablehlo-ops

!v = tensor<2xf32>
!s = tensor<f32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>

// Valid ops that have no one right result stay, with a warning.
func.func @left(%x: !v, %s: !s, %q: !q, %n: tensor<1xi64>, %bytes: tensor<2xi8>) {
  // expected-warning @below {{its attribute 'saturate' is unknown}}
  %0 = "stablehlo.abs"(%x) {saturate = true} : (!v) -> !v
  // expected-warning @below {{its numbers would be the same in every run}}
  %1 = "stablehlo.rng"(%s, %s, %n) {rng_distribution = #stablehlo<rng_distribution UNIFORM>} : (!s, !s, tensor<1xi64>) -> !v
  // expected-warning @below {{it could mean the codes or the real values}}
  %2 = "stablehlo.convert"(%q) : (!q) -> tensor<2xi8>
  // expected-warning @below {{each of its letters must stand once in two or three of its terms}}
  %3 = "stablehlo.einsum"(%x, %x) {einsum_config = "a,b->a"} : (!v, !v) -> !v
  // expected-warning @below {{its operands are packed nibbles}}
  %4 = "stablehlo.dot"(%bytes, %bytes) {precision_config = [#stablehlo<precision PACKED_NIBBLE>]} : (tensor<2xi8>, tensor<2xi8>) -> tensor<i32>
  // expected-warning @below {{its algorithm is not one product of f16, bf16, f32 or f64}}
  %5 = "stablehlo.dot_general"(%x, %x) {algorithm = #stablehlo.dot_algorithm<lhs_precision_type = tf32>} : (!v, !v) -> !s
  // expected-warning @below {{it is lowered only for one or more mantissa bits}}
  %6 = "stablehlo.reduce_precision"(%x) {exponent_bits = 5 : i32, mantissa_bits = 0 : i32} : (!v) -> !v
  return
}

// -----

!q = !quant.uniform<i8:f32:0, {1.0, 2.0, 3.0}>

func.func @scale_count(%x: tensor<2x1x!q>) {
  // expected-error @below {{has 3 scales, but dimension 0 of}}
  %0 = "stablehlo.reshape"(%x) : (tensor<2x1x!q>) -> tensor<2x!q>
  return
}

// -----

!q = tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>

func.func @scales_stay_behind(%x: !q) {
  // expected-error @below {{each element must keep its scale}}
  %0 = "stablehlo.transpose"(%x) {permutation = array<i64: 1, 0>} : (!q) -> !q
  return
}

// -----

!a = tensor<2x1x!quant.uniform<i8:f32, 1.0>>
!b = tensor<2x!quant.uniform<i8:f32, 2.0>>

func.func @reshape_to_another_scale(%x: !a) {
  // expected-error @below {{each element must keep its scale}}
  %0 = "stablehlo.reshape"(%x) : (!a) -> !b
  return
}

// -----

func.func @signed_as_unsigned(%x: tensor<i8>) {
  // expected-error @below {{its compare_type is UNSIGNED, but its operands are i8}}
  %0 = "stablehlo.compare"(%x, %x) {comparison_direction = #stablehlo<comparison_direction LT>,
      compare_type = #stablehlo<comparison_type UNSIGNED>} : (tensor<i8>, tensor<i8>) -> tensor<i1>
  return
}

// -----

func.func @unknown_axes(%x: tensor<2xf32>) {
  // expected-error @below {{its 'dot_dimension_numbers' cannot be read}}
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_ragged_dimensions = [0]>}
      : (tensor<2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @sizes_that_differ(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{its axes do not pair tensor<2xf32> with tensor<3xf32>}}
  %0 = "stablehlo.dot"(%a, %b) : (tensor<2xf32>, tensor<3xf32>) -> tensor<f32>
  return
}
