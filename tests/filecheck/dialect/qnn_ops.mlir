// RUN: %round_trip | filecheck %s
// RUN: xdsl-opt %s | xdsl-opt | filecheck %s

!x = !quant.uniform<u8:f32, 0.5:3>
!w = !quant.uniform<i8:f32:0, {0.25, 0.125}>
!y = !quant.uniform<i2:f32, 0.75>
!sums = !qnn.accumulator<i32, [3], {0.125, 0.0625}>
!wide = !qnn.accumulator<i64<-1099511627776:1099511627775>, 0.25>

// CHECK-LABEL: @products
func.func @products(%x: tensor<?x3x3x2x!x>, %w: tensor<2x2x2x1x!w>, %b: tensor<2xi32>, %m: tensor<4x?x!x>) {
  // CHECK: qnn.conv %x, %w, %b {layout = "NHWC", filter_layout = "OHWI", groups = 2 : i64, strides = array<i64: 2, 1>, padding = array<i64: 1, 0, 0, 1>}
  // CHECK-SAME: -> tensor<?x2x3x2x!qnn.accumulator<i32, [3], {1.250000e-01,6.250000e-02}>>
  %0 = qnn.conv %x, %w, %b {layout = "NHWC", filter_layout = "OHWI", groups = 2, strides = array<i64: 2, 1>, padding = array<i64: 1, 0, 0, 1>}
    : (tensor<?x3x3x2x!x>, tensor<2x2x2x1x!w>, tensor<2xi32>) -> tensor<?x2x3x2x!sums>
  // CHECK: qnn.requantize %{{.*}} {runtime = "litert", kernel = "conv", min = 0.000000e+00 : f64}
  %1 = qnn.requantize %0 {runtime = "litert", kernel = "conv", min = 0.0}
    : (tensor<?x2x3x2x!sums>) -> tensor<?x2x3x2x!x>
  // CHECK: qnn.matmul %m, %m {transpose_rhs = true}
  // CHECK-SAME: -> tensor<4x4x!qnn.accumulator<i64<-1099511627776:1099511627775>, 2.500000e-01>>
  %2 = qnn.matmul %m, %m {transpose_rhs = true} : (tensor<4x?x!x>, tensor<4x?x!x>) -> tensor<4x4x!wide>
  // CHECK: quant.scast %{{.*}} to tensor<4x4xi64>
  %3 = quant.scast %2 : tensor<4x4x!wide> to tensor<4x4xi64>
  return
}

// CHECK-LABEL: @elementwise
func.func @elementwise(%a: tensor<3x1x!x>, %b: tensor<2x!y>, %s: !x) {
  // CHECK: qnn.add %a, %b {double_rounding = true}
  %0 = qnn.add %a, %b {double_rounding = true} : (tensor<3x1x!x>, tensor<2x!y>) -> tensor<3x2x!x>
  // CHECK: qnn.sub %s, %s :
  %1 = qnn.sub %s, %s : (!x, !x) -> !y
  // CHECK: qnn.mul %a, %a {runtime = "onnxruntime"}
  %2 = qnn.mul %a, %a {runtime = "onnxruntime"} : (tensor<3x1x!x>, tensor<3x1x!x>) -> tensor<3x1x!x>
  // CHECK: qnn.weighted_sum %a {weights = [dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf64>], offset = dense<5.000000e-01> : tensor<f64>}
  %3 = qnn.weighted_sum %a {weights = [dense<[1.0, -2.0]> : tensor<2xf64>], offset = dense<0.5> : tensor<f64>} : (tensor<3x1x!x>) -> tensor<3x2x!x>
  // CHECK: qnn.lookup %b {table = dense<[4, 1, 0, 1]> : tensor<4xi8>}
  %4 = qnn.lookup %b {table = dense<[4, 1, 0, 1]> : tensor<4xi8>} : (tensor<2x!y>) -> tensor<2x!x>
  return
}

// CHECK-LABEL: @averages
func.func @averages(%x: tensor<1x2x5x!x>) {
  // CHECK: qnn.average_pool %x {layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>, counts_padding = true}
  %0 = qnn.average_pool %x {layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>, counts_padding = true} : (tensor<1x2x5x!x>) -> tensor<1x2x5x!y>
  // CHECK: qnn.mean %x {axes = array<i64: 2>, keep_axes = true}
  %1 = qnn.mean %x {axes = array<i64: 2>, keep_axes = true} : (tensor<1x2x5x!x>) -> tensor<1x2x1x!y>
  return
}
