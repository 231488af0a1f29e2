// RUN: quant-opt %s --split-input-file --convert-qnn-to-channels-last | filecheck %s

// Two layers keep one transpose at each end. The filter is transposed now, and the scales of the
// filter and of the sums follow their axes.
!q = !quant.uniform<i8:f32, 0.5>
!w = !quant.uniform<i8:f32:1, {0.25, 0.5}>
!sums = !qnn.accumulator<i32, [1], {0.125, 0.25}>
func.func @layers(%x: tensor<1x2x4x6x!q>) -> tensor<1x2x2x2x!q> {
  %codes = arith.constant dense<[[[[1, 2]], [[3, 4]]], [[[5, 6]], [[7, 8]]]]> : tensor<2x2x1x2xi8>
  %w = quant.scast %codes : tensor<2x2x1x2xi8> to tensor<2x2x1x2x!w>
  %sums = qnn.conv %x, %w {layout = "NCHW", filter_layout = "IOHW"} : (tensor<1x2x4x6x!q>, tensor<2x2x1x2x!w>) -> tensor<1x2x4x5x!sums>
  %y = qnn.requantize %sums : (tensor<1x2x4x5x!sums>) -> tensor<1x2x4x5x!q>
  %z = qnn.max_pool %y {layout = "NCHW", window = array<i64: 2, 2>, strides = array<i64: 2, 2>} : (tensor<1x2x4x5x!q>) -> tensor<1x2x2x2x!q>
  return %z : tensor<1x2x2x2x!q>
}
// CHECK-LABEL: @layers
// CHECK: linalg.transpose {{.*}} permutation = [0, 2, 3, 1]
// CHECK: dense<{{\[\[\[\[}}1, 5], [2, 6]]], {{\[\[\[}}3, 7], [4, 8]]]]> : tensor<2x1x2x2xi8>
// CHECK-NEXT: quant.scast {{.*}} to tensor<2x1x2x2x!quant.uniform<i8:f32:0, {
// CHECK-NEXT: qnn.conv {{.*}}layout = "NHWC", filter_layout = "OHWI"{{.*}} -> tensor<1x4x5x2x!qnn.accumulator<i32, [3], {
// CHECK-NEXT: qnn.requantize
// CHECK-NEXT: qnn.max_pool {{.*}}layout = "NHWC"
// CHECK: linalg.transpose {{.*}} permutation = [0, 3, 1, 2]
// CHECK-NOT: linalg.transpose

// -----

// Axes, tables, amounts and sizes follow.
!q = !quant.uniform<i8:f32, 0.5>
func.func @axes(%x: tensor<?x2x4x6x!q>, %first: index) -> (tensor<?x4x!q>, index) {
  %pool = qnn.average_pool %x {layout = "NCHW", window = array<i64: 1, 2>} : (tensor<?x2x4x6x!q>) -> tensor<?x2x4x5x!q>
  %norm = qnn.weighted_sum %pool {weights = [dense<[[[2.0]], [[3.0]]]> : tensor<2x1x1xf64>]} : (tensor<?x2x4x5x!q>) -> tensor<?x2x4x5x!q>
  %soft = qnn.softmax %norm {axis = 1} : (tensor<?x2x4x5x!q>) -> tensor<?x2x4x5x!q>
  %large = qnn.resize %soft {axes = array<i64: 2, 3>, coordinates = "half_pixel"} : (tensor<?x2x4x5x!q>) -> tensor<?x2x8x9x!q>
  %taken = qnn.take %large {axes = array<i64: 1, 2>, indices = [array<i64: 1, 0>, array<i64: 0, 2, 4>]} : (tensor<?x2x8x9x!q>) -> tensor<?x2x3x9x!q>
  %both = tensor.concat dim(1) %taken, %taken : (tensor<?x2x3x9x!q>, tensor<?x2x3x9x!q>) -> tensor<?x4x3x9x!q>
  %zero = arith.constant 0 : index
  %batch = tensor.dim %both, %zero : tensor<?x4x3x9x!q>
  %part = tensor.extract_slice %both[0, 0, %first, 1] [%batch, 4, 2, 3] [1, 1, 1, 2] : tensor<?x4x3x9x!q> to tensor<?x4x2x3x!q>
  %mean = qnn.mean %part {axes = array<i64: 2, 3>} : (tensor<?x4x2x3x!q>) -> tensor<?x4x!q>
  return %mean, %batch : tensor<?x4x!q>, index
}
// CHECK-LABEL: @axes
// CHECK: linalg.transpose
// CHECK-NOT: linalg.transpose
// CHECK: qnn.average_pool {{.*}}layout = "NHWC"
// CHECK-NEXT: qnn.weighted_sum {{.*}} : tensor<1x1x1x2xf64>
// CHECK-NEXT: qnn.softmax {{.*}}axis = 3
// CHECK-NEXT: qnn.resize {{.*}}axes = array<i64: 1, 2>
// CHECK-NEXT: qnn.take {{.*}}axes = array<i64: 1, 3>, indices = [array<i64: 0, 2, 4>, array<i64: 1, 0>]
// CHECK-NEXT: tensor.concat dim(3)
// CHECK-NOT: linalg.transpose
// CHECK: tensor.extract_slice {{.*}}[0, %first, 1, 0] [%batch, 2, 3, 4] [1, 1, 2, 1]
// CHECK-NEXT: qnn.mean {{.*}}axes = array<i64: 1, 2>
// CHECK-NEXT: func.return

