// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// Sums of products, as `qnn.matmul` and `qnn.conv`. Only a loop's body and maps count, so a named
// op and a `linalg.generic` form alike.

!x = !quant.uniform<i8:f32, 0.5:2>
!w = !quant.uniform<i8:f32, 0.015625>
!y = !quant.uniform<i8:f32, 4.0:-3>

// A bias joins the sums, and a ReLU the rescaling.
// CHECK-LABEL: @fully_connected
// CHECK:      %[[BIAS:.*]] = arith.constant dense<[128, -32]> : tensor<2xi32>
// CHECK-NEXT: %[[SUMS:.*]] = qnn.matmul %a, %b, %[[BIAS]] :
// CHECK-NEXT: qnn.requantize %[[SUMS]] {min = 0.000000e+00 : f64, rounding = "nearest_even"}
func.func @fully_connected(%a: tensor<1x3x!x>, %b: tensor<3x2x!w>) -> tensor<1x2x!y> {
  %x = quant.dcast %a : tensor<1x3x!x> to tensor<1x3xf32>
  %w = quant.dcast %b : tensor<3x2x!w> to tensor<3x2xf32>
  %bias = arith.constant dense<[[1.0, -0.25]]> : tensor<1x2xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<1x3xf32>, tensor<3x2xf32>) outs(%bias : tensor<1x2xf32>) -> tensor<1x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2xf32>
  %relu = arith.maximumf %sums, %zeros : tensor<1x2xf32>
  %y = quant.qcast %relu : tensor<1x2xf32> to tensor<1x2x!y>
  return %y : tensor<1x2x!y>
}

// CHECK-LABEL: @batch_with_transposed_rhs
// CHECK-NEXT: qnn.matmul %a, %b {transpose_rhs = true} : {{.*}} -> tensor<?x2x4x!qnn.accumulator<i32
// CHECK-NEXT: qnn.requantize
func.func @batch_with_transposed_rhs(%a: tensor<?x2x3x!x>, %b: tensor<?x4x3x!w>) -> tensor<?x2x4x!y> {
  %x = quant.dcast %a : tensor<?x2x3x!x> to tensor<?x2x3xf32>
  %w = quant.dcast %b : tensor<?x4x3x!w> to tensor<?x4x3xf32>
  %first = arith.constant 0 : index
  %count = tensor.dim %x, %first : tensor<?x2x3xf32>
  %empty = tensor.empty(%count) : tensor<?x2x4xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x2x4xf32>) -> tensor<?x2x4xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, n, k)>, affine_map<(b, m, n, k) -> (b, m, n)>],
    iterator_types = ["parallel", "parallel", "parallel", "reduction"]
  } ins(%x, %w : tensor<?x2x3xf32>, tensor<?x4x3xf32>) outs(%zeros : tensor<?x2x4xf32>) {
  ^bb0(%l: f32, %r: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<?x2x4xf32>
  %y = quant.qcast %sums : tensor<?x2x4xf32> to tensor<?x2x4x!y>
  return %y : tensor<?x2x4x!y>
}

// Several summed axes are merged into one.
// CHECK-LABEL: @two_summed_axes
// CHECK: qnn.matmul {{.*}} : (tensor<2x12x{{.*}}, tensor<12x1x
func.func @two_summed_axes(%a: tensor<2x3x4x!x>, %b: tensor<3x4x!w>) -> tensor<2x!y> {
  %x = quant.dcast %a : tensor<2x3x4x!x> to tensor<2x3x4xf32>
  %w = quant.dcast %b : tensor<3x4x!w> to tensor<3x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(m, i, j) -> (m, i, j)>, affine_map<(m, i, j) -> (i, j)>, affine_map<(m, i, j) -> (m)>],
    iterator_types = ["parallel", "reduction", "reduction"]
  } ins(%x, %w : tensor<2x3x4xf32>, tensor<3x4xf32>) outs(%zeros : tensor<2xf32>) {
  ^bb0(%l: f32, %r: f32, %sum: f32):
    %product = arith.mulf %r, %l : f32
    %next = arith.addf %product, %sum : f32
    linalg.yield %next : f32
  } -> tensor<2xf32>
  %y = quant.qcast %sums : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

!x16 = !quant.uniform<i16:f32, 0.001>

