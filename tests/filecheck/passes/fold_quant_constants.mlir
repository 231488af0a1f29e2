// RUN: quant-opt %s --fold-quant-constants | filecheck %s
// RUN: quant-opt %s --quant-convert-const | filecheck %s
// RUN: quant-opt %s --fold-quant-constants="rounding=up dcast" | filecheck %s --check-prefix=OPTIONS

!q = !quant.uniform<i8:f32:0, {1.0, 0.5:1}>

// CHECK-LABEL: @weights
// CHECK-NEXT: %[[CODES:.*]] = arith.constant dense<[2, 127]> : tensor<2xi8>
// CHECK-NEXT: quant.scast %[[CODES]]
// CHECK-NEXT: quant.dcast
// OPTIONS: arith.constant dense<[3.000000e+00, 6.300000e+01]> : tensor<2xf32>
// OPTIONS-NEXT: return
func.func @weights() -> tensor<2xf32> {
  %w = arith.constant dense<[2.5, 1000.0]> : tensor<2xf32>
  %q = quant.qcast %w : tensor<2xf32> to tensor<2x!q>
  %y = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @words
// CHECK-NEXT: arith.constant dense<33489411> : tensor<1xi32>
// CHECK-NEXT: return
func.func @words() -> tensor<1xi32> {
  %c = arith.constant dense<[1, -1, 2, 3]> : tensor<4xi8>
  %w = quant.pack %c {num_bits = 8} : tensor<4xi8> to tensor<1xi32>
  return %w : tensor<1xi32>
}

// CHECK-LABEL: @not_constant
// CHECK-NEXT: quant.qcast %x
func.func @not_constant(%x: tensor<2xf32>) -> tensor<2x!q> {
  %q = quant.qcast %x : tensor<2xf32> to tensor<2x!q>
  return %q : tensor<2x!q>
}

// CHECK-LABEL: @scales_as_operands
// CHECK-NEXT: arith.constant 2.000000e+00 : f32
// CHECK-NEXT: return
func.func @scales_as_operands() -> f32 {
  %x = arith.constant 2.2 : f32
  %s = arith.constant 0.5 : f32
  %z = arith.constant 3 : i8
  %q = quant.quantize %x, %s, %z : (f32, f32, i8) -> i8
  %y = quant.dequantize %q, %s, %z : (i8, f32, i8) -> f32
  return %y : f32
}

// CHECK-LABEL: @a_type_without_a_scale
// CHECK: quant.qcast
func.func @a_type_without_a_scale() -> !quant.any<i8:f32> {
  %x = arith.constant 1.0 : f32
  %q = quant.qcast %x : f32 to !quant.any<i8:f32>
  return %q : !quant.any<i8:f32>
}