// -----

// The model's own transposes cancel, and a float loop on the way is permuted.
!q = !quant.uniform<i8:f32, 0.5>
func.func @cancelled(%x: tensor<1x4x6x2xf32>) -> tensor<1x4x5x2xf32> {
  %first = tensor.empty() : tensor<1x2x4x6xf32>
  %nchw = linalg.transpose ins(%x : tensor<1x4x6x2xf32>) outs(%first : tensor<1x2x4x6xf32>) permutation = [0, 3, 1, 2]
  %exp = linalg.exp ins(%nchw : tensor<1x2x4x6xf32>) outs(%first : tensor<1x2x4x6xf32>) -> tensor<1x2x4x6xf32>
  %q = quant.qcast %exp : tensor<1x2x4x6xf32> to tensor<1x2x4x6x!q>
  %pool = qnn.max_pool %q {layout = "NCHW", window = array<i64: 1, 2>} : (tensor<1x2x4x6x!q>) -> tensor<1x2x4x5x!q>
  %real = quant.dcast %pool : tensor<1x2x4x5x!q> to tensor<1x2x4x5xf32>
  %last = tensor.empty() : tensor<1x4x5x2xf32>
  %nhwc = linalg.transpose ins(%real : tensor<1x2x4x5xf32>) outs(%last : tensor<1x4x5x2xf32>) permutation = [0, 2, 3, 1]
  return %nhwc : tensor<1x4x5x2xf32>
}
// CHECK-LABEL: @cancelled
// CHECK-NEXT: tensor.empty() : tensor<1x4x6x2xf32>
// CHECK-NEXT: linalg.generic {{.*}} ins(%x
// CHECK: quant.qcast
// CHECK-NEXT: qnn.max_pool
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: func.return

// -----

// A dense layer reads the flattened image as it lies, with its weights in that order.
!q = !quant.uniform<i8:f32, 0.5>
func.func @flatten(%x: tensor<1x2x1x4x!q>) -> tensor<1x1x!qnn.accumulator<i32, 0.25>> {
  %pool = qnn.max_pool %x {layout = "NCHW", window = array<i64: 1, 2>} : (tensor<1x2x1x4x!q>) -> tensor<1x2x1x3x!q>
  %flat = tensor.collapse_shape %pool [[0], [1, 2, 3]] : tensor<1x2x1x3x!q> into tensor<1x6x!q>
  %codes = arith.constant dense<[[1, 2, 3, 4, 5, 6]]> : tensor<1x6xi8>
  %w = quant.scast %codes : tensor<1x6xi8> to tensor<1x6x!q>
  %y = qnn.matmul %flat, %w {transpose_rhs = true} : (tensor<1x6x!q>, tensor<1x6x!q>) -> tensor<1x1x!qnn.accumulator<i32, 0.25>>
  return %y : tensor<1x1x!qnn.accumulator<i32, 0.25>>
}
// CHECK-LABEL: @flatten
// CHECK: qnn.max_pool
// CHECK-NOT: linalg.transpose
// CHECK: dense<{{\[\[}}1, 4, 2, 5, 3, 6]]>
// CHECK: qnn.matmul