// CHECK-LABEL: @sums_beyond_32_bits
// CHECK-NEXT: qnn.matmul %a, %a : {{.*}} -> tensor<4x4x!qnn.accumulator<i64<-8589934592:8589934591>
func.func @sums_beyond_32_bits(%a: tensor<4x4x!x16>) -> tensor<4x4x!y> {
  %x = quant.dcast %a : tensor<4x4x!x16> to tensor<4x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  %sums = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %y = quant.qcast %sums : tensor<4x4xf32> to tensor<4x4x!y>
  return %y : tensor<4x4x!y>
}

// Four times the largest weight would overflow, but the weights' own sum does not.
// CHECK-LABEL: @weights_that_fit_32_bits
// CHECK: qnn.matmul {{.*}} -> tensor<4x1x!qnn.accumulator<i32,
func.func @weights_that_fit_32_bits(%a: tensor<4x4x!x16>) -> tensor<4x1x!y> {
  %x = quant.dcast %a : tensor<4x4x!x16> to tensor<4x4xf32>
  %floats = arith.constant dense<[[30.0], [0.5], [-0.25], [1.0]]> : tensor<4x1xf32>
  %codes = quant.qcast %floats : tensor<4x1xf32> to tensor<4x1x!x16>
  %w = quant.dcast %codes : tensor<4x1x!x16> to tensor<4x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x1xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<4x4xf32>, tensor<4x1xf32>) outs(%zeros : tensor<4x1xf32>) -> tensor<4x1xf32>
  %y = quant.qcast %sums : tensor<4x1xf32> to tensor<4x1x!y>
  return %y : tensor<4x1x!y>
}

// No op sums an axis that only one operand has, so the loop itself runs on codes.
// CHECK-LABEL: @no_matrix_product
// CHECK:      linalg.generic {{.*}} ["reduction", "reduction"]
// CHECK:      arith.muli
// CHECK:      qnn.requantize
func.func @no_matrix_product(%a: tensor<3x!x>, %b: tensor<2x!w>) -> tensor<!y> {
  %x = quant.dcast %a : tensor<3x!x> to tensor<3xf32>
  %w = quant.dcast %b : tensor<2x!w> to tensor<2xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> ()>],
    iterator_types = ["reduction", "reduction"]
  } ins(%x, %w : tensor<3xf32>, tensor<2xf32>) outs(%zero : tensor<f32>) {
  ^bb0(%l: f32, %r: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  %y = quant.qcast %total : tensor<f32> to tensor<!y>
  return %y : tensor<!y>
}

!per_filter = !quant.uniform<i8:f32:0, {0.015625, 0.03125}>

// A whole layer: padding, strides, a scale for each filter, a bias and a ReLU6.
// CHECK-LABEL: @conv_layer
// CHECK:      %[[BIAS:.*]] = arith.constant dense<[128, -16]> : tensor<2xi32>
// CHECK-NEXT: %[[SUMS:.*]] = qnn.conv %a, %b, %[[BIAS]] {layout = "NHWC", strides = array<i64: 2, 2>, padding = array<i64: 0, 1, 0, 1>, filter_layout = "OHWI"}
// CHECK-NEXT: qnn.requantize %[[SUMS]] {min = 0.000000e+00 : f64, max = 6.000000e+00 : f64, rounding = "nearest_even"}
func.func @conv_layer(%a: tensor<1x4x4x3x!x>, %b: tensor<2x3x3x3x!per_filter>) -> tensor<1x2x2x2x!x> {
  %x = quant.dcast %a : tensor<1x4x4x3x!x> to tensor<1x4x4x3xf32>
  %w = quant.dcast %b : tensor<2x3x3x3x!per_filter> to tensor<2x3x3x3xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0, 0, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %i: index, %j: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x4x4x3xf32> to tensor<1x5x5x3xf32>
  %bias = arith.constant dense<[1.0, -0.25]> : tensor<2xf32>
  %empty = tensor.empty() : tensor<1x2x2x2xf32>
  %start = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<1x2x2x2xf32>) dimensions = [0, 1, 2]
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%padded, %w : tensor<1x5x5x3xf32>, tensor<2x3x3x3xf32>) outs(%start : tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x2xf32>
  %sixes = arith.constant dense<6.0> : tensor<1x2x2x2xf32>
  %relu = arith.maximumf %sums, %zeros : tensor<1x2x2x2xf32>
  %relu6 = arith.minimumf %relu, %sixes : tensor<1x2x2x2xf32>
  %y = quant.qcast %relu6 : tensor<1x2x2x2xf32> to tensor<1x2x2x2x!x>
  return %y : tensor<1x2x2x2x!x>
}

