// RUN: quant-opt %s --form-qnn-ops=runtime=tflite-micro | filecheck %s -DRUNTIME=tflite-micro --check-prefixes=CHECK,TFLITE
// RUN: quant-opt %s --form-qnn-ops=runtime=litert | filecheck %s -DRUNTIME=litert --check-prefixes=CHECK,TFLITE
// RUN: quant-opt %s --form-qnn-ops=runtime=onnxruntime | filecheck %s -DRUNTIME=onnxruntime --check-prefixes=CHECK,ORT
// RUN: quant-opt %s --form-qnn-ops | filecheck %s --check-prefix=OWN

// With a runtime, each op that rounds names it, and its kernels come before our tables.

!x = !quant.uniform<i8:f32, 0.0625:2>
!w = !quant.uniform<i8:f32, 0.015625>
!y = !quant.uniform<i8:f32, 0.125:-3>
!share = !quant.uniform<i8:f32, 0.00390625:-128>

// CHECK-LABEL: @conv
// CHECK-NEXT: qnn.conv
// CHECK-NEXT: qnn.requantize %{{.*}} {kernel = "conv", runtime = "[[RUNTIME]]"}
func.func @conv(%a: tensor<1x2x2x1x!x>, %b: tensor<1x2x2x1x!w>) -> tensor<1x1x1x1x!y> {
  %x = quant.dcast %a : tensor<1x2x2x1x!x> to tensor<1x2x2x1xf32>
  %w = quant.dcast %b : tensor<1x2x2x1x!w> to tensor<1x2x2x1xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x1x1x1xf32>
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x2x2x1xf32>, tensor<1x2x2x1xf32>) outs(%zeros : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
  %y = quant.qcast %sums : tensor<1x1x1x1xf32> to tensor<1x1x1x1x!y>
  return %y : tensor<1x1x1x1x!y>
}

