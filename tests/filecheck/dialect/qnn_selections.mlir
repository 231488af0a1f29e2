// RUN: quant-opt %s | quant-opt --mlir-print-op-generic | quant-opt | filecheck %s

!q = !quant.uniform<i8:f32, 0.5:1>
!channels = !quant.uniform<u8:f32:1, {0.5, 0.25:3}>

// CHECK-LABEL: func.func @max_pool
// CHECK: qnn.max_pool %{{.*}} {{.*}}window = array<i64: 3, 3>{{.*}} -> tensor<?x4x4x2x
// CHECK: qnn.max_pool %{{.*}} {{.*}}layout = "NCW"{{.*}} -> tensor<1x2x3x
func.func @max_pool(%x: tensor<?x8x8x2x!q>, %y: tensor<1x2x5x!channels>) -> (tensor<?x4x4x2x!q>, tensor<1x2x3x!channels>) {
  %a = qnn.max_pool %x {layout = "NHWC", window = array<i64: 3, 3>, strides = array<i64: 2, 2>, padding = array<i64: 0, 1, 0, 1>} : (tensor<?x8x8x2x!q>) -> tensor<?x4x4x2x!q>
  %b = qnn.max_pool %y {layout = "NCW", window = array<i64: 2>, dilations = array<i64: 2>} : (tensor<1x2x5x!channels>) -> tensor<1x2x3x!channels>
  return %a, %b : tensor<?x4x4x2x!q>, tensor<1x2x3x!channels>
}

// CHECK-LABEL: func.func @maxima
// CHECK: qnn.maximum
// CHECK: qnn.minimum
// CHECK: qnn.reduce_max %{{.*}} {{.*}}keep_axes = true
func.func @maxima(%x: tensor<2x3x!q>, %row: tensor<3x!q>, %bound: tensor<!q>) -> tensor<2x1x!q> {
  %a = qnn.maximum %x, %row : (tensor<2x3x!q>, tensor<3x!q>) -> tensor<2x3x!q>
  %b = qnn.minimum %a, %bound : (tensor<2x3x!q>, tensor<!q>) -> tensor<2x3x!q>
  %c = qnn.reduce_max %b {axes = array<i64: 1>, keep_axes = true} : (tensor<2x3x!q>) -> tensor<2x1x!q>
  return %c : tensor<2x1x!q>
}

// CHECK-LABEL: func.func @nearest_resizing
// CHECK: qnn.take %{{.*}} {{.*}}indices = [array<i64: 0, 0, 1, 1>]
func.func @nearest_resizing(%x: tensor<1x2x2x!channels>) -> tensor<1x2x4x!channels> {
  %y = qnn.take %x {axes = array<i64: 2>, indices = [array<i64: 0, 0, 1, 1>]} : (tensor<1x2x2x!channels>) -> tensor<1x2x4x!channels>
  return %y : tensor<1x2x4x!channels>
}