// Each layout is kept, so nothing is transposed.
// CHECK-LABEL: @layouts
// CHECK-NEXT: qnn.conv %a, %b {layout = "NCHW", dilations = array<i64: 2, 2>, filter_layout = "OIHW"}
// CHECK-NEXT: qnn.requantize
// CHECK-NEXT: qnn.conv %a, %b {layout = "NHWC", filter_layout = "HWIO"}
// CHECK-NEXT: qnn.requantize
func.func @layouts(%a: tensor<1x3x3x2x!x>, %b: tensor<2x3x2x1x!w>) -> (tensor<1x2x1x2x!y>, tensor<1x2x1x1x!y>) {
  %x = quant.dcast %a : tensor<1x3x3x2x!x> to tensor<1x3x3x2xf32>
  %w = quant.dcast %b : tensor<2x3x2x1x!w> to tensor<2x3x2x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x1x2xf32>
  %first = linalg.conv_2d_nchw_fchw {strides = dense<1> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
    ins(%x, %w : tensor<1x3x3x2xf32>, tensor<2x3x2x1xf32>) outs(%zeros : tensor<1x2x1x2xf32>) -> tensor<1x2x1x2xf32>
  %y = quant.qcast %first : tensor<1x2x1x2xf32> to tensor<1x2x1x2x!y>
  %fewer = arith.constant dense<0.0> : tensor<1x2x1x1xf32>
  %last = linalg.conv_2d_nhwc_hwcf {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x3x3x2xf32>, tensor<2x3x2x1xf32>) outs(%fewer : tensor<1x2x1x1xf32>) -> tensor<1x2x1x1xf32>
  %z = quant.qcast %last : tensor<1x2x1x1xf32> to tensor<1x2x1x1x!y>
  return %y, %z : tensor<1x2x1x2x!y>, tensor<1x2x1x1x!y>
}

// An axis of groups is merged with the channels.
// CHECK-LABEL: @groups
// CHECK: qnn.conv {{.*}} {layout = "NCHW", filter_layout = "OIHW", groups = 2 : i64} : (tensor<1x4x3x3x
// CHECK: qnn.conv {{.*}} {layout = "NCHW", filter_layout = "OIHW", groups = 2 : i64} : (tensor<1x4x3x3x
func.func @groups(%a: tensor<1x2x2x3x3x!x>, %b: tensor<2x2x2x2x2x!w>) -> (tensor<1x2x2x2x2x!y>, tensor<1x2x2x2x2x!y>) {
  %x = quant.dcast %a : tensor<1x2x2x3x3x!x> to tensor<1x2x2x3x3xf32>
  %w = quant.dcast %b : tensor<2x2x2x2x2x!w> to tensor<2x2x2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x2x2xf32>
  %gf = linalg.conv_2d_ngchw_gfchw {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x2x2x3x3xf32>, tensor<2x2x2x2x2xf32>) outs(%zeros : tensor<1x2x2x2x2xf32>) -> tensor<1x2x2x2x2xf32>
  %y = quant.qcast %gf : tensor<1x2x2x2x2xf32> to tensor<1x2x2x2x2x!y>
  %fg = linalg.conv_2d_ngchw_fgchw {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x2x2x3x3xf32>, tensor<2x2x2x2x2xf32>) outs(%zeros : tensor<1x2x2x2x2xf32>) -> tensor<1x2x2x2x2xf32>
  %z = quant.qcast %fg : tensor<1x2x2x2x2xf32> to tensor<1x2x2x2x2x!y>
  return %y, %z : tensor<1x2x2x2x2x!y>, tensor<1x2x2x2x2x!y>
}

// CHECK-LABEL: @groups_channels_last
// CHECK: qnn.conv {{.*}} {layout = "NHWC", filter_layout = "OHWI", groups = 2 : i64} : (tensor<1x3x3x4x
func.func @groups_channels_last(%a: tensor<1x3x3x2x2x!x>, %b: tensor<2x2x2x2x2x!w>) -> tensor<1x2x2x2x2x!y> {
  %x = quant.dcast %a : tensor<1x3x3x2x2x!x> to tensor<1x3x3x2x2xf32>
  %w = quant.dcast %b : tensor<2x2x2x2x2x!w> to tensor<2x2x2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x2x2xf32>
  %sums = linalg.conv_2d_nhwgc_gfhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x3x3x2x2xf32>, tensor<2x2x2x2x2xf32>) outs(%zeros : tensor<1x2x2x2x2xf32>) -> tensor<1x2x2x2x2xf32>
  %y = quant.qcast %sums : tensor<1x2x2x2x2xf32> to tensor<1x2x2x2x2x!y>
  return %y : tensor<1x2x2x2x2x!y>
}