// -----

// ONNX Runtime adds a repeated operand second. Channels-last, it is no longer the repeated one, so
// it is written second. A plane would become the repeated one, so that sum stays.
!q = !quant.uniform<u8:f32, 0.5>
func.func @addends(%x: tensor<1x2x4x6x!q>, %channels: tensor<2x1x1x!q>, %plane: tensor<4x5x!q>) -> tensor<1x2x4x5x!q> {
  %pool = qnn.max_pool %x {layout = "NCHW", window = array<i64: 1, 2>} : (tensor<1x2x4x6x!q>) -> tensor<1x2x4x5x!q>
  %a = qnn.add %channels, %pool {runtime = "onnxruntime"} : (tensor<2x1x1x!q>, tensor<1x2x4x5x!q>) -> tensor<1x2x4x5x!q>
  %b = qnn.add %plane, %a {runtime = "onnxruntime"} : (tensor<4x5x!q>, tensor<1x2x4x5x!q>) -> tensor<1x2x4x5x!q>
  return %b : tensor<1x2x4x5x!q>
}
// CHECK-LABEL: @addends
// CHECK: qnn.add {{.*}} : (tensor<1x4x5x2x{{.*}}, tensor<1x1x1x2x
// CHECK: linalg.transpose
// CHECK: qnn.add %plane, {{.*}} -> tensor<1x2x4x5x

// -----

// A resizing rounds after each axis, so its axes must keep their order.
!q = !quant.uniform<i8:f32, 0.5>
func.func @resized_channels(%x: tensor<1x2x4x6x!q>) -> tensor<1x3x8x5x!q> {
  %pool = qnn.max_pool %x {layout = "NCHW", window = array<i64: 1, 2>} : (tensor<1x2x4x6x!q>) -> tensor<1x2x4x5x!q>
  %y = qnn.resize %pool {axes = array<i64: 1, 2>, coordinates = "half_pixel"} : (tensor<1x2x4x5x!q>) -> tensor<1x3x8x5x!q>
  return %y : tensor<1x3x8x5x!q>
}
// CHECK-LABEL: @resized_channels
// CHECK: qnn.max_pool
// CHECK: linalg.transpose
// CHECK: qnn.resize {{.*}}axes = array<i64: 1, 2>

// -----

// No transpose comes between sums and their rescaling, so a convolution that is added to a matrix
// product stays.
!q = !quant.uniform<i8:f32, 0.5>
!sums = tensor<1x2x3x3x!qnn.accumulator<i32, 0.25>>
func.func @tied(%x: tensor<1x2x3x3x!q>, %w: tensor<2x2x1x1x!q>) -> tensor<1x2x3x3x!q> {
  %a = qnn.conv %x, %w {layout = "NCHW", filter_layout = "OIHW"} : (tensor<1x2x3x3x!q>, tensor<2x2x1x1x!q>) -> !sums
  %b = qnn.matmul %x, %x : (tensor<1x2x3x3x!q>, tensor<1x2x3x3x!q>) -> !sums
  %y = qnn.add %a, %b : (!sums, !sums) -> tensor<1x2x3x3x!q>
  return %y : tensor<1x2x3x3x!q>
}
// CHECK-LABEL: @tied
// CHECK-NEXT: qnn.conv {{.*}}layout = "NCHW"
// CHECK-NEXT: qnn.matmul
// CHECK-NEXT: qnn.add