// Constant weights make a fully connected layer, which a runtime may round in another way.
// CHECK-LABEL: @matmuls
// CHECK: qnn.requantize %{{.*}} {kernel = "matmul", runtime = "[[RUNTIME]]"}
// CHECK: qnn.requantize %{{.*}} {kernel = "batch_matmul", runtime = "[[RUNTIME]]"}
func.func @matmuls(%a: tensor<2x2x!x>) -> (tensor<2x2x!y>, tensor<2x2x!y>) {
  %x = quant.dcast %a : tensor<2x2x!x> to tensor<2x2xf32>
  %codes = arith.constant dense<[[1, 2], [3, -4]]> : tensor<2x2xi8>
  %typed = quant.scast %codes : tensor<2x2xi8> to tensor<2x2x!w>
  %w = quant.dcast %typed : tensor<2x2x!w> to tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %layer = linalg.matmul ins(%x, %w : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  %0 = quant.qcast %layer : tensor<2x2xf32> to tensor<2x2x!y>
  %square = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = quant.qcast %square : tensor<2x2xf32> to tensor<2x2x!y>
  return %0, %1 : tensor<2x2x!y>, tensor<2x2x!y>
}

// ONNX Runtime has no kernel that subtracts, and computes in floats what it has no kernel for.
// CHECK-LABEL: @add_sub_mul
// CHECK: qnn.add %a, %b {runtime = "[[RUNTIME]]"}
// TFLITE: qnn.sub %a, %b {runtime = "[[RUNTIME]]"}
// ORT: arith.subf
// CHECK: qnn.mul %a, %b {runtime = "[[RUNTIME]]"}
func.func @add_sub_mul(%a: tensor<4x!x>, %b: tensor<4x!y>) -> (tensor<4x!y>, tensor<4x!y>, tensor<4x!y>) {
  %lhs = quant.dcast %a : tensor<4x!x> to tensor<4xf32>
  %rhs = quant.dcast %b : tensor<4x!y> to tensor<4xf32>
  %sum = arith.addf %lhs, %rhs : tensor<4xf32>
  %0 = quant.qcast %sum : tensor<4xf32> to tensor<4x!y>
  %difference = arith.subf %lhs, %rhs : tensor<4xf32>
  %1 = quant.qcast %difference : tensor<4xf32> to tensor<4x!y>
  %product = arith.mulf %lhs, %rhs : tensor<4xf32>
  %2 = quant.qcast %product : tensor<4xf32> to tensor<4x!y>
  return %0, %1, %2 : tensor<4x!y>, tensor<4x!y>, tensor<4x!y>
}

// ONNX Runtime changes a grid in floats, which for 8 bits is a table.
// CHECK-LABEL: @requantize
// TFLITE-NEXT: qnn.requantize %a {runtime = "[[RUNTIME]]"}
// TFLITE-NEXT: qnn.requantize %a {kernel = "relu", runtime = "[[RUNTIME]]", min = 0.000000e+00 : f64}
// ORT-COUNT-2: qnn.lookup %a
func.func @requantize(%a: tensor<4x!x>) -> (tensor<4x!y>, tensor<4x!y>) {
  %x = quant.dcast %a : tensor<4x!x> to tensor<4xf32>
  %0 = quant.qcast %x : tensor<4xf32> to tensor<4x!y>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %relu = arith.maximumf %x, %zeros : tensor<4xf32>
  %1 = quant.qcast %relu : tensor<4xf32> to tensor<4x!y>
  return %0, %1 : tensor<4x!y>, tensor<4x!y>
}

// CHECK-LABEL: @mean
// CHECK-NEXT: qnn.mean %q {axes = array<i64: 2, 3>, runtime = "[[RUNTIME]]"}
func.func @mean(%q: tensor<1x2x2x2x!x>) -> tensor<1x2x!y> {
  %x = quant.dcast %q : tensor<1x2x2x2x!x> to tensor<1x2x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2xf32>
  %sums = linalg.reduce ins(%x : tensor<1x2x2x2xf32>) outs(%zeros : tensor<1x2xf32>) dimensions = [2, 3]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %count = arith.constant dense<4.0> : tensor<1x2xf32>
  %means = arith.divf %sums, %count : tensor<1x2xf32>
  %y = quant.qcast %means : tensor<1x2xf32> to tensor<1x2x!y>
  return %y : tensor<1x2x!y>
}

// CHECK-LABEL: @average_pool
// CHECK-NEXT: qnn.average_pool %q {{.*}} runtime = "[[RUNTIME]]"}
func.func @average_pool(%q: tensor<1x4x1x!x>) -> tensor<1x3x1x!x> {
  %x = quant.dcast %q : tensor<1x4x1x!x> to tensor<1x4x1xf32>
  %window = tensor.empty() : tensor<2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x3x1xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(n, i, c, k) -> (n, i + k, c)>, affine_map<(n, i, c, k) -> (k)>, affine_map<(n, i, c, k) -> (n, i, c)>],
    iterator_types = ["parallel", "parallel", "parallel", "reduction"]
  } ins(%x, %window : tensor<1x4x1xf32>, tensor<2xf32>) outs(%zeros : tensor<1x3x1xf32>) {
  ^bb0(%term: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<1x3x1xf32>
  %size = arith.constant dense<2.0> : tensor<1x3x1xf32>
  %means = arith.divf %sums, %size : tensor<1x3x1xf32>
  %y = quant.qcast %means : tensor<1x3x1xf32> to tensor<1x3x1x!x>
  return %y : tensor<1x3x1x!x>
}

// CHECK-LABEL: @logistic
// CHECK-NEXT: qnn.activation %q {function = "logistic", runtime = "[[RUNTIME]]"}
func.func @logistic(%q: tensor<4x!x>) -> tensor<4x!share> {
  %x = quant.dcast %q : tensor<4x!x> to tensor<4xf32>
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %negated = arith.negf %x : tensor<4xf32>
  %powers = math.exp %negated : tensor<4xf32>
  %divisors = arith.addf %ones, %powers : tensor<4xf32>
  %shares = arith.divf %ones, %divisors : tensor<4xf32>
  %y = quant.qcast %shares : tensor<4xf32> to tensor<4x!share>
  return %y : tensor<4x!share>
}

// A table says whose bits it holds.
// CHECK-LABEL: @table
// CHECK-NEXT: qnn.lookup %q {numerics.fixed_by = "[[RUNTIME]]"
func.func @table(%q: tensor<4x!x>) -> tensor<4x!y> {
  %x = quant.dcast %q : tensor<4x!x> to tensor<4xf32>
  %sines = math.sin %x : tensor<4xf32>
  %y = quant.qcast %sines : tensor<4xf32> to tensor<4x!y>
  return %y : tensor<4x!y>
}

// CHECK-LABEL: @softmax
// CHECK-NEXT: qnn.softmax %q {axis = 1 : i64, runtime = "[[RUNTIME]]"}
func.func @softmax(%q: tensor<2x4x!x>) -> tensor<2x4x!share> {
  %x = quant.dcast %q : tensor<2x4x!x> to tensor<2x4xf32>
  %powers = math.exp %x : tensor<2x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x4xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x4xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x4xf32>) dimensions = [1]
  %shares = arith.divf %powers, %divisors : tensor<2x4xf32>
  %y = quant.qcast %shares : tensor<2x4xf32> to tensor<2x4x!share>
  return %y : tensor<2x4x!share>
}