// xDSL lacks this named op. In generic form, MLIR prints its maps and its body.
// CHECK-LABEL: @depthwise
// CHECK: qnn.conv {{.*}} {layout = "NWC", filter_layout = "IWO", groups = 3 : i64}
func.func @depthwise(%a: tensor<1x5x3x!x>, %b: tensor<2x3x!w>) -> tensor<1x4x3x!y> {
  %x = quant.dcast %a : tensor<1x5x3x!x> to tensor<1x5x3xf32>
  %w = quant.dcast %b : tensor<2x3x!w> to tensor<2x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x3xf32>
  %sums = "linalg.depthwise_conv_1d_nwc_wc"(%x, %w, %zeros) <{operandSegmentSizes = array<i32: 2, 1>}> ({
  ^bb0(%l: f32, %r: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  }) {linalg.memoized_indexing_maps = [affine_map<(n, i, c, k) -> (n, i + k, c)>, affine_map<(n, i, c, k) -> (k, c)>, affine_map<(n, i, c, k) -> (n, i, c)>]}
    : (tensor<1x5x3xf32>, tensor<2x3xf32>, tensor<1x4x3xf32>) -> tensor<1x4x3xf32>
  %y = quant.qcast %sums : tensor<1x4x3xf32> to tensor<1x4x3x!y>
  return %y : tensor<1x4x3x!y>
}

// The filter may come first, and a missing batch or channel axis gets the size 1.
// CHECK-LABEL: @volume
// CHECK: qnn.conv {{.*}} {layout = "NCDHW", filter_layout = "OIDHW"} : (tensor<1x1x3x3x3x
func.func @volume(%a: tensor<3x3x3x!x>, %b: tensor<2x2x2x!w>) -> tensor<2x2x2x!y> {
  %x = quant.dcast %a : tensor<3x3x3x!x> to tensor<3x3x3xf32>
  %w = quant.dcast %b : tensor<2x2x2x!w> to tensor<2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2x2xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(d, h, w, i, j, k) -> (i, j, k)>, affine_map<(d, h, w, i, j, k) -> (d + i, h + j, w + k)>, affine_map<(d, h, w, i, j, k) -> (d, h, w)>],
    iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]
  } ins(%w, %x : tensor<2x2x2xf32>, tensor<3x3x3xf32>) outs(%zeros : tensor<2x2x2xf32>) {
  ^bb0(%l: f32, %r: f32, %sum: f32):
    %product = arith.mulf %l, %r : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<2x2x2xf32>
  %y = quant.qcast %sums : tensor<2x2x2xf32> to tensor<2x2x2x!y>
  return %y : tensor<2x2x2x!y>
}

// A transposed convolution spreads its input over zeros.
// CHECK-LABEL: @transposed_conv
// CHECK-NEXT: qnn.conv %a, %b {layout = "NHWC", filter_layout = "OHWI", input_dilations = array<i64: 2, 2>}
func.func @transposed_conv(%a: tensor<1x2x2x1x!x>, %b: tensor<1x2x2x1x!w>) -> tensor<1x2x2x1x!y> {
  %x = quant.dcast %a : tensor<1x2x2x1x!x> to tensor<1x2x2x1xf32>
  %w = quant.dcast %b : tensor<1x2x2x1x!w> to tensor<1x2x2x1xf32>
  %gaps = arith.constant dense<0.0> : tensor<1x3x3x1xf32>
  %spread = tensor.insert_slice %x into %gaps[0, 0, 0, 0] [1, 2, 2, 1] [1, 2, 2, 1] : tensor<1x2x2x1xf32> into tensor<1x3x3x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x1xf32>
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%spread, %w : tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>) outs(%zeros : tensor<1x2x2x1xf32>) -> tensor<1x2x2x1xf32>
  %y = quant.qcast %sums : tensor<1x2x2x1xf32> to tensor<1x2x2x1x!y>
  return %y : tensor<1x2x2x1x!y>
}

