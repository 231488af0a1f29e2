// RUN: quant-opt %s --split-input-file -p form-qnn-ops | filecheck %s

// A max pool between casts, with padding of -infinity.

!q = !quant.uniform<i8:f32, 0.5:1>

// CHECK-LABEL: func.func @max_pool
// CHECK-NEXT: qnn.max_pool %x {layout = "NHWC", strides = array<i64: 2, 2>, padding = array<i64: 0, 1, 0, 1>, window = array<i64: 3, 3>}
// CHECK-NEXT: return
func.func @max_pool(%x: tensor<1x4x4x2x!q>) -> tensor<1x2x2x2x!q> {
  %real = quant.dcast %x : tensor<1x4x4x2x!q> to tensor<1x4x4x2xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %real low[0, 0, 0, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %lowest : f32
  } : tensor<1x4x4x2xf32> to tensor<1x5x5x2xf32>
  %window = tensor.empty() : tensor<3x3xf32>
  %start = arith.constant dense<0xFF800000> : tensor<1x2x2x2xf32>
  %pooled = linalg.generic {
      indexing_maps = [affine_map<(n, h, w, c, i, j) -> (n, h * 2 + i, w * 2 + j, c)>,
                       affine_map<(n, h, w, c, i, j) -> (i, j)>,
                       affine_map<(n, h, w, c, i, j) -> (n, h, w, c)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]}
      ins(%padded, %window : tensor<1x5x5x2xf32>, tensor<3x3xf32>) outs(%start : tensor<1x2x2x2xf32>) {
  ^bb0(%a: f32, %unused: f32, %best: f32):
    %m = arith.maximumf %best, %a : f32
    linalg.yield %m : f32
  } -> tensor<1x2x2x2xf32>
  %y = quant.qcast %pooled : tensor<1x2x2x2xf32> to tensor<1x2x2x2x!q>
  return %y : tensor<1x2x2x2x!q>
}

// -----

// A maximum along an axis. One that starts from zero is also a ReLU.

!q = !quant.uniform<u8:f32, 0.5:130>

// CHECK-LABEL: func.func @reduce_max
// CHECK-NEXT: %[[MAX:.*]] = qnn.reduce_max %x {axes = array<i64: 1>}
// CHECK-NEXT: qnn.requantize %[[MAX]] {min = 0.000000e+00 : f64}
// CHECK-NEXT: return
func.func @reduce_max(%x: tensor<2x3x!q>) -> tensor<2x!q> {
  %real = quant.dcast %x : tensor<2x3x!q> to tensor<2x3xf32>
  %start = arith.constant dense<0.0> : tensor<2xf32>
  %max = linalg.reduce ins(%real : tensor<2x3xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%a: f32, %best: f32) {
      %m = arith.maximumf %a, %best : f32
      linalg.yield %m : f32
    }
  %y = quant.qcast %max : tensor<2xf32> to tensor<2x!q>
  return %y : tensor<2x!q>
}

// -----

// Two tensors on one grid are compared as they are. Others first meet on a fine grid.

!q = !quant.uniform<i8:f32, 0.5:1>
!other = !quant.uniform<i8:f32, 0.3>

// CHECK-LABEL: func.func @of_two
// CHECK-NEXT: qnn.minimum %a, %b
// CHECK-NEXT: qnn.weighted_sum %a
// CHECK-NEXT: qnn.weighted_sum %c
// CHECK-NEXT: qnn.maximum
// CHECK-NOT: linalg
// CHECK: qnn.requantize
// CHECK-NEXT: return
func.func @of_two(%a: tensor<4x!q>, %b: tensor<4x!q>, %c: tensor<4x!other>) -> (tensor<4x!q>, tensor<4x!q>) {
  %x = quant.dcast %a : tensor<4x!q> to tensor<4xf32>
  %y = quant.dcast %b : tensor<4x!q> to tensor<4xf32>
  %z = quant.dcast %c : tensor<4x!other> to tensor<4xf32>
  %min = arith.minimumf %x, %y : tensor<4xf32>
  %less = quant.qcast %min : tensor<4xf32> to tensor<4x!q>
  %max = arith.maximumf %x, %z : tensor<4xf32>
  %more = quant.qcast %max : tensor<4xf32> to tensor<4x!q>
  return %less, %more : tensor<4x!q>, tensor<4x!q>
}

