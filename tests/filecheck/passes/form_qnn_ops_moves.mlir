// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// An op that only moves elements moves codes instead.

!a = !quant.uniform<i8:f32, 0.5:2>
!b = !quant.uniform<i8:f32, 0.75:-3>

// Zero is padded as the zero point.
// CHECK-LABEL: @chain
// CHECK: linalg.transpose {{.*}}tensor<2x3xi8>
// CHECK: tensor.collapse_shape {{.*}} into tensor<6xi8>
// CHECK: tensor.extract_slice {{.*}} to tensor<3xi8>
// CHECK: %[[ZERO:.*]] = arith.constant 2 : i8
// CHECK: tensor.yield %[[ZERO]]
// CHECK-NOT: qnn.
func.func @chain(%q: tensor<2x3x!a>) -> tensor<4x!a> {
  %x = quant.dcast %q : tensor<2x3x!a> to tensor<2x3xf32>
  %empty = tensor.empty() : tensor<3x2xf32>
  %turned = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%empty : tensor<3x2xf32>) permutation = [1, 0]
  %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
  %odd = tensor.extract_slice %flat[1] [3] [2] : tensor<6xf32> to tensor<3xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %odd low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<3xf32> to tensor<4xf32>
  %y = quant.qcast %padded : tensor<4xf32> to tensor<4x!a>
  return %y : tensor<4x!a>
}

// CHECK-LABEL: @scales_follow_their_axis
// CHECK: tensor.expand_shape {{.*}} into tensor<1x3x2xi8>
// CHECK: qnn.requantize %{{.*}} : (tensor<1x3x2x!quant.uniform<i8:f32:2, {
func.func @scales_follow_their_axis(%q: tensor<3x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>>) -> tensor<1x3x2x!b> {
  %x = quant.dcast %q : tensor<3x2x!quant.uniform<i8:f32:1, {0.5, 0.25}>> to tensor<3x2xf32>
  %batch = tensor.expand_shape %x [[0, 1], [2]] output_shape [1, 3, 2] : tensor<3x2xf32> into tensor<1x3x2xf32>
  %y = quant.qcast %batch : tensor<1x3x2xf32> to tensor<1x3x2x!b>
  return %y : tensor<1x3x2x!b>
}

// Each part is brought to the result's grid, unless it is on it.
// CHECK-LABEL: @concatenation
// CHECK-NEXT: quant.scast %a
// CHECK-NEXT: qnn.requantize %b {rounding = "nearest_even"} :
// CHECK: tensor.concat {{.*}} -> tensor<5xi8>
func.func @concatenation(%a: tensor<2x!a>, %b: tensor<3x!b>) -> tensor<5x!a> {
  %head = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %tail = quant.dcast %b : tensor<3x!b> to tensor<3xf32>
  %joined = tensor.concat dim(0) %head, %tail : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  %y = quant.qcast %joined : tensor<5xf32> to tensor<5x!a>
  return %y : tensor<5x!a>
}

// The constant 1.5 is 3 steps above the zero point.
// CHECK-LABEL: @insertion
// CHECK: arith.constant dense<5> : tensor<4xi8>
// CHECK: tensor.insert_slice {{.*}} : tensor<2xi8> into tensor<4xi8>
func.func @insertion(%a: tensor<2x!a>) -> tensor<4x!a> {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %background = arith.constant dense<1.5> : tensor<4xf32>
  %joined = tensor.insert_slice %x into %background[1] [2] [1] : tensor<2xf32> into tensor<4xf32>
  %y = quant.qcast %joined : tensor<4xf32> to tensor<4x!a>
  return %y : tensor<4x!a>
}

// CHECK-LABEL: @gather
// CHECK-NEXT: qnn.take %a {axes = array<i64: 0>, indices = [array<i64: 3, 0, 2>]}
// CHECK-NEXT: return
func.func @gather(%a: tensor<4x!a>) -> tensor<3x!a> {
  %x = quant.dcast %a : tensor<4x!a> to tensor<4xf32>
  %places = arith.constant dense<[3, 0, 2]> : tensor<3xi32>
  %empty = tensor.empty() : tensor<3xf32>
  %taken = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    ins(%places : tensor<3xi32>) outs(%empty : tensor<3xf32>) {
  ^bb0(%place: i32, %unused: f32):
    %index = arith.index_cast %place : i32 to index
    %element = tensor.extract %x[%index] : tensor<4xf32>
    linalg.yield %element : f32
  } -> tensor<3xf32>
  %y = quant.qcast %taken : tensor<3xf32> to tensor<3x!a>
  return %y : tensor<3x!a>
}

// The rescaling comes before a broadcast, where there are fewer codes.
// CHECK-LABEL: @broadcast
// CHECK-NEXT: qnn.requantize %a : (tensor<2x
func.func @broadcast(%a: tensor<2x!a>) -> tensor<3x2x!b> {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %empty = tensor.empty() : tensor<3x2xf32>
  %rows = linalg.broadcast ins(%x : tensor<2xf32>) outs(%empty : tensor<3x2xf32>) dimensions = [0]
  %y = quant.qcast %rows : tensor<3x2xf32> to tensor<3x2x!b>
  return %y : tensor<3x2x!b>
}
