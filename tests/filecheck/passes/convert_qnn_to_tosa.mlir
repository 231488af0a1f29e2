// RUN: quant-opt %s --split-input-file --convert-qnn-to-tosa | filecheck %s

// A layer is a convolution, a rescaling and a clamp. The last column is never read, so it is cut.
!x = tensor<1x6x6x1x!quant.uniform<i8:f32, 0.5:3>>
!w = tensor<2x3x3x1x!quant.uniform<i8:f32:0, {0.25, 0.125}>>
!sums = tensor<1x3x2x2x!qnn.accumulator<i32, [3], {0.125, 0.0625}>>
!y = tensor<1x3x2x2x!quant.uniform<i8:f32, 0.5:-5>>
func.func @conv(%x: !x) -> !y {
  %codes = arith.constant dense<2> : tensor<2x3x3x1xi8>
  %w = quant.scast %codes : tensor<2x3x3x1xi8> to !w
  %bias = arith.constant dense<[7, -9]> : tensor<2xi32>
  %s = qnn.conv %x, %w, %bias {layout = "NHWC", filter_layout = "OHWI", strides = array<i64: 2, 2>,
      padding = array<i64: 1, 1, 0, 0>} : (!x, !w, tensor<2xi32>) -> !sums
  %y = qnn.requantize %s {runtime = "tflite-micro", kernel = "conv", min = 0.0, max = 6.0}
      : (!sums) -> !y
  return %y : !y
}
// CHECK-LABEL: func.func @conv(%x: tensor<1x6x6x1xi8>) -> tensor<1x3x2x2xi8>
// CHECK: dense<[7, -9]> : tensor<2xi32>
// CHECK: tosa.slice %x, {{.*}} -> tensor<1x6x5x1xi8>
// CHECK: tosa.conv2d {{.*}} {pad = array<i64: 1, 0, 0, 0>, stride = array<i64: 2, 2>
// CHECK: dense<[32, 33]> : tensor<2xi8>
// CHECK: tosa.rescale {{.*}} rounding_mode = DOUBLE_ROUND, per_channel = true{{.*}} -> tensor<1x3x2x2xi8>
// CHECK-NEXT: tosa.clamp {{.*}} {min_val = -5 : i8, max_val = 7 : i8}
// CHECK-NEXT: return

// -----

// Padding with the zero point joins the convolution's own. Our own arithmetic rounds once.
!q = !quant.uniform<i8:f32, 0.5:3>
!w = tensor<4x3x3x1x!quant.uniform<i8:f32, 0.01>>
!sums = tensor<1x4x4x4x!qnn.accumulator<i32, 0.005>>
func.func @depthwise(%x: tensor<1x4x4x2xi8>, %w: !w) -> tensor<1x4x4x4x!q> {
  %zero = arith.constant 3 : i8
  %p = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %zero : i8
  } : tensor<1x4x4x2xi8> to tensor<1x6x6x2xi8>
  %q = quant.scast %p : tensor<1x6x6x2xi8> to tensor<1x6x6x2x!q>
  %s = qnn.conv %q, %w {layout = "NHWC", filter_layout = "OHWI", groups = 2}
      : (tensor<1x6x6x2x!q>, !w) -> !sums
  %y = qnn.requantize %s : (!sums) -> tensor<1x4x4x4x!q>
  return %y : tensor<1x4x4x4x!q>
}
// CHECK-LABEL: func.func @depthwise
// CHECK-NOT: tosa.pad
// CHECK: tosa.depthwise_conv2d %x, {{.*}} {pad = array<i64: 1, 1, 1, 1>{{.*}} tensor<3x3x2x2xi8>
// CHECK: tosa.rescale {{.*}} rounding_mode = SINGLE_ROUND

// -----

