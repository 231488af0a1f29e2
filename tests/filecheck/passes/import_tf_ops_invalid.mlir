// RUN: %verify --import-tf-ops

!any = tensor<*xf32>
!v = tensor<2xf32>
!image = tensor<1x?x?x1xf32>

// Valid ops that cannot be imported stay, with a warning.
func.func @left(%x: !v, %any: !any, %n: tensor<1xi32>, %image: !image, %w: tensor<2x2x1x1xf32>) {
  // expected-warning @below {{its attribute 'max_value' is unknown}}
  %0 = "tf.Relu"(%x) {max_value = 6.0} : (!v) -> !v
  // expected-warning @below {{the rank of its operand 0 is unknown}}
  %1 = "tf.Relu"(%any) : (!any) -> !any
  // expected-warning @below {{it is imported only for floats}}
  %2 = "tf.Abs"(%n) : (tensor<1xi32>) -> tensor<1xi32>
  // expected-warning @below {{its axes must be constant}}
  %3 = "tf.Sum"(%x, %n) : (!v, tensor<1xi32>) -> !any
  // expected-warning @below {{its shape is neither constant nor taken from other shapes}}
  %4 = "tf.Reshape"(%x, %n) : (!v, tensor<1xi32>) -> !any
  // expected-warning @below {{its begin is neither constant nor taken from other shapes}}
  %5 = "tf.StridedSlice"(%x, %n, %n, %n) : (!v, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> !any
  // expected-warning @below {{it cuts off bits of floats without rounding}}
  %6 = "tf.Cast"(%x) {Truncate = true} : (!v) -> tensor<2xbf16>
  // expected-warning @below {{its padding depends on a dynamic size; fix the inputs' sizes with --shape}}
  %7 = "tf.Conv2D"(%image, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : (!image, tensor<2x2x1x1xf32>) -> !any
  // expected-warning @below {{its 'strides' is not 1 along the batch and the channels}}
  %8 = "tf.MaxPool"(%image) {ksize = [1, 1, 1, 1], strides = [2, 1, 1, 1], padding = "VALID"} : (!image) -> !any
  // expected-warning @below {{its data_format is NCHW_VECT_C}}
  %9 = "tf.BiasAdd"(%image, %x) {data_format = "NCHW_VECT_C"} : (!image, !v) -> !any
  return
}

// -----

func.func @padded_channels(%x: tensor<1x2x2x1xf32>) {
  // expected-error @below {{is negative, or not only spatial}}
  %0 = "tf.MaxPool"(%x) {ksize = [1, 1, 1, 1], strides = [1, 1, 1, 1], padding = "EXPLICIT",
      explicit_paddings = [0, 0, 0, 0, 0, 0, 1, 1]} : (tensor<1x2x2x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @two_paddings(%x: tensor<1x2x2x1xf32>) {
  // expected-error @below {{it has 'explicit_paddings', but its 'padding' is 'VALID'}}
  %0 = "tf.MaxPool"(%x) {ksize = [1, 1, 1, 1], strides = [1, 1, 1, 1], padding = "VALID",
      explicit_paddings = [0, 0, 1, 1, 1, 1, 0, 0]} : (tensor<1x2x2x1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @mixed_types(%a: tensor<2xf32>, %b: tensor<2xf16>) {
  // expected-error @below {{its operands mix f32 and f16}}
  %0 = "tf.AddV2"(%a, %b) : (tensor<2xf32>, tensor<2xf16>) -> tensor<2xf32>
  return
}

// -----

func.func @no_such_axis(%x: tensor<1xf32>) {
  // expected-error @below {{axis 1 is outside a tensor of rank 1}}
  %0 = "tf.Squeeze"(%x) {squeeze_dims = [1]} : (tensor<1xf32>) -> tensor<*xf32>
  return
}
