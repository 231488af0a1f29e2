// RUN: quant-opt %s --import-quant-ops --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @tensorflow
// CHECK-NEXT: quant.qcast %x {rounding = "nearest_up", kernel = "tf-fake-quant", inverse_scale = dense<1.275000e+02> : tensor<f32>} : tensor<2xf32> to tensor<2x!quant.uniform<u8:f32, 0.0078431377187371254:127>>
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.qcast {{.*}}!quant.uniform<u8<1:15>:f32:0, {1.000000e+00:1,5.000000e-01:15}>
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: "tf.Relu"
// CHECK-NEXT: return
func.func @tensorflow(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -1.0 : f32, max = 1.0 : f32} : (tensor<2xf32>) -> tensor<2xf32>
  %min = "tf.Const"() {value = dense<[0.0, -7.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %max = "tf.Const"() {value = dense<[14.0, 0.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%0, %min, %max) {num_bits = 4, narrow_range = true} : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %2 = "tf.Identity"(%1) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = "tf.Relu"(%2) : (tensor<2xf32>) -> tensor<2xf32>
  return %3 : tensor<2xf32>
}

// CHECK-LABEL: @unknown_ranges
// CHECK-NEXT: "tf.FakeQuantWithMinMaxVars"
// CHECK-NEXT: "tf.QuantizeAndDequantizeV2"
func.func @unknown_ranges(%x: tensor<f32>) {
  // expected-warning @below {{is left in place, since its range is not constant}}
  %0 = "tf.FakeQuantWithMinMaxVars"(%x, %x, %x) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  // expected-warning @below {{is left in place, since it takes its range from the data}}
  %1 = "tf.QuantizeAndDequantizeV2"(%x, %x, %x) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

!a = tensor<2x!quant.uniform<i8:f32, 0.5>>
!b = tensor<2x!quant.uniform<u8:f32, 2.0>>

// CHECK-LABEL: @typed
// CHECK-NEXT: arith.constant dense<[1, -2]> : tensor<2xi8>
// CHECK-NEXT: quant.scast
// CHECK-NEXT: qnn.requantize %{{.*}} {runtime = "tflite-micro"}
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.stats
// CHECK-NEXT: quant.qcast %{{.*}} {rounding = "nearest_even", add_before_rounding = true, kernel = "stablehlo"}
// CHECK-NEXT: quant.scast
func.func @typed() -> tensor<2xi8> {
  %0 = "tfl.pseudo_qconst"() {qtype = !a, value = dense<[1, -2]> : tensor<2xi8>} : () -> !a
  %1 = "tfl.quantize"(%0) {qtype = !b} : (!a) -> !b
  %2 = "tfl.dequantize"(%1) : (!b) -> tensor<2xf32>
  %3 = "quantfork.stats"(%2) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : (tensor<2xf32>) -> tensor<2xf32>
  %4 = "stablehlo.uniform_quantize"(%3) : (tensor<2xf32>) -> !a
  %5 = "quantization.scast"(%4) : (!a) -> tensor<2xi8>
  return %5 : tensor<2xi8>
}

// -----

func.func @too_many_bits(%x: tensor<2xf32>) {
  // expected-error @below {{num_bits must be 2 to 16, not 17}}
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {num_bits = 17} : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

!q = tensor<1x!quant.uniform<i8:f32, 0.5>>

func.func @codes_that_do_not_fit() {
  // expected-error @below {{code 1000 does not fit 8 bits}}
  %0 = "stablehlo.constant"() {value = dense<1000> : tensor<1xi32>} : () -> !q
  return
}