!q = !quant.uniform<i8:f32, 0.5>
!s = !qnn.accumulator<i32, 0.25>
func.func @other_products(%x: tensor<1x3x3x4x!q>, %w: tensor<2x2x2x4x!q>, %g: tensor<2x1x1x2x!q>,
    %v: tensor<1x2x2x2x4x!q>, %a: tensor<2x3x4x!q>, %b: tensor<5x4x!q>)
    -> (tensor<1x6x6x2x!s>, tensor<1x3x3x2x!s>, tensor<1x1x1x1x1x!s>, tensor<2x3x5x!s>) {
  %transposed = qnn.conv %x, %w {layout = "NHWC", filter_layout = "OHWI",
      input_dilations = array<i64: 2, 2>, padding = array<i64: 1, 1, 1, 1>}
      : (tensor<1x3x3x4x!q>, tensor<2x2x2x4x!q>) -> tensor<1x6x6x2x!s>
  %grouped = qnn.conv %x, %g {layout = "NHWC", filter_layout = "OHWI", groups = 2}
      : (tensor<1x3x3x4x!q>, tensor<2x1x1x2x!q>) -> tensor<1x3x3x2x!s>
  %volume = qnn.conv %v, %v {layout = "NDHWC", filter_layout = "ODHWI"}
      : (tensor<1x2x2x2x4x!q>, tensor<1x2x2x2x4x!q>) -> tensor<1x1x1x1x1x!s>
  %batch = qnn.matmul %a, %b {transpose_rhs = true}
      : (tensor<2x3x4x!q>, tensor<5x4x!q>) -> tensor<2x3x5x!s>
  return %transposed, %grouped, %volume, %batch
      : tensor<1x6x6x2x!s>, tensor<1x3x3x2x!s>, tensor<1x1x1x1x1x!s>, tensor<2x3x5x!s>
}
// CHECK-LABEL: func.func @other_products
// CHECK: tosa.reverse
// CHECK: tosa.transpose_conv2d %x, {{.*}} {out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>
// CHECK: tosa.conv2d {{.*}} -> tensor<1x3x3x1xi32>
// CHECK: tosa.conv2d {{.*}} -> tensor<1x3x3x1xi32>
// CHECK-NEXT: tosa.concat
// CHECK: tosa.conv3d %v, %v
// CHECK: tosa.tile
// CHECK: tosa.matmul {{.*}} (tensor<2x3x4xi8>, tensor<2x4x5xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2x3x5xi32>

// -----

// TOSA multiplies bytes, so 16-bit codes take two products.
!x = tensor<1x2x!quant.uniform<i16:f32, 0.5>>
!w = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
!sums = tensor<1x2x!qnn.accumulator<i32, 0.25>>
func.func @wide(%x: !x) -> !sums {
  %codes = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %w = quant.scast %codes : tensor<2x2xi8> to !w
  %s = qnn.matmul %x, %w : (!x, !w) -> !sums
  return %s : !sums
}
// CHECK-LABEL: func.func @wide
// CHECK: tosa.conv2d {{.*}} (tensor<1x1x1x2xi8>, tensor<2x1x1x2xi8>
// CHECK: tosa.conv2d {{.*}} (tensor<1x1x1x2xi8>, tensor<2x1x1x2xi8>
// CHECK: tosa.add

// -----

!a = tensor<4x!quant.uniform<i8:f32, 0.3:1>>
!b = tensor<4x!quant.uniform<i8:f32, 0.1:-2>>
func.func @elementwise(%a: !a, %b: !b) -> !a {
  %sum = qnn.add %a, %b {runtime = "tflite-micro"} : (!a, !b) -> !a
  %y = qnn.activation %sum {function = "tanh"} : (!a) -> !a
  return %y : !a
}
// CHECK-LABEL: func.func @elementwise
// CHECK: tosa.rescale %a, {{.*}} -> tensor<4xi32>
// CHECK: tosa.rescale %b, {{.*}} -> tensor<4xi32>
// CHECK: tosa.rescale {{.*}} DOUBLE_ROUND{{.*}} -> tensor<4xi32>
// CHECK-NEXT: tosa.add
// CHECK: tosa.rescale {{.*}} -> tensor<4xi8>
// CHECK: tosa.table {{.*}} (tensor<4xi8>, tensor<256xi8>)
// CHECK-NEXT: return

// -----

// TOSA's average breaks ties as TFLite's does if its zero points are 0. Ours break upward, which it
// cannot do, so that one is a sum and a rescaling.
!x = tensor<1x4x4x1x!quant.uniform<i8:f32, 0.5:9>>
!y = tensor<1x3x3x1x!quant.uniform<i8:f32, 0.5:9>>
func.func @pools(%x: !x) -> (!y, !y, !y) {
  %micro = qnn.average_pool %x {layout = "NHWC", window = array<i64: 2, 2>, runtime = "tflite-micro"}
      : (!x) -> !y
  %own = qnn.average_pool %x {layout = "NHWC", window = array<i64: 2, 2>} : (!x) -> !y
  %max = qnn.max_pool %x {layout = "NHWC", window = array<i64: 2, 2>} : (!x) -> !y
  return %micro, %own, %max : !y, !y, !y
}
// CHECK-LABEL: func.func @pools
// CHECK: %[[ZERO:.*]] = "tosa.const"() <{values = dense<0> : tensor<1xi8>}>
// CHECK-NEXT: %[[SUMS:.*]] = tosa.conv2d %x
// CHECK: tosa.avg_pool2d %x, %[[ZERO]], %[[ZERO]]
// CHECK: tosa.rescale %[[SUMS]]
// CHECK: tosa.max_pool2d %x