// -----

// A clamp on bare codes, as in ONNX's QOperator form, takes the type of the nearest scast. It
// stays a loop if it orders the codes in another way than the type, or if there is no type.

!q = !quant.uniform<i8:f32:0, {0.5, 0.25}>
#each = affine_map<(i, j) -> (i, j)>

// CHECK-LABEL: func.func @on_codes
// CHECK: arith.constant dense<0> : tensor<2x1xi8>
// CHECK: qnn.maximum %x
// CHECK: arith.constant dense<12> : tensor<2x1xi8>
// CHECK: qnn.minimum
// CHECK: arith.maxui
// CHECK: arith.maxsi
func.func @on_codes(%x: tensor<2x3x!q>, %plain: tensor<2x3xi8>) -> (tensor<2x3xi8>, tensor<2x3xi8>, tensor<2x3xi8>) {
  %codes = quant.scast %x : tensor<2x3x!q> to tensor<2x3xi8>
  %low = arith.constant 0 : i8
  %high = arith.constant 12 : i8
  %out = tensor.empty() : tensor<2x3xi8>
  %clamped = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%codes : tensor<2x3xi8>) outs(%out : tensor<2x3xi8>) {
  ^bb0(%a: i8, %unused: i8):
    %above = arith.maxsi %a, %low : i8
    %below = arith.minsi %high, %above : i8
    linalg.yield %below : i8
  } -> tensor<2x3xi8>
  %unsigned = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%codes : tensor<2x3xi8>) outs(%out : tensor<2x3xi8>) {
  ^bb0(%a: i8, %unused: i8):
    %m = arith.maxui %a, %high : i8
    linalg.yield %m : i8
  } -> tensor<2x3xi8>
  %numbers = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%plain : tensor<2x3xi8>) outs(%out : tensor<2x3xi8>) {
  ^bb0(%a: i8, %unused: i8):
    %m = arith.maxsi %a, %low : i8
    linalg.yield %m : i8
  } -> tensor<2x3xi8>
  return %clamped, %unsigned, %numbers : tensor<2x3xi8>, tensor<2x3xi8>, tensor<2x3xi8>
}

// -----

// Nearest resizing is a gather by constant vectors. A transposition takes its named form.

!q = !quant.uniform<i8:f32, 0.5:1>

// CHECK-LABEL: func.func @moves
// CHECK-NEXT: qnn.take %x {axes = array<i64: 1>, indices = [array<i64: 0, 0, 1, 1>]}
// CHECK-NOT: linalg.generic
// CHECK: linalg.transpose
// CHECK-NOT: linalg.generic
func.func @moves(%x: tensor<3x2x!q>) -> tensor<4x3xi8> {
  %real = quant.dcast %x : tensor<3x2x!q> to tensor<3x2xf32>
  %places = arith.constant dense<[0, 0, 1, 1]> : tensor<4xi32>
  %out = tensor.empty() : tensor<3x4xf32>
  %resized = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%places : tensor<4xi32>) outs(%out : tensor<3x4xf32>) {
  ^bb0(%place: i32, %unused: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %place : i32 to index
    %element = tensor.extract %real[%i, %j] : tensor<3x2xf32>
    linalg.yield %element : f32
  } -> tensor<3x4xf32>
  %y = quant.qcast %resized : tensor<3x4xf32> to tensor<3x4x!q>
  %codes = quant.scast %y : tensor<3x4x!q> to tensor<3x4xi8>
  %turned = tensor.empty() : tensor<4x3xi8>
  %result = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%codes : tensor<3x4xi8>) outs(%turned : tensor<4x3xi8>) {
  ^bb0(%code: i8, %unused: i8):
    linalg.yield %code : i8
  } -> tensor<4x3xi8>
  return %result : tensor<4x3xi8>
}
