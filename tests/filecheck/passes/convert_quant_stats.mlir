// RUN: quant-opt %s --convert-quant-stats | filecheck %s --check-prefixes=CHECK,OWN
// RUN: quant-opt %s --convert-quant-stats=runtime=litert | filecheck %s --check-prefixes=CHECK,LITERT
// RUN: quant-opt %s --convert-quant-stats="weight_bits=4 block_size=2" | filecheck %s --check-prefix=BLOCKS

// LITERT: numerics.runtime = "litert"

!rows = tensor<3x2xf32>
#each = affine_map<(n, c) -> (n, c)>

// Each channel's largest weight is 127 steps, and the bias counts in input steps times those.
// CHECK-LABEL: @layer
// CHECK: quant.qcast %x {{.*}}!quant.uniform<i8:f32, {{5.0+e-01|0.5}}:-28>
// CHECK: arith.constant dense<{{\[}}[127, 127], [-64, 10], [1, -127], [0, 3]]> : tensor<4x2xi8>
// CHECK: quant.scast {{.*}}!quant.uniform<i8<-127:127>:f32:1, {1.0{{[0e+]*}},{{ ?}}2.0{{[0e+]*}}}>
// CHECK: arith.constant dense<[6, -4]> : tensor<2xi32>
// CHECK: quant.qcast %biased {{.*}}!quant.uniform<i16:f32
// BLOCKS-LABEL: @layer
// BLOCKS: quant.scast {{.*}}!quant.uniform<i4:f32:{0:2,{{ ?}}1:1}
func.func @layer(%x: tensor<3x4xf32>) -> !rows {
  %input = quant.stats %x {layerStats = dense<[-50.0, 77.5]> : tensor<2xf32>} : tensor<3x4xf32>
  %weights = arith.constant dense<[[127.0, 254.0], [-64.0, 20.0], [1.0, -254.0], [0.0, 6.0]]>
    : tensor<4x2xf32>
  %bias = arith.constant dense<[3.0, -4.0]> : tensor<2xf32>
  %zeros = arith.constant dense<0.0> : !rows
  %sums = linalg.matmul ins(%input, %weights : tensor<3x4xf32>, tensor<4x2xf32>)
    outs(%zeros : !rows) -> !rows
  %biased = linalg.generic {indexing_maps = [#each, affine_map<(n, c) -> (c)>, #each],
      iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : !rows, tensor<2xf32>) outs(%zeros : !rows) {
  ^bb0(%sum: f32, %offset: f32, %_: f32):
    %total = arith.addf %sum, %offset : f32
    linalg.yield %total : f32
  } -> !rows
  %y = quant.stats %biased {layerStats = dense<[-1.0e4, 1.0e4]> : tensor<2xf32>, bits = 16} : !rows
  return %y : !rows
}

// LiteRT's tanh has a fixed grid. A width of 0 leaves a tensor in floats.
// CHECK-LABEL: @tanh
// OWN: quant.qcast %tanh {{.*}}!quant.uniform<i8:f32, 0.0039{{.*}}:-128>
// LITERT: quant.qcast %tanh {{.*}}!quant.uniform<i8:f32, {{7.8125|0.0078125}}{{[0e-]*3?}}>
// CHECK-NOT: quant.qcast
// CHECK: return %{{.*}}, %root
func.func @tanh(%x: !rows) -> (!rows, !rows) {
  %input = quant.stats %x {layerStats = dense<[0.0, 4.0]> : tensor<2xf32>} : !rows
  %tanh = math.tanh %input : !rows
  %y = quant.stats %tanh {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : !rows
  %root = math.sqrt %input : !rows
  %z = quant.stats %root {layerStats = dense<[0.0, 2.0]> : tensor<2xf32>, bits = 0} : !rows
  return %y, %z : !rows, !rows
}

// Tensors that are only joined share the result's grid, so that they are rounded once.
// CHECK-LABEL: @join
// CHECK: quant.qcast %a {{.*}}to tensor<3x2x[[GRID:.*]]>
// CHECK: quant.qcast %b {{.*}}to tensor<3x2x[[GRID]]>
// CHECK: quant.qcast %joined {{.*}}to tensor<6x2x[[GRID]]>
func.func @join(%a: !rows, %b: !rows) -> tensor<12xf32> {
  %first = quant.stats %a {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : !rows
  %second = quant.stats %b {layerStats = dense<[-2.0, 0.0]> : tensor<2xf32>} : !rows
  %joined = tensor.concat dim(0) %first, %second : (!rows, !rows) -> tensor<6x2xf32>
  %y = quant.stats %joined {layerStats = dense<[-2.0, 1.0]> : tensor<2xf32>} : tensor<6x2xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<6x2xf32> into tensor<12xf32>
  return %flat : tensor<12xf32>
}
