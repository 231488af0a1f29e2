// RUN: quant-opt %s --import-quant-ops --split-input-file --verify-diagnostics | filecheck %s

// TensorFlow's fake-quant ops become a pair of casts on the nudged grid. Other ops stay.

!v = tensor<2xf32>
!s = tensor<f32>

// CHECK-LABEL: @range_in_attributes
// CHECK-NEXT: quant.qcast %x {rounding = "nearest_up", kernel = "tf-fake-quant", inverse_scale = dense<1.275000e+02> : tensor<f32>} : tensor<2xf32> to tensor<2x!quant.uniform<u8:f32, 0.0078431377187371254:127>>
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: "tf.Relu"
// CHECK-NEXT: return
func.func @range_in_attributes(%x: !v) -> !v {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -1.0 : f32, max = 1.0 : f32, device = ""} : (!v) -> !v
  %1 = "tf.Identity"(%0) : (!v) -> !v
  %2 = "tf.Relu"(%1) : (!v) -> !v
  return %2 : !v
}

// This kernel divides, so it has no inverse scale.
// CHECK-LABEL: @range_in_constants
// CHECK-NEXT: quant.qcast %x {rounding = "nearest_up", kernel = "tf-fake-quant"} {{.*}}<u8:f32, 1.000000e+00>
func.func @range_in_constants(%x: !v) -> !v {
  %min = "tf.Const"() {value = dense<0.0> : !s} : () -> !s
  %max = "tf.Const"() {value = dense<255.0> : !s} : () -> !s
  %y = "tf.FakeQuantWithMinMaxVars"(%x, %min, %max) : (!v, !s, !s) -> !v
  return %y : !v
}

// CHECK-LABEL: @range_for_each_channel
// CHECK-NEXT: quant.qcast {{.*}}!quant.uniform<u8<1:15>:f32:0, {1.000000e+00:1,5.000000e-01:15}>
func.func @range_for_each_channel(%x: !v) -> !v {
  %min = "tf.Const"() {value = dense<[0.0, -7.0]> : !v} : () -> !v
  %max = "tf.Const"() {value = dense<[14.0, 0.0]> : !v} : () -> !v
  %y = "tf.FakeQuantWithMinMaxVarsPerChannel"(%x, %min, %max) {num_bits = 4, narrow_range = true} : (!v, !v, !v) -> !v
  return %y : !v
}

// The range [0, 0] gives zeros.
// CHECK-LABEL: @pruned_channel
// CHECK-NEXT: %[[W:.*]] = arith.constant dense<[0.000000e+00, 2.000000e+00]>
// CHECK-NEXT: quant.qcast %[[W]]
func.func @pruned_channel() -> !v {
  %w = "tf.Const"() {value = dense<[1.0, 2.0]> : !v} : () -> !v
  %min = "tf.Const"() {value = dense<0.0> : !v} : () -> !v
  %max = "tf.Const"() {value = dense<[0.0, 255.0]> : !v} : () -> !v
  %y = "tf.FakeQuantWithMinMaxVarsPerChannel"(%w, %min, %max) : (!v, !v, !v) -> !v
  return %y : !v
}

