// RUN: quant-opt %s --lower-qnn-ops | filecheck %s

// Each op in our own arithmetic. lower_qnn_ops_runtimes.mlir has the formulas of the runtimes.

!x = !quant.uniform<i8:f32, 0.5:2>
!w = !quant.uniform<i4:f32, 0.25>
!y = !quant.uniform<i8:f32, 0.75:-3>
!sums = !qnn.accumulator<i32, 0.125>

// A layer is two loops. The zero point times each column's sum, less the bias, is one constant:
// 2 * [4, -6] - [100, 200]. The weights stay 4 bits wide, and `scast` stays at the borders.
// CHECK-LABEL: @layer
// CHECK-DAG: quant.scast %x
// CHECK-DAG: arith.constant {{.*}} : tensor<2x2xi4>
// CHECK:     linalg.generic {{.*}} ["parallel", "parallel", "reduction"]
// CHECK:       arith.muli {{.*}} : i32
// CHECK:     arith.constant dense<[-92, -212]> : tensor<2xi32>
// CHECK:     linalg.generic {{.*}} ["parallel", "parallel"]
// CHECK:       arith.muli {{.*}} : i64
// CHECK:       arith.shrsi
// CHECK:     quant.scast
// CHECK-NEXT: return
func.func @layer(%x: tensor<1x2x!x>) -> tensor<1x2x!y> {
  %codes = arith.constant dense<[[1, 2], [3, -8]]> : tensor<2x2xi4>
  %w = quant.scast %codes : tensor<2x2xi4> to tensor<2x2x!w>
  %bias = arith.constant dense<[100, 200]> : tensor<2xi32>
  %sums = qnn.matmul %x, %w, %bias : (tensor<1x2x!x>, tensor<2x2x!w>, tensor<2xi32>) -> tensor<1x2x!sums>
  %y = qnn.requantize %sums : (tensor<1x2x!sums>) -> tensor<1x2x!y>
  return %y : tensor<1x2x!y>
}

// What is known only at run time is subtracted and added in loops, and a dynamic length is checked.
// CHECK-LABEL: @matmul_of_arguments
// CHECK: arith.subi {{.*}} : i16
// CHECK: cf.assert
// CHECK: arith.muli {{.*}} : i64
// CHECK: linalg.generic {{.*}} : tensor<1x2xi32>, tensor<1x2xi32>) outs
func.func @matmul_of_arguments(%x: tensor<1x?x!x>, %w: tensor<?x2x!w>, %bias: tensor<2xi32>) -> tensor<1x2x!sums> {
  %sums = qnn.matmul %x, %w, %bias : (tensor<1x?x!x>, tensor<?x2x!w>, tensor<2xi32>) -> tensor<1x2x!sums>
  return %sums : tensor<1x2x!sums>
}

// Padding is the zero point.
// CHECK-LABEL: @conv
// CHECK: %[[ZERO:.*]] = arith.constant 2 : i8
// CHECK: tensor.pad %{{.*}} low[0, 1, 0] high[0, 0, 0]
// CHECK: tensor.yield %[[ZERO]]
// CHECK: linalg.generic {{.*}} * 2)
// CHECK: arith.muli {{.*}} : i32
func.func @conv(%x: tensor<1x3x1x!x>) -> tensor<1x2x1x!sums> {
  %codes = arith.constant dense<[[[3], [-1]]]> : tensor<1x2x1xi4>
  %w = quant.scast %codes : tensor<1x2x1xi4> to tensor<1x2x1x!w>
  %sums = qnn.conv %x, %w {layout = "NWC", filter_layout = "OWI", strides = array<i64: 2>, padding = array<i64: 1, 0>}
    : (tensor<1x3x1x!x>, tensor<1x2x1x!w>) -> tensor<1x2x1x!sums>
  return %sums : tensor<1x2x1x!sums>
}

