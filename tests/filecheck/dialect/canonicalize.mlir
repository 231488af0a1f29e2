// RUN: quant-opt %s --canonicalize | filecheck %s

!q = !quant.uniform<i8:f32, 1.0>
!other = !quant.uniform<i8:f32, 2.0>

// CHECK-LABEL: @a_pair_stays
// CHECK-NEXT: quant.qcast
// CHECK-NEXT: quant.dcast
func.func @a_pair_stays(%x: f32) -> f32 {
  %q = quant.qcast %x : f32 to !q
  %y = quant.dcast %q : !q to f32
  return %y : f32
}

// CHECK-LABEL: @storage_casts_cancel_only_back_to_the_same_type
// CHECK-NEXT: %c = quant.scast %q
// CHECK-NEXT: %changed = quant.scast %c
// CHECK-NEXT: return %q, %changed
func.func @storage_casts_cancel_only_back_to_the_same_type(%q: !q) -> (!q, !other) {
  %c = quant.scast %q : !q to i8
  %same = quant.scast %c : i8 to !q
  %changed = quant.scast %c : i8 to !other
  return %same, %changed : !q, !other
}

// CHECK-LABEL: @unused_ops_are_pure
// CHECK-NEXT: return
func.func @unused_ops_are_pure(%x: f32) {
  %0 = quant.const_fake_quant %x {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : f32
  %1 = quant.qcast %0 : f32 to !q
  %2 = quant.dcast %1 : !q to f32
  return
}

// CHECK-LABEL: @constant_parameters_become_a_type
// CHECK-NEXT: quant.qcast %x {rounding = "up"} : tensor<2xf32> to tensor<2x!quant.uniform<u8:f32:0, {5.000000e-01:200,2.000000e+00}>>
// CHECK-NEXT: quant.scast
func.func @constant_parameters_become_a_type(%x: tensor<2xf32>) -> tensor<2xi8> {
  %s = arith.constant dense<[0.5, 2.0]> : tensor<2xf32>
  %z = arith.constant dense<[200, 0]> : tensor<2xi8>
  %q = quant.quantize %x, %s, %z {axes = array<i64: 0>, rounding = "up"} : (tensor<2xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<2xi8>
  return %q : tensor<2xi8>
}
