// RUN: quant-opt %s --import-tf-ops --split-input-file --verify-diagnostics | tee %t | filecheck %s
// RUN: not grep -F '"tf.' %t

// Layers. TensorFlow declares most results without a shape, and the pass works them out.

!any = tensor<*xf32>
!image = tensor<1x4x4x2xf32>
!channels = tensor<2xf32>

// CHECK-LABEL: @convolution{{.*}} -> tensor<1x2x2x3xf32>
// CHECK: tensor.pad %x low[0, 0, 0, 0] high[0, 1, 1, 0]
// CHECK: linalg.generic {{.*}}((d1 * 2) + d4), ((d2 * 2) + d5)
// CHECK: linalg.generic {{.*}}%bias
func.func @convolution(%x: !image, %w: tensor<3x3x2x3xf32>, %bias: tensor<3xf32>) -> !any {
  %0 = "tf.Conv2D"(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : (!image, tensor<3x3x2x3xf32>) -> !any
  %1 = "tf.BiasAdd"(%0, %bias) : (!any, tensor<3xf32>) -> !any
  return %1 : !any
}

// CHECK-LABEL: @depthwise{{.*}} -> tensor<1x6x4x2xf32>
// CHECK: tensor.pad %x low[0, 0, 1, 0] high[0, 0, 1, 0]
func.func @depthwise(%x: tensor<1x2x4x4xf32>, %w: tensor<2x2x2x3xf32>) -> !any {
  %0 = "tf.DepthwiseConv2dNative"(%x, %w) {data_format = "NCHW", strides = [1, 1, 1, 1], dilations = [1, 1, 2, 2],
      padding = "EXPLICIT", explicit_paddings = [0, 0, 0, 0, 1, 1, 0, 0]} : (tensor<1x2x4x4xf32>, tensor<2x2x2x3xf32>) -> !any
  return %0 : !any
}

// CHECK-LABEL: @matrix_products{{.*}} -> (tensor<2x2xf32>, tensor<5x3x3xf32>, tensor<5x2x2xf32>, tensor<5x2x2xf32>)
func.func @matrix_products(%a: tensor<2x3xf32>, %b: tensor<5x2x3xf32>) -> (!any, !any, !any, !any) {
  %0 = "tf.MatMul"(%a, %a) {transpose_b = true} : (tensor<2x3xf32>, tensor<2x3xf32>) -> !any
  %1 = "tf.BatchMatMul"(%b, %b) {adj_x = true} : (tensor<5x2x3xf32>, tensor<5x2x3xf32>) -> !any
  %2 = "tf.BatchMatMulV2"(%a, %b) {adj_y = true} : (tensor<2x3xf32>, tensor<5x2x3xf32>) -> !any
  %3 = "tf.BatchMatMulV3"(%2, %0) : (!any, !any) -> !any
  return %0, %1, %2, %3 : !any, !any, !any, !any
}

// CHECK-LABEL: @pooling{{.*}} -> tensor<1x1x1x2xf32>
// CHECK: arith.maximumf
// CHECK: arith.addf
// CHECK: arith.divf
func.func @pooling(%x: !image) -> !any {
  %0 = "tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "VALID"} : (!image) -> !any
  %1 = "tf.AvgPool"(%0) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"} : (!any) -> !any
  return %1 : !any
}

// CHECK-LABEL: @batch_norm{{.*}} -> tensor<1x4x4x2xf32>
// CHECK-COUNT-3: math.sqrt
func.func @batch_norm(%x: !image, %c: !channels) -> !any {
  %0:5 = "tf.FusedBatchNorm"(%x, %c, %c, %c, %c) {is_training = false} : (!image, !channels, !channels, !channels, !channels) -> (!any, !any, !any, !any, !any)
  %1:5 = "tf.FusedBatchNormV2"(%0#0, %c, %c, %c, %c) {is_training = false} : (!any, !channels, !channels, !channels, !channels) -> (!any, !any, !any, !any, !any)
  %2:6 = "tf.FusedBatchNormV3"(%1#0, %c, %c, %c, %c) {is_training = false, epsilon = 0.001 : f32} : (!any, !channels, !channels, !channels, !channels) -> (!any, !any, !any, !any, !any, !any)
  return %2#0 : !any
}

// A dilated convolution is written between these two.
// CHECK-LABEL: @space_and_batch{{.*}} -> (tensor<4x3x3x2xf32>, tensor<1x4x4x2xf32>)
func.func @space_and_batch(%x: !image) -> (!any, !any) {
  %blocks = "tf.Const"() {value = dense<2> : tensor<2xi32>} : () -> tensor<2xi32>
  %ends = "tf.Const"() {value = dense<1> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %0 = "tf.SpaceToBatchND"(%x, %blocks, %ends) : (!image, tensor<2xi32>, tensor<2x2xi32>) -> !any
  %1 = "tf.BatchToSpaceND"(%0, %blocks, %ends) : (!any, tensor<2xi32>, tensor<2x2xi32>) -> !any
  return %0, %1 : !any, !any
}

// -----

// Elementwise ops and reductions.

!any = tensor<*xf32>
!m = tensor<2x3xf32>
!row = tensor<3xf32>

// CHECK-LABEL: @arithmetic{{.*}} -> tensor<2x3xf32>
// CHECK-COUNT-4: arith.addf
// CHECK: arith.subf
// CHECK: arith.mulf
// CHECK-COUNT-2: arith.divf
// CHECK: arith.maximumf
// CHECK: arith.minimumf
// CHECK: %[[DIFFERENCE:.*]] = arith.subf
// CHECK-NEXT: arith.mulf %[[DIFFERENCE]], %[[DIFFERENCE]]
func.func @arithmetic(%x: !m, %row: !row) -> !any {
  %0 = "tf.Add"(%x, %row) : (!m, !row) -> !any
  %1 = "tf.AddV2"(%0, %row) : (!any, !row) -> !any
  %2 = "tf.AddN"(%0, %1, %x) : (!any, !any, !m) -> !any
  %3 = "tf.Sub"(%2, %row) : (!any, !row) -> !any
  %4 = "tf.Mul"(%3, %row) : (!any, !row) -> !any
  %5 = "tf.Div"(%4, %row) : (!any, !row) -> !any
  %6 = "tf.RealDiv"(%5, %row) : (!any, !row) -> !any
  %7 = "tf.Maximum"(%6, %row) : (!any, !row) -> !any
  %8 = "tf.Minimum"(%7, %row) : (!any, !row) -> !any
  %9 = "tf.SquaredDifference"(%8, %row) : (!any, !row) -> !any
  return %9 : !any
}

// CHECK-LABEL: @functions
// CHECK: arith.negf
// CHECK: math.absf
// CHECK: arith.mulf
// CHECK: math.sqrt
// CHECK: math.rsqrt
// CHECK: math.exp
// CHECK: math.erf
func.func @functions(%x: !m) -> !any {
  %0 = "tf.Neg"(%x) : (!m) -> !any
  %1 = "tf.Abs"(%0) : (!any) -> !any
  %2 = "tf.Square"(%1) : (!any) -> !any
  %3 = "tf.Sqrt"(%2) : (!any) -> !any
  %4 = "tf.Rsqrt"(%3) : (!any) -> !any
  %5 = "tf.Exp"(%4) : (!any) -> !any
  %6 = "tf.Erf"(%5) : (!any) -> !any
  %7 = "tf.StopGradient"(%6) : (!any) -> !any
  return %7 : !any
}

// CHECK-LABEL: @activations
// CHECK-COUNT-2: arith.maximumf
// CHECK: arith.minimumf
// CHECK: arith.select
// CHECK: math.exp
// CHECK: math.tanh
func.func @activations(%x: !m) -> !any {
  %0 = "tf.Relu"(%x) : (!m) -> !any
  %1 = "tf.Relu6"(%0) : (!any) -> !any
  %2 = "tf.LeakyRelu"(%1) {alpha = 0.5 : f32} : (!any) -> !any
  %3 = "tf.Sigmoid"(%2) : (!any) -> !any
  %4 = "tf.Tanh"(%3) : (!any) -> !any
  return %4 : !any
}

// CHECK-LABEL: @reductions{{.*}} -> (tensor<2xf32>, tensor<2x1xf32>, tensor<2xf32>, tensor<2xf32>)
// CHECK: arith.divf
// CHECK: arith.addf
// CHECK: arith.maximumf
// CHECK: arith.minimumf
func.func @reductions(%x: !m) -> (!any, !any, !any, !any) {
  %last = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Mean"(%x, %last) : (!m, tensor<i32>) -> !any
  %1 = "tf.Sum"(%x, %last) {keep_dims = true} : (!m, tensor<i32>) -> !any
  %2 = "tf.Max"(%x, %last) : (!m, tensor<i32>) -> !any
  %3 = "tf.Min"(%x, %last) : (!m, tensor<i32>) -> !any
  return %0, %1, %2, %3 : !any, !any, !any, !any
}

// CHECK-LABEL: @softmax
// CHECK: math.exp
// CHECK: arith.divf
// CHECK: math.log1p
func.func @softmax(%x: !m) -> !any {
  %0 = "tf.Softmax"(%x) : (!m) -> !any
  %1 = "tf.LogSoftmax"(%0) : (!any) -> !any
  return %1 : !any
}

// -----

// Data movement and shapes.

!any = tensor<*xf32>
!m = tensor<2x3xf32>
!n = tensor<i32>
!n1 = tensor<1xi32>
!n2 = tensor<2xi32>

// CHECK-LABEL: @padding_and_joining{{.*}} -> (tensor<4x10xf32>, tensor<2x3x2xf32>)
// CHECK: tensor.pad %x low[1, 1] high[1, 1]
// CHECK: tensor.extract %filler
// CHECK: tensor.concat dim(1)
// CHECK: tensor.concat dim(2)
func.func @padding_and_joining(%x: !m, %filler: tensor<f32>) -> (!any, !any) {
  %pads = "tf.Const"() {value = dense<1> : tensor<2x2xi32>} : () -> tensor<2x2xi32>
  %one = "tf.Const"() {value = dense<1> : !n} : () -> !n
  %0 = "tf.Pad"(%x, %pads) : (!m, tensor<2x2xi32>) -> !any
  %1 = "tf.PadV2"(%x, %pads, %filler) : (!m, tensor<2x2xi32>, tensor<f32>) -> !any
  %2 = "tf.ConcatV2"(%0, %1, %one) : (!any, !any, !n) -> !any
  %3 = "tf.Pack"(%x, %x) {axis = -1} : (!m, !m) -> !any
  return %2, %3 : !any, !any
}

// CHECK-LABEL: @axes_of_size_one{{.*}} -> (tensor<2x1x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>)
func.func @axes_of_size_one(%x: !m) -> (!any, !any, !any) {
  %one = "tf.Const"() {value = dense<1> : !n} : () -> !n
  %0 = "tf.ExpandDims"(%x, %one) : (!m, !n) -> !any
  %1 = "tf.Squeeze"(%0) : (!any) -> !any
  %2 = "tf.Squeeze"(%0) {squeeze_dims = [1]} : (!any) -> !any
  return %0, %1, %2 : !any, !any, !any
}

// Ops on constants are folded, so weights stay constants.
// CHECK-LABEL: @constant_weights
// CHECK-NEXT: arith.constant dense<{{\[\[}}1.000000e+00], [2.000000e+00]]> : tensor<2x1xf32>
// CHECK-NEXT: return
func.func @constant_weights() -> !any {
  %w = "tfl.pseudo_const"() {value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
  %one = "tf.Const"() {value = dense<1> : !n} : () -> !n
  %down = "tf.Const"() {value = dense<-1> : !n} : () -> !n
  %zero = "tf.AddV2"(%one, %down) : (!n, !n) -> !n
  %end = "tf.Sub"(%zero, %one) : (!n, !n) -> !n
  %order = "tf.Range"(%one, %end, %down) : (!n, !n, !n) -> !n2
  %0 = "tf.Transpose"(%w, %order) : (tensor<1x2xf32>, !n2) -> !any
  return %0 : !any
}

// Each size is followed back to its tensor, whether it is packed or sliced and joined.
// CHECK-LABEL: @flatten_a_dynamic_batch{{.*}} -> (tensor<?x6xf32>, tensor<?x6xf32>)
// CHECK-COUNT-2: tensor.collapse_shape %x {{.*}} into tensor<?x6xf32>
func.func @flatten_a_dynamic_batch(%x: tensor<?x2x3xf32>) -> (!any, !any) {
  %zero = "tf.Const"() {value = dense<0> : !n1} : () -> !n1
  %one = "tf.Const"() {value = dense<1> : !n1} : () -> !n1
  %rest = "tf.Const"() {value = dense<-1> : !n} : () -> !n
  %six = "tf.Const"() {value = dense<6> : !n1} : () -> !n1
  %axis = "tf.Const"() {value = dense<0> : !n} : () -> !n
  %shape = "tf.Shape"(%x) : (tensor<?x2x3xf32>) -> tensor<3xi32>
  %batch = "tf.StridedSlice"(%shape, %zero, %one, %one) {shrink_axis_mask = 1} : (tensor<3xi32>, !n1, !n1, !n1) -> !n
  %packed = "tf.Pack"(%batch, %rest) : (!n, !n) -> !n2
  %0 = "tf.Reshape"(%x, %packed) : (tensor<?x2x3xf32>, !n2) -> !any
  %front = "tf.StridedSlice"(%shape, %one, %one, %one) {begin_mask = 1} : (tensor<3xi32>, !n1, !n1, !n1) -> !n1
  %joined = "tf.ConcatV2"(%front, %six, %axis) : (!n1, !n1, !n) -> !n2
  %1 = "tf.Reshape"(%x, %joined) : (tensor<?x2x3xf32>, !n2) -> !any
  return %0, %1 : !any, !any
}

// -----

// Fake-quant ops that have no quantized type are written out in floats.

!v = tensor<2xf32>
!s = tensor<f32>

// CHECK-LABEL: @range_at_run_time
// CHECK: linalg.generic {{.*}} ins(%x, %min, %max :
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %mins, %maxes :
// CHECK-NOT: quant.
func.func @range_at_run_time(%x: !v, %min: !s, %max: !s, %mins: !v, %maxes: !v) -> !v {
  %0 = "tf.FakeQuantWithMinMaxVars"(%x, %min, %max) : (!v, !s, !s) -> !v
  %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%0, %mins, %maxes) : (!v, !v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: @range_from_the_data
// CHECK: arith.minimumf
// CHECK: arith.maximumf
// CHECK: tensor.extract %bits
// CHECK: math.roundeven
func.func @range_from_the_data(%x: !v, %unused: !s, %bits: tensor<i32>) -> !v {
  %0 = "tf.QuantizeAndDequantizeV3"(%x, %unused, %unused, %bits) {range_given = false} : (!v, !s, !s, tensor<i32>) -> !v
  return %0 : !v
}

// The range of constant weights is known.
// CHECK-LABEL: @range_from_constant_data
// CHECK: quant.qcast {{.*}}<i8:f32, 1.000000e+00>
func.func @range_from_constant_data(%unused: !s) -> !v {
  %w = "tf.Const"() {value = dense<[-3.0, 127.0]> : !v} : () -> !v
  %0 = "tf.QuantizeAndDequantizeV2"(%w, %unused, %unused) : (!v, !s, !s) -> !v
  return %0 : !v
}

// -----

// Variables and calls.

!v = tensor<2xf32>
!variable = tensor<!tf_type.resource<tensor<2xf32>>>

// CHECK-LABEL: @variable_that_is_only_read(%w: tensor<2xf32>)
// CHECK-NEXT: func.call @layer(%w)
// CHECK-NEXT: func.call @layer
// CHECK-NEXT: return
func.func @variable_that_is_only_read(%w: !variable) -> tensor<*xf32> {
  %0 = "tf.ReadVariableOp"(%w) : (!variable) -> !v
  %1 = "tf.PartitionedCall"(%0) {f = @layer} : (!v) -> !v
  %2 = "tf.StatefulPartitionedCall"(%1) {f = @layer} : (!v) -> tensor<*xf32>
  "tf.NoOp"() : () -> ()
  return %2 : tensor<*xf32>
}

func.func private @layer(%x: !v) -> !v {
  return %x : !v
}

// -----

// Segmentation and text.

!any = tensor<*xf32>
!image = tensor<1x2x2x1xf32>
!pair = tensor<2xi32>

// The filter is flipped, and the input gets gaps.
// CHECK-LABEL: @transposed_convolution{{.*}} -> tensor<1x4x4x1xf32>
// CHECK: arith.constant dense<{{.*}}4.0{{.*}}3.0{{.*}}2.0{{.*}}1.0
// CHECK: tensor.insert_slice %x {{.*}} [1, 2, 2, 1] [1, 2, 2, 1]
// CHECK: tensor.pad {{.*}} low[0, 1, 1, 0] high[0, 1, 1, 0]
func.func @transposed_convolution(%x: !image) -> !any {
  %shape = arith.constant dense<[1, 4, 4, 1]> : tensor<4xi32>
  %w = arith.constant dense<[[[[1.0]], [[2.0]]], [[[3.0]], [[4.0]]]]> : tensor<2x2x1x1xf32>
  %0 = "tf.Conv2DBackpropInput"(%shape, %w, %x) {strides = [1, 2, 2, 1], padding = "SAME"} : (tensor<4xi32>, tensor<2x2x1x1xf32>, !image) -> !any
  return %0 : !any
}

// CHECK-LABEL: @resizing{{.*}} -> (tensor<1x3x4x1xf32>, tensor<1x3x4x1xf32>)
// CHECK: arith.constant dense<[0, 1, 1]>
// CHECK-COUNT-3: arith.subf
func.func @resizing(%x: !image) -> (!any, !any) {
  %size = arith.constant dense<[3, 4]> : !pair
  %0 = "tf.ResizeNearestNeighbor"(%x, %size) {half_pixel_centers = true} : (!image, !pair) -> !any
  %1 = "tf.ResizeBilinear"(%x, %size) {align_corners = true} : (!image, !pair) -> !any
  return %0, %1 : !any, !any
}

// CHECK-LABEL: @slicing{{.*}} -> (tensor<?xf32>, tensor<?x2xf32>, tensor<?x2xf32>)
// CHECK: tensor.extract_slice %x[0, 3] [%{{.*}}, 1] [1, 1]
// CHECK: tensor.extract_slice %x[0, 0] [%{{.*}}, 2] [1, 1]
// CHECK: tensor.extract_slice %x[0, 2] [%{{.*}}, 2] [1, 1]
func.func @slicing(%x: tensor<?x4xf32>) -> (!any, !any, !any) {
  %last = arith.constant dense<[0, -1]> : !pair
  %ones = arith.constant dense<1> : !pair
  %axis = arith.constant dense<1> : tensor<i32>
  %0 = "tf.StridedSlice"(%x, %last, %last, %ones) {end_mask = 1, shrink_axis_mask = 2} : (tensor<?x4xf32>, !pair, !pair, !pair) -> !any
  %1:2 = "tf.Split"(%axis, %x) : (tensor<i32>, tensor<?x4xf32>) -> (!any, !any)
  return %0, %1#0, %1#1 : !any, !any, !any
}

// CHECK-LABEL: @embedding{{.*}} -> tensor<5x8xf32>
// CHECK: arith.extui {{.*}} : i8 to i32
// CHECK: cf.assert {{.*}}an index of a GatherV2 is outside its axis
// CHECK: tensor.extract %table
func.func @embedding(%table: tensor<200x8xf32>, %bytes: tensor<5xui8>) -> !any {
  %axis = arith.constant dense<0> : tensor<i32>
  %0 = "tf.Cast"(%bytes) : (tensor<5xui8>) -> tensor<*xi32>
  %1 = "tf.GatherV2"(%table, %0, %axis) : (tensor<200x8xf32>, tensor<*xi32>, tensor<i32>) -> !any
  return %1 : !any
}