// 0.125 / 0.75 is 1431655765 / 2^33. A ReLU6 keeps the codes from -3 to 5.
// CHECK-LABEL: @requantize
// CHECK:      arith.constant 1431655765 : i32
// CHECK-NEXT: arith.constant 33 : i32
// CHECK:      arith.shrsi
// CHECK:      arith.constant -3 : i32
// CHECK-NEXT: arith.constant 5 : i32
// CHECK-NEXT: arith.maxsi
// CHECK-NEXT: arith.minsi
func.func @requantize(%sum: !sums) -> !y {
  %y = qnn.requantize %sum {min = 0.0, max = 6.0} : (!sums) -> !y
  return %y : !y
}

// CHECK-LABEL: @double_rounding
// CHECK: arith.constant 1073741824 : i64
// CHECK: arith.select
// CHECK: arith.shrsi
func.func @double_rounding(%sum: !sums) -> !y {
  %y = qnn.requantize %sum {double_rounding = true} : (!sums) -> !y
  return %y : !y
}

// Operands broadcast through the loop's maps, and the loop says whose bits it gives.
// CHECK-LABEL: @add
// CHECK: linalg.generic {{.*}}(d0, d1) -> (d1)>{{.*}}numerics.fixed_by = "own"
// CHECK: arith.addi
// CHECK: arith.shrsi
func.func @add(%a: tensor<2x3x!x>, %b: tensor<3x!y>) -> tensor<2x3x!y> {
  %y = qnn.add %a, %b : (tensor<2x3x!x>, tensor<3x!y>) -> tensor<2x3x!y>
  return %y : tensor<2x3x!y>
}

// Scalars need no loop.
// CHECK-LABEL: @sub_and_mul
// CHECK-NOT: linalg
// CHECK: return
func.func @sub_and_mul(%a: !x, %b: !y) -> (!y, !y) {
  %difference = qnn.sub %a, %b : (!x, !y) -> !y
  %product = qnn.mul %a, %b : (!x, !y) -> !y
  return %difference, %product : !y, !y
}

// The multipliers of each element are a table.
// CHECK-LABEL: @weighted_sum
// CHECK: arith.constant dense<[{{[0-9]+}}, -{{[0-9]+}}]> : tensor<2xi
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
func.func @weighted_sum(%x: tensor<2x!x>) -> tensor<2x!y> {
  %y = qnn.weighted_sum %x {weights = [dense<[3.0, -0.1]> : tensor<2xf64>], offset = dense<1.0> : tensor<f64>} : (tensor<2x!x>) -> tensor<2x!y>
  return %y : tensor<2x!y>
}

// CHECK-LABEL: @lookup
// CHECK: %[[TABLE:.*]] = arith.constant dense<[8, 2, 0, 2]> : tensor<4xi8>
// CHECK: tensor.extract %[[TABLE]]
func.func @lookup(%x: tensor<3x!quant.uniform<i2:f32, 1.0>>) -> tensor<3x!y> {
  %y = qnn.lookup %x {table = dense<[8, 2, 0, 2]> : tensor<4xi8>} : (tensor<3x!quant.uniform<i2:f32, 1.0>>) -> tensor<3x!y>
  return %y : tensor<3x!y>
}

// An exact sum, and then a rescaling that also divides.
// CHECK-LABEL: @average_pool
// CHECK: tensor.pad
// CHECK: linalg.generic {{.*}} "reduction"]
// CHECK: arith.addi {{.*}} : i32
// CHECK: arith.shrsi
func.func @average_pool(%x: tensor<1x1x3x!x>) -> tensor<1x1x3x!y> {
  %y = qnn.average_pool %x {layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>} : (tensor<1x1x3x!x>) -> tensor<1x1x3x!y>
  return %y : tensor<1x1x3x!y>
}

// CHECK-LABEL: @mean
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]
// CHECK: tensor.expand_shape {{.*}} into tensor<2x1xi32>
// CHECK: arith.shrsi
func.func @mean(%x: tensor<2x3x!x>) -> tensor<2x1x!y> {
  %y = qnn.mean %x {axes = array<i64: 1>, keep_axes = true} : (tensor<2x3x!x>) -> tensor<2x1x!y>
  return %y : tensor<2x1x!y>
}