// CHECK-LABEL: @symmetric
// CHECK-NEXT: quant.qcast %x {rounding = "nearest_even", kernel = "tf-quantize-and-dequantize"{{.*}}<i8<-127:127>:f32, 1.000000e+00>
// CHECK: quant.qcast {{.*}}rounding = "nearest_up"{{.*}}<u8<0:127>:f32, 1.000000e+00>
// CHECK: quant.qcast {{.*}}<i8:f32, 1.000000e+00>
func.func @symmetric(%x: !v) -> !v {
  %min = "tf.Const"() {value = dense<-127.0> : !s} : () -> !s
  %zero = "tf.Const"() {value = dense<0.0> : !s} : () -> !s
  %max = "tf.Const"() {value = dense<127.0> : !s} : () -> !s
  %bits = "tf.Const"() {value = dense<8> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.QuantizeAndDequantizeV2"(%x, %min, %max) {range_given = true, narrow_range = true} : (!v, !s, !s) -> !v
  %1 = "tf.QuantizeAndDequantizeV4"(%0, %zero, %max) {range_given = true, signed_input = false, num_bits = 7, round_mode = "HALF_UP"} : (!v, !s, !s) -> !v
  %2 = "tf.QuantizeAndDequantizeV3"(%1, %min, %max, %bits) : (!v, !s, !s, tensor<i32>) -> !v
  return %2 : !v
}

// These have no quantized type. import-tf-ops writes them out in floats.
// CHECK-LABEL: @unknown_ranges
// CHECK-NEXT: "tf.FakeQuantWithMinMaxVars"
// CHECK-NEXT: "tf.QuantizeAndDequantizeV2"
// CHECK-NEXT: "tf.QuantizeAndDequantizeV3"
// CHECK-NEXT: "tf.QuantizeAndDequantizeV4"
func.func @unknown_ranges(%x: !s, %bits: tensor<i32>) {
  // expected-warning @below {{is left in place, since its range is not constant}}
  %0 = "tf.FakeQuantWithMinMaxVars"(%x, %x, %x) : (!s, !s, !s) -> !s
  // expected-warning @below {{is left in place, since it takes its range from the data}}
  %1 = "tf.QuantizeAndDequantizeV2"(%x, %x, %x) : (!s, !s, !s) -> !s
  // expected-warning @below {{is left in place, since its num_bits is not constant}}
  %2 = "tf.QuantizeAndDequantizeV3"(%x, %x, %x, %bits) : (!s, !s, !s, tensor<i32>) -> !s
  // expected-warning @below {{is left in place, since its range is not constant}}
  %3 = "tf.QuantizeAndDequantizeV4"(%x, %x, %x) {range_given = true} : (!s, !s, !s) -> !s
  return
}

// -----

// These ops have their parameters in their types.

!v = tensor<2xf32>
!a = tensor<2x!quant.uniform<i8:f32, 0.5>>
!b = tensor<2x!quant.uniform<u8:f32, 2.0>>

// CHECK-LABEL: @litert
// CHECK-NEXT: quant.qcast %x {rounding = "nearest_away"}
// CHECK-NEXT: qnn.requantize %{{.*}} {runtime = "tflite-micro"}
// CHECK-NEXT: quant.dcast
func.func @litert(%x: !v) -> !v {
  %0 = "tfl.quantize"(%x) {qtype = !a} : (!v) -> !a
  %1 = "tfl.quantize"(%0) {qtype = !b, volatile} : (!a) -> !b
  %2 = "tfl.dequantize"(%1) : (!b) -> !v
  return %2 : !v
}

// CHECK-LABEL: @litert_weights
// CHECK-NEXT: %[[CODES:.*]] = arith.constant dense<[1, -2]> : tensor<2xi8>
// CHECK-NEXT: quant.scast %[[CODES]]
// CHECK: arith.extf %{{.*}} : f16 to f32
func.func @litert_weights(%half: tensor<2xf16>) -> (!a, !v) {
  %0 = "tfl.pseudo_qconst"() {qtype = !a, value = dense<[1, -2]> : tensor<2xi8>} : () -> !a
  %1 = "tfl.dequantize"(%half) : (tensor<2xf16>) -> !v
  return %0, %1 : !a, !v
}

// CHECK-LABEL: @stablehlo
// CHECK-NEXT: arith.constant dense<[1, -2]> : tensor<2xi8>
// CHECK-NEXT: quant.scast
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.qcast %{{.*}} {rounding = "nearest_even", add_before_rounding = true, kernel = "stablehlo"}
// CHECK-NEXT: quant.dcast
func.func @stablehlo() -> !v {
  %0 = "stablehlo.constant"() {value = dense<[1, -2]> : tensor<2xi8>} : () -> !a
  %1 = "stablehlo.uniform_quantize"(%0) : (!a) -> !b
  %2 = "stablehlo.uniform_dequantize"(%1) : (!b) -> !v
  return %2 : !v
}

// A plain dcast of this type would compute in f32.
// CHECK-LABEL: @mhlo
// CHECK-NEXT: quant.qcast %x {{.*}}kernel = "stablehlo"
// CHECK-NEXT: quant.dcast %{{.*}} {kernel = "stablehlo"}
func.func @mhlo(%x: tensor<2xf16>) -> tensor<2xf16> {
  %0 = "mhlo.uniform_quantize"(%x) : (tensor<2xf16>) -> tensor<2x!quant.uniform<i16:f16, 0.5>>
  %1 = "mhlo.uniform_dequantize"(%0) : (tensor<2x!quant.uniform<i16:f16, 0.5>>) -> tensor<2xf16>
  return %1 : tensor<2xf16>
}

// CHECK-LABEL: @forks_of_the_dialect
// CHECK-NEXT: quant.stats %x
// CHECK-NEXT: quant.qcast %{{[^ ]*}} :
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.scast
func.func @forks_of_the_dialect(%x: !v) -> (!v, tensor<2xi8>) {
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : !v} : (!v) -> !v
  %1 = "quantfork.qcast"(%0) : (!v) -> !a
  %2 = "quantization.dcast"(%1) : (!a) -> !v
  %3 = "quantization.scast"(%1) : (!a) -> tensor<2xi8>
  return %2, %3 : !v, tensor<2xi8>
}
