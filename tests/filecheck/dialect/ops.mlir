// RUN: %round_trip | filecheck %s
// RUN: quant-opt %s --mlir-print-op-generic | filecheck %s --check-prefix=GENERIC

!q = !quant.uniform<i8:f32, 1.0>

// CHECK-LABEL: @casts
func.func @casts(%x: tensor<*xf32>) {
  // CHECK-NEXT: %q = quant.qcast %x {rounding = "up", precision = f64} : tensor<*xf32> to tensor<*x!quant.uniform<i8:f32, 1.000000e+00>>
  // CHECK-NEXT: %y = quant.dcast %q : tensor<*x!quant.uniform<i8:f32, 1.000000e+00>> to tensor<*xf32>
  // CHECK-NEXT: %c = quant.scast %q : tensor<*x!quant.uniform<i8:f32, 1.000000e+00>> to tensor<*xi8>
  // GENERIC: "quant.qcast"(%x) {rounding = "up", precision = f64} :
  %q = quant.qcast %x {rounding = "up", precision = f64} : tensor<*xf32> to tensor<*x!q>
  %y = quant.dcast %q : tensor<*x!q> to tensor<*xf32>
  %c = quant.scast %q : tensor<*x!q> to tensor<*xi8>
  return
}

// The first three are as MLIR 15 writes them.
// CHECK-LABEL: @floats_to_floats
func.func @floats_to_floats(%x: tensor<1xf32>) {
  // CHECK-NEXT: quant.const_fake_quant %x {
  // CHECK-SAME: min = 0.000000e+00 : f32, max = 1.000000e+00 : f32
  // CHECK-NEXT: quant.const_fake_quant_per_axis %x {
  // CHECK-SAME: axis = 0 : i64
  // CHECK-NEXT: quant.stats %x {layerStats = dense<[-1.000000e+00, 1.000000e+00]> : tensor<2xf32>} : tensor<1xf32>
  // CHECK-NEXT: quant.quantize_and_dequantize %x {min = 0.000000e+00 : f32, max = 1.000000e+00 : f32, scale = 5.000000e-01 : f32, precision = f16} : tensor<1xf32>
  // GENERIC: "quant.const_fake_quant"(%x) <{
  %0 = "quant.const_fake_quant"(%x) {max = 1.0 : f32, min = 0.0 : f32, num_bits = 8 : i64} : (tensor<1xf32>) -> tensor<1xf32>
  %1 = "quant.const_fake_quant_per_axis"(%x) {axis = 0 : i64, is_signed = true, max = [1.0 : f32], min = [0.0 : f32], narrow_range = false, num_bits = 8 : i64} : (tensor<1xf32>) -> tensor<1xf32>
  %2 = "quant.stats"(%x) {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : (tensor<1xf32>) -> tensor<1xf32>
  %3 = quant.quantize_and_dequantize %x {min = 0.0 : f32, max = 1.0 : f32, scale = 0.5 : f32, precision = f16} : tensor<1xf32>
  return
}

// CHECK-LABEL: @operands
func.func @operands(%x: tensor<?x3xf16>, %s: tensor<4xf16>, %z: tensor<?xi4>) {
  // CHECK-NEXT: %q = quant.quantize %x, %s, %z {rounding = "down", axes = array<i64: 0>, is_signed = true} : (tensor<?x3xf16>, tensor<4xf16>, tensor<?xi4>) -> tensor<4x3xi4>
  // CHECK-NEXT: %y = quant.dequantize %q, %s, %z {axes = array<i64: 0>} : (tensor<4x3xi4>, tensor<4xf16>, tensor<?xi4>) -> tensor<4x3xf16>
  %q = quant.quantize %x, %s, %z {axes = array<i64: 0>, is_signed = true, rounding = "down"} : (tensor<?x3xf16>, tensor<4xf16>, tensor<?xi4>) -> tensor<4x3xi4>
  %y = quant.dequantize %q, %s, %z {axes = array<i64: 0>} : (tensor<4x3xi4>, tensor<4xf16>, tensor<?xi4>) -> tensor<4x3xf16>
  return
}

// CHECK-LABEL: @packed
func.func @packed(%c: tensor<?x9xi8>) {
  // CHECK-NEXT: %w = quant.pack %c {num_bits = 4 : i64} : tensor<?x9xi8> to tensor<?x2xi32>
  // CHECK-NEXT: %y = quant.dequantize_packed %w {min = 0.000000e+00 : f32, max = 1.000000e+00 : f32, num_bits = 4 : i64, transpose_output = true} : tensor<?x2xi32> to tensor<16x?xbf16>
  %w = quant.pack %c {num_bits = 4} : tensor<?x9xi8> to tensor<?x2xi32>
  %y = quant.dequantize_packed %w {min = 0.0 : f32, max = 1.0 : f32, num_bits = 4, transpose_output = true} : tensor<?x2xi32> to tensor<16x?xbf16>
  return
}