!wide = !quant.uniform<i16:f32, 0.000244140625>

// Up to 8 bits an activation is a table. Above, it interpolates between two entries.
// CHECK-LABEL: @activation
// CHECK: arith.constant {{.*}} : tensor<256xi8>
// CHECK-COUNT-3: tensor.extract
func.func @activation(%x: !x, %wide: !wide) -> (!y, !wide) {
  %0 = qnn.activation %x {function = "hard_swish"} : (!x) -> !y
  %1 = qnn.activation %wide {function = "tanh"} : (!wide) -> !wide
  return %0, %1 : !y, !wide
}

// CHECK-LABEL: @prelu
// CHECK: arith.muli
// CHECK: arith.select
func.func @prelu(%x: !x, %alpha: !w) -> !y {
  %y = qnn.prelu %x, %alpha : (!x, !w) -> !y
  return %y : !y
}

// The maximum, powers from a table, their sum, one division for each row, and the shares.
// CHECK-LABEL: @softmax
// CHECK: arith.maxsi
// CHECK: tensor.extract
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]
// CHECK: arith.divui
// CHECK: arith.muli
func.func @softmax(%x: tensor<2x3x!x>) -> tensor<2x3x!quant.uniform<u8:f32, 0.00390625>> {
  %y = qnn.softmax %x {axis = 1} : (tensor<2x3x!x>) -> tensor<2x3x!quant.uniform<u8:f32, 0.00390625>>
  return %y : tensor<2x3x!quant.uniform<u8:f32, 0.00390625>>
}

// The places are -0.25, 0.25, 0.75 and 1.25. The codes below and above each are gathered.
// CHECK-LABEL: @resize
// CHECK: arith.constant dense<[0, 0, 0, 1]>
// CHECK: arith.constant dense<[0, 1, 1, 1]>
// CHECK: arith.shrsi
func.func @resize(%x: tensor<2x!x>) -> tensor<4x!x> {
  %y = qnn.resize %x {axes = array<i64: 0>, coordinates = "half_pixel"} : (tensor<2x!x>) -> tensor<4x!x>
  return %y : tensor<4x!x>
}

// The ops that round nothing work on codes as on any integers. Padding is the lowest code.
// CHECK-LABEL: @max_pool
// CHECK: %[[LOWEST:.*]] = arith.constant -128 : i8
// CHECK: tensor.yield %[[LOWEST]]
// CHECK: arith.maxsi
func.func @max_pool(%x: tensor<1x1x3x!x>) -> tensor<1x1x3x!x> {
  %y = qnn.max_pool %x {layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>} : (tensor<1x1x3x!x>) -> tensor<1x1x3x!x>
  return %y : tensor<1x1x3x!x>
}

!u8 = !quant.uniform<u8:f32, 0.5>

// CHECK-LABEL: @maxima_of_unsigned_codes
// CHECK: arith.maxui
// CHECK: arith.minui
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]
// CHECK: arith.maxui
func.func @maxima_of_unsigned_codes(%x: tensor<2x3x!u8>, %row: tensor<3x!u8>) -> tensor<2x!u8> {
  %greater = qnn.maximum %x, %row : (tensor<2x3x!u8>, tensor<3x!u8>) -> tensor<2x3x!u8>
  %lesser = qnn.minimum %greater, %x : (tensor<2x3x!u8>, tensor<2x3x!u8>) -> tensor<2x3x!u8>
  %y = qnn.reduce_max %lesser {axes = array<i64: 1>} : (tensor<2x3x!u8>) -> tensor<2x!u8>
  return %y : tensor<2x!u8>
}

// CHECK-LABEL: @take
// CHECK: arith.constant dense<[1, 0, 1]>
// CHECK: tensor.extract
func.func @take(%x: tensor<2x!x>) -> tensor<3x!x> {
  %y = qnn.take %x {axes = array<i64: 0>, indices = [array<i64: 1, 0, 1>]} : (tensor<2x!x>) -> tensor<3x!x>
  return %y : tensor<3x!x>
}