#same = affine_map<(i) -> (i)>

// CHECK-LABEL: @prelu
// TFLITE-NEXT: qnn.prelu %a, %b {runtime = "[[RUNTIME]]"}
// ORT: arith.select
func.func @prelu(%a: tensor<2x!x>, %b: tensor<2x!w>) -> tensor<2x!y> {
  %x = quant.dcast %a : tensor<2x!x> to tensor<2xf32>
  %slopes = quant.dcast %b : tensor<2x!w> to tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2xf32>
  %result = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
    ins(%x, %slopes : tensor<2xf32>, tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%element: f32, %slope: f32, %unused: f32):
    %is_negative = arith.cmpf olt, %element, %zero : f32
    %leak = arith.mulf %element, %slope : f32
    %chosen = arith.select %is_negative, %leak, %element : f32
    linalg.yield %chosen : f32
  } -> tensor<2xf32>
  %y = quant.qcast %result : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

// A linear resize is a weighted sum of gathers. Its indices and weights tell the coordinates.
// OWN: qnn.resize %q {axes = array<i64: 0>, coordinates = "half_pixel", rounding = "nearest_even"}
// CHECK-LABEL: @resize
// TFLITE-NEXT: qnn.resize %q {axes = array<i64: 0>, coordinates = "half_pixel", runtime = "[[RUNTIME]]"}
// ORT: arith.mulf
func.func @resize(%q: tensor<2x!x>) -> tensor<4x!x> {
  %x = quant.dcast %q : tensor<2x!x> to tensor<2xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %floors = arith.constant dense<[0, 0, 0, 1]> : tensor<4xi32>
  %below = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
    ins(%floors : tensor<4xi32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%place: i32, %unused: f32):
    %index = arith.index_cast %place : i32 to index
    %element = tensor.extract %x[%index] : tensor<2xf32>
    linalg.yield %element : f32
  } -> tensor<4xf32>
  %ceilings = arith.constant dense<[0, 1, 1, 1]> : tensor<4xi32>
  %above = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
    ins(%ceilings : tensor<4xi32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%place: i32, %unused: f32):
    %index = arith.index_cast %place : i32 to index
    %element = tensor.extract %x[%index] : tensor<2xf32>
    linalg.yield %element : f32
  } -> tensor<4xf32>
  %weights = arith.constant dense<[0.75, 0.25, 0.75, 0.25]> : tensor<4xf32>
  %gaps = arith.subf %above, %below : tensor<4xf32>
  %shares = arith.mulf %gaps, %weights : tensor<4xf32>
  %between = arith.addf %below, %shares : tensor<4xf32>
  %y = quant.qcast %between : tensor<4xf32> to tensor<4x!x>
  return %y : tensor<4x!x>
}
