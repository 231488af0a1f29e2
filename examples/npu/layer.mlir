// A convolution with a bias and a ReLU, between casts.
!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32:3, {0.25, 0.125}>
!y = !quant.uniform<i8:f32, 0.75:10>

func.func @main(%q: tensor<1x3x3x1x!x>) -> tensor<1x2x2x2x!y> {
  %x = quant.dcast %q : tensor<1x3x3x1x!x> to tensor<1x3x3x1xf32>
  %codes = arith.constant dense<[[[[1, -1]], [[2, 0]]], [[[3, 5]], [[4, -9]]]]> : tensor<2x2x1x2xi8>
  %typed = quant.scast %codes : tensor<2x2x1x2xi8> to tensor<2x2x1x2x!w>
  %w = quant.dcast %typed : tensor<2x2x1x2x!w> to tensor<2x2x1x2xf32>
  %bias = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %empty = tensor.empty() : tensor<1x2x2x2xf32>
  %start = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<1x2x2x2xf32>) dimensions = [0, 1, 2]
  %sums = linalg.conv_2d_nhwc_hwcf {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x3x3x1xf32>, tensor<2x2x1x2xf32>) outs(%start : tensor<1x2x2x2xf32>) -> tensor<1x2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x2x2xf32>
  %relu = arith.maximumf %sums, %zeros : tensor<1x2x2x2xf32>
  %y = quant.qcast %relu : tensor<1x2x2x2xf32> to tensor<1x2x2x2x!y>
  return %y : tensor<1x2x2x2x!y>
}
