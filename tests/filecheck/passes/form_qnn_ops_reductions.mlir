// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// Sums, means, pools and maxima.

!x = !quant.uniform<i8:f32, 0.5:2>
!y = !quant.uniform<i8:f32, 0.75:-3>

// A sum is a mean if it is divided by its count, or multiplied by the reciprocal of that.
// CHECK-LABEL: @mean
// CHECK-NEXT: qnn.mean %q {axes = array<i64: 1, 2>}
// CHECK-NEXT: qnn.mean %q {axes = array<i64: 1, 2>}
func.func @mean(%q: tensor<2x2x4x!x>) -> (tensor<2x!y>, tensor<2x!y>) {
  %x = quant.dcast %q : tensor<2x2x4x!x> to tensor<2x2x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%x : tensor<2x2x4xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1, 2]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %count = arith.constant dense<8.0> : tensor<2xf32>
  %quotient = arith.divf %sums, %count : tensor<2xf32>
  %y = quant.qcast %quotient : tensor<2xf32> to tensor<2x!y>
  %eighth = arith.constant dense<0.125> : tensor<2xf32>
  %product = arith.mulf %sums, %eighth : tensor<2xf32>
  %z = quant.qcast %product : tensor<2xf32> to tensor<2x!y>
  return %y, %z : tensor<2x!y>, tensor<2x!y>
}

// Any other sum is a loop on codes. One of dynamic length is checked against its accumulator.
// CHECK-LABEL: @sum
// CHECK: cf.assert {{.*}} "a sum of dynamic length has more than 16777216 terms"
// CHECK: linalg.generic {{.*}} ["parallel", "reduction"]
// CHECK: arith.addi
// CHECK: qnn.requantize
func.func @sum(%q: tensor<2x?x!x>) -> tensor<2x!y> {
  %x = quant.dcast %q : tensor<2x?x!x> to tensor<2x?xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%x : tensor<2x?xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %y = quant.qcast %sums : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

// The divisors say whether padding counts.
// CHECK-LABEL: @average_pool
// CHECK-NEXT: qnn.average_pool %q {layout = "NWC", strides = array<i64: 2>, padding = array<i64: 1, 0>, window = array<i64: 3>} :
// CHECK-NEXT: qnn.average_pool %q {layout = "NWC", strides = array<i64: 2>, padding = array<i64: 1, 0>, window = array<i64: 3>, counts_padding = true} :
func.func @average_pool(%q: tensor<1x4x1x!x>) -> (tensor<1x2x1x!y>, tensor<1x2x1x!y>) {
  %x = quant.dcast %q : tensor<1x4x1x!x> to tensor<1x4x1xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 1, 0] high[0, 0, 0] {
  ^bb0(%n: index, %i: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x4x1xf32> to tensor<1x5x1xf32>
  %window = tensor.empty() : tensor<3xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2x1xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(n, i, c, k) -> (n, i * 2 + k, c)>, affine_map<(n, i, c, k) -> (k)>, affine_map<(n, i, c, k) -> (n, i, c)>],
    iterator_types = ["parallel", "parallel", "parallel", "reduction"]
  } ins(%padded, %window : tensor<1x5x1xf32>, tensor<3xf32>) outs(%zeros : tensor<1x2x1xf32>) {
  ^bb0(%term: f32, %unused: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<1x2x1xf32>
  %counts = arith.constant dense<[[[2.0], [3.0]]]> : tensor<1x2x1xf32>
  %without = arith.divf %sums, %counts : tensor<1x2x1xf32>
  %y = quant.qcast %without : tensor<1x2x1xf32> to tensor<1x2x1x!y>
  %size = arith.constant dense<3.0> : tensor<1x2x1xf32>
  %with = arith.divf %sums, %size : tensor<1x2x1xf32>
  %z = quant.qcast %with : tensor<1x2x1xf32> to tensor<1x2x1x!y>
  return %y, %z : tensor<1x2x1x!y>, tensor<1x2x1x!y>
}

// CHECK-LABEL: @max_pool
// CHECK-NEXT: qnn.max_pool %q {layout = "NCHW"
// CHECK-NEXT: qnn.requantize
func.func @max_pool(%q: tensor<1x1x3x3x!x>) -> tensor<1x1x2x2x!y> {
  %x = quant.dcast %q : tensor<1x1x3x3x!x> to tensor<1x1x3x3xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 0, 0, 0] high[0, 0, 1, 1] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %lowest : f32
  } : tensor<1x1x3x3xf32> to tensor<1x1x4x4xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %start = arith.constant dense<0xFF800000> : tensor<1x1x2x2xf32>
  %largest = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%padded, %window : tensor<1x1x4x4xf32>, tensor<2x2xf32>) outs(%start : tensor<1x1x2x2xf32>) -> tensor<1x1x2x2xf32>
  %y = quant.qcast %largest : tensor<1x1x2x2xf32> to tensor<1x1x2x2x!y>
  return %y : tensor<1x1x2x2x!y>
}

// CHECK-LABEL: @maximum_as_a_select
// CHECK-NEXT: qnn.reduce_max %q {axes = array<i64: 1>}
// CHECK-NEXT: return
func.func @maximum_as_a_select(%q: tensor<2x4x!x>) -> tensor<2x!x> {
  %x = quant.dcast %q : tensor<2x4x!x> to tensor<2x4xf32>
  %start = arith.constant dense<0xFF800000> : tensor<2xf32>
  %largest = linalg.reduce ins(%x : tensor<2x4xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%element: f32, %so_far: f32) {
      %is_greater = arith.cmpf ogt, %element, %so_far : f32
      %next = arith.select %is_greater, %element, %so_far : f32
      linalg.yield %next : f32
    }
  %y = quant.qcast %largest : tensor<2xf32> to tensor<2x!x>
  return %y : tensor<2x!x>
}

// Rounding keeps the order, so a sum is rounded first, and the maximum taken of codes.
// CHECK-LABEL: @maximum_of_a_sum
// CHECK-NEXT: qnn.add %a, %b
// CHECK-NEXT: qnn.reduce_max
func.func @maximum_of_a_sum(%a: tensor<2x4x!x>, %b: tensor<2x4x!y>) -> tensor<2x!y> {
  %lhs = quant.dcast %a : tensor<2x4x!x> to tensor<2x4xf32>
  %rhs = quant.dcast %b : tensor<2x4x!y> to tensor<2x4xf32>
  %sum = arith.addf %lhs, %rhs : tensor<2x4xf32>
  %start = arith.constant dense<0xFF800000> : tensor<2xf32>
  %largest = linalg.reduce ins(%sum : tensor<2x4xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%element: f32, %so_far: f32) {
      %next = arith.maximumf %element, %so_far : f32
      linalg.yield %next : f32
    }
  %y = quant.qcast %largest : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}