// -----

!x = tensor<2x10x!quant.uniform<i8:f32, 0.1:3>>
!y = tensor<2x10x!quant.uniform<i8:f32, 0.00390625:-128>>
func.func @softmax(%x: !x) -> (!y, !y) {
  %micro = qnn.softmax %x {axis = 1, runtime = "tflite-micro"} : (!x) -> !y
  %own = qnn.softmax %x {axis = 1} : (!x) -> !y
  return %micro, %own : !y, !y
}
// CHECK-LABEL: func.func @softmax
// CHECK: tosa.reduce_max
// CHECK: tosa.gather
// CHECK: tosa.reduce_sum
// CHECK: tosa.clz
// CHECK-NOT: i64
// CHECK: tosa.intdiv
// CHECK-NOT: i64
// CHECK: return

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @resize_and_mean(%x: tensor<1x2x2x3x!q>) -> tensor<1x3x!q> {
  %r = qnn.resize %x {axes = array<i64: 1, 2>, coordinates = "half_pixel", runtime = "tflite-micro"}
      : (tensor<1x2x2x3x!q>) -> tensor<1x5x5x3x!q>
  %y = qnn.mean %r {axes = array<i64: 1, 2>} : (tensor<1x5x5x3x!q>) -> tensor<1x3x!q>
  return %y : tensor<1x3x!q>
}
// CHECK-LABEL: func.func @resize_and_mean
// CHECK: tosa.gather
// CHECK: tosa.mul
// CHECK: tosa.reduce_sum {{.*}} {axis = 1 : i32}
// CHECK-NEXT: tosa.reduce_sum {{.*}} {axis = 2 : i32}
// CHECK: tosa.rescale

// -----

// MLIR 22 validates no pad of more than three axes. An argument is no result as it is.
func.func @moves(%x: tensor<1x4x2x3xi8>) -> (tensor<2x1x6x3xi8>, tensor<1x4x2x3xi8>) {
  %s = tensor.extract_slice %x[0, 1, 0, 0] [1, 2, 2, 3] [1, 1, 1, 1]
      : tensor<1x4x2x3xi8> to tensor<1x2x2x3xi8>
  %one = arith.constant 1 : i8
  %p = tensor.pad %s low[0, 1, 0, 0] high[0, 0, 0, 0] {
  ^bb0(%n: index, %h: index, %v: index, %c: index):
    tensor.yield %one : i8
  } : tensor<1x2x2x3xi8> to tensor<1x3x2x3xi8>
  %c = tensor.concat dim(1) %p, %p : (tensor<1x3x2x3xi8>, tensor<1x3x2x3xi8>) -> tensor<1x6x2x3xi8>
  %e = tensor.empty() : tensor<2x1x6x3xi8>
  %t = linalg.transpose ins(%c : tensor<1x6x2x3xi8>) outs(%e : tensor<2x1x6x3xi8>)
      permutation = [2, 0, 1, 3]
  return %t, %x : tensor<2x1x6x3xi8>, tensor<1x4x2x3xi8>
}
// CHECK-LABEL: func.func @moves
// CHECK: tosa.slice %x
// CHECK: tosa.pad {{.*}} -> tensor<1x3x6xi8>
// CHECK: tosa.concat
// CHECK-NEXT: tosa.transpose {{.*}} {perms = array<i32: 2, 0, 1, 3>}
// CHECK-NEXT: tosa.identity %x

// -----

// The casts of float inputs and outputs stay, and so does a call.
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func private @outside(!q) -> !q
func.func @ends(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = quant.qcast %x : tensor<4xf32> to !q
  %a = qnn.activation %q {function = "tanh"} : (!q) -> !q
  %b = func.call @outside(%a) : (!q) -> !q
  %y = quant.dcast %b : !q to tensor<4xf32>
  return %y : tensor<4xf32>
}
// CHECK: func.func private @outside(tensor<4xi8>) -> tensor<4xi8>
// CHECK: quant.qcast %x
// CHECK: tosa.table
// CHECK-NEXT: func.call @outside({{.*}}) : (tensor<4xi8>) -> tensor<4xi8>
// CHECK: quant.dcast
