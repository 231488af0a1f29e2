// RUN: quant-opt %s -p 'record-quant-stats{inputs="%S/../../../examples/qat_conv.npz" function=cnn}' | filecheck %s --check-prefix=CNN
// RUN: quant-opt %s -p 'record-quant-stats{inputs="%S/../../../examples/qat_conv.npz" function=softmax}' | filecheck %s --check-prefix=SOFTMAX
// RUN: quant-opt %s -p 'record-quant-stats{inputs="%S/../../../examples/qat_conv.npz" function=detector}' | filecheck %s --check-prefix=DETECTOR
// RUN: python -c "import numpy as np; x = np.load('%S/../../../examples/qat_conv.npz')['inputs']; x[3, 0, 0, 0, 0] = -9999; np.save('%t.npy', x)"
// RUN: quant-opt %s -p 'record-quant-stats{inputs="%t.npy" function=cnn}' 2>&1 | filecheck %s --check-prefixes=MARKED,CNN

// The samples are 16 images of normal noise, between -3.4 and 3.1.
!image = tensor<1x8x8x3xf32>
!padded = tensor<1x9x9x3xf32>
!pooled = tensor<1x4x4x3xf32>
#each = affine_map<(n, h, w, c) -> (n, h, w, c)>
#pixel = affine_map<(n, h, w, c) -> (n, h, w)>

// A stray value neither sets the input's range, nor passes without a word.
// MARKED: warning: sample 3 will not set the ranges: input 0 has -9999 there

// CNN-LABEL: @cnn
// CNN: %[[X:.*]] = quant.stats %x {layerStats = dense<[-3.{{[0-9]+}}, 3.{{[0-9]+}}]>
// The weights carry the mean of what they multiply.
// CNN: %[[W:.*]] = quant.stats %{{.*}} {input_means = {{.*}}, layerStats = dense<[-1.0{{.*}}, 2.0{{.*}}]>
// CNN: linalg.conv_2d_nhwc_hwcf {{.*}}ins(%[[X]], %[[W]]
// The ReLU moves before the pool, and the layer's one quantizer comes after it.
// CNN-NOT: quant.stats
// CNN: arith.maximumf
// CNN: quant.stats %{{.*}} {layerStats = dense<[{{-?}}0.0
// Padding that never wins the pool becomes -inf, which needs no range.
// CNN: %[[LOWEST:.*]] = arith.constant 0xff800000 : f32
// CNN: tensor.yield %[[LOWEST]]
// CNN-NOT: quant.stats
// CNN: linalg.pooling_nhwc_max
// CNN-NOT: quant.stats
// CNN: return
func.func @cnn(%x: !image) -> !pooled {
  %filter = arith.constant dense<[[[[1.0, -1.0, 0.0], [0.5, 2.0, 0.0], [0.0, 0.0, 1.0]]]]>
    : tensor<1x1x3x3xf32>
  %bias = arith.constant dense<[0.25, -0.5, 0.0]> : tensor<3xf32>
  %empty = tensor.empty() : !image
  %start = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%empty : !image) dimensions = [0, 1, 2]
  %conv = linalg.conv_2d_nhwc_hwcf ins(%x, %filter : !image, tensor<1x1x3x3xf32>)
    outs(%start : !image) -> !image
  %lowest = arith.constant dense<0xFF800000> : !image
  %point = tensor.empty() : tensor<1x1xf32>
  %first = linalg.pooling_nhwc_max ins(%conv, %point : !image, tensor<1x1xf32>)
    outs(%lowest : !image) -> !image
  %zeros = arith.constant dense<0.0> : !image
  %relu = arith.maximumf %first, %zeros : !image
  %far = arith.constant -1.0e4 : f32
  %padded = tensor.pad %relu low[0, 0, 0, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %far : f32
  } : !image to !padded
  %none = arith.constant dense<0xFF800000> : !pooled
  %window = tensor.empty() : tensor<3x3xf32>
  %second = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
    ins(%padded, %window : !padded, tensor<3x3xf32>) outs(%none : !pooled) -> !pooled
  return %second : !pooled
}

// A softmax gets a quantizer at each end, and its mask, which would swamp a grid, gets none.
// SOFTMAX-LABEL: @softmax
// SOFTMAX: quant.stats %x
// SOFTMAX-NOT: quant.stats
// SOFTMAX: arith.divf
// SOFTMAX: %[[Y:.*]] = quant.stats
// SOFTMAX: return %[[Y]]
func.func @softmax(%x: !image) -> !image {
  %mask = arith.constant dense<[0.0, 0.0, -1.0e9]> : tensor<3xf32>
  %empty = tensor.empty() : !image
  %masks = linalg.broadcast ins(%mask : tensor<3xf32>) outs(%empty : !image) dimensions = [0, 1, 2]
  %masked = arith.addf %x, %masks : !image
  %powers = math.exp %masked : !image
  %zeros = arith.constant dense<0.0> : tensor<1x8x8xf32>
  %sums = linalg.generic {indexing_maps = [#each, #pixel],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%powers : !image) outs(%zeros : tensor<1x8x8xf32>) {
  ^bb0(%power: f32, %sum: f32):
    %more = arith.addf %power, %sum : f32
    linalg.yield %more : f32
  } -> tensor<1x8x8xf32>
  %shares = linalg.generic {indexing_maps = [#each, #pixel, #each],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%powers, %sums : !image, tensor<1x8x8xf32>) outs(%empty : !image) {
  ^bb0(%power: f32, %sum: f32, %_: f32):
    %share = arith.divf %power, %sum : f32
    linalg.yield %share : f32
  } -> !image
  return %shares : !image
}

// Boxes in pixels would swamp the scores, so they are joined as floats.
// DETECTOR-LABEL: @detector
// DETECTOR-NOT: bits = 0
// DETECTOR: tensor.concat
// DETECTOR-NEXT: quant.stats {{.*}}bits = 0
func.func @detector(%x: !image) -> tensor<2x8x8x3xf32> {
  %pixels = arith.constant dense<640.0> : !image
  %boxes = arith.mulf %x, %pixels : !image
  %scores = math.tanh %x : !image
  %y = tensor.concat dim(0) %boxes, %scores : (!image, !image) -> tensor<2x8x8x3xf32>
  return %y : tensor<2x8x8x3xf32>
}