// CHECK-LABEL: @crop_as_negative_padding
// CHECK-NEXT: qnn.conv %a, %b {layout = "NHWC", padding = array<i64: 0, -1, 0, 0>, filter_layout = "OHWI"}
func.func @crop_as_negative_padding(%a: tensor<1x4x3x1x!x>, %b: tensor<1x2x2x1x!w>) -> tensor<1x2x2x1x!y> {
  %x = quant.dcast %a : tensor<1x4x3x1x!x> to tensor<1x4x3x1xf32>
  %w = quant.dcast %b : tensor<1x2x2x1x!w> to tensor<1x2x2x1xf32>
  %cropped = tensor.extract_slice %x[0, 0, 0, 0] [1, 3, 3, 1] [1, 1, 1, 1] : tensor<1x4x3x1xf32> to tensor<1x3x3x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x1xf32>
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%cropped, %w : tensor<1x3x3x1xf32>, tensor<1x2x2x1xf32>) outs(%zeros : tensor<1x2x2x1xf32>) -> tensor<1x2x2x1xf32>
  %y = quant.qcast %sums : tensor<1x2x2x1xf32> to tensor<1x2x2x1x!y>
  return %y : tensor<1x2x2x1x!y>
}

// An image of dynamic size is cropped to the windows that the loop reads.
// CHECK-LABEL: @dynamic_image
// CHECK: tensor.extract_slice
// CHECK: qnn.conv {{.*}} : (tensor<1x?x?x1x
func.func @dynamic_image(%a: tensor<1x?x2x1x!x>, %b: tensor<1x2x2x1x!w>) -> tensor<1x2x1x1x!y> {
  %x = quant.dcast %a : tensor<1x?x2x1x!x> to tensor<1x?x2x1xf32>
  %w = quant.dcast %b : tensor<1x2x2x1x!w> to tensor<1x2x2x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x1x1xf32>
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x?x2x1xf32>, tensor<1x2x2x1xf32>) outs(%zeros : tensor<1x2x1x1xf32>) -> tensor<1x2x1x1xf32>
  %y = quant.qcast %sums : tensor<1x2x1x1xf32> to tensor<1x2x1x1x!y>
  return %y : tensor<1x2x1x1x!y>
}

// A quantizer and a float residual share one product, whose bias the residual takes off again.
// CHECK-LABEL: @shared_sums
// CHECK: qnn.matmul %a, %b, %{{.*}} :
// CHECK-NOT: qnn.matmul
// CHECK: arith.subi
// CHECK-NOT: qnn.matmul
// CHECK: qnn.requantize
func.func @shared_sums(%a: tensor<1x2x!x>, %b: tensor<2x2x!w>) -> (tensor<1x2xf32>, tensor<1x2x!y>) {
  %x = quant.dcast %a : tensor<1x2x!x> to tensor<1x2xf32>
  %w = quant.dcast %b : tensor<2x2x!w> to tensor<2x2xf32>
  %bias = arith.constant dense<[[1.0, -2.0]]> : tensor<1x2xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>) outs(%bias : tensor<1x2xf32>) -> tensor<1x2xf32>
  %y = quant.qcast %sums : tensor<1x2xf32> to tensor<1x2x!y>
  return %sums, %y : tensor<1x2xf32>, tensor<1x2x!y>
}

// With 4-bit weights, a bias that lies between two of the sums' steps is not rounded to one.
// CHECK-LABEL: @bias_between_coarse_steps
// CHECK: qnn.matmul %a, %b :
// CHECK: qnn.weighted_sum {{.*}}offset
!nibble = !quant.uniform<i4:f32, 0.25>
func.func @bias_between_coarse_steps(%a: tensor<1x2x!x>, %b: tensor<2x2x!nibble>) -> tensor<1x2x!y> {
  %x = quant.dcast %a : tensor<1x2x!x> to tensor<1x2xf32>
  %w = quant.dcast %b : tensor<2x2x!nibble> to tensor<2x2xf32>
  %bias = arith.constant dense<[[1.01, -2.0]]> : tensor<1x2xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>) outs(%bias : tensor<1x2xf32>) -> tensor<1x2xf32>
  %y = quant.qcast %sums : tensor<1x2xf32> to tensor<1x2x!y>
  return %y : tensor<1x2x!y>
}
