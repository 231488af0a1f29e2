// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// No option names StableHLO's arithmetic. A `qcast` with its order of steps asks for it.

!x = !quant.uniform<i8:f32, 0.5:2>
!y = !quant.uniform<i8:f32, 0.75:-3>
!sums = !quant.uniform<i32:f32, 0.25>

// CHECK-LABEL: @arithmetic
// CHECK-NEXT: qnn.requantize %a {runtime = "stablehlo"}
// CHECK-NEXT: qnn.add %a, %b {runtime = "stablehlo"}
// CHECK-NEXT: qnn.sub %a, %b {runtime = "stablehlo"}
// CHECK-NEXT: qnn.mul %a, %b {runtime = "stablehlo"}
func.func @arithmetic(%a: !x, %b: !y) -> (!y, !y, !y, !y) {
  %lhs = quant.dcast %a : !x to f32
  %rhs = quant.dcast %b : !y to f32
  %0 = quant.qcast %lhs {kernel = "stablehlo"} : f32 to !y
  %sum = arith.addf %lhs, %rhs : f32
  %1 = quant.qcast %sum {kernel = "stablehlo"} : f32 to !y
  %difference = arith.subf %lhs, %rhs : f32
  %2 = quant.qcast %difference {kernel = "stablehlo"} : f32 to !y
  %product = arith.mulf %lhs, %rhs : f32
  %3 = quant.qcast %product {kernel = "stablehlo"} : f32 to !y
  return %0, %1, %2, %3 : !y, !y, !y, !y
}

// f32 cannot hold every 32-bit code, so sums are rounded even on their own grid.
// CHECK-LABEL: @sums
// CHECK-NEXT: qnn.matmul
// CHECK-NEXT: qnn.requantize %{{.*}} {runtime = "stablehlo"}
func.func @sums(%a: tensor<2x2x!x>) -> tensor<2x2x!sums> {
  %x = quant.dcast %a : tensor<2x2x!x> to tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %sums = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = quant.qcast %sums {kernel = "stablehlo"} : tensor<2x2xf32> to tensor<2x2x!sums>
  return %y : tensor<2x2x!sums>
}

// A sum of products that no op rounds stays in floats.
// CHECK-LABEL: @biases
// CHECK-NOT: qnn.
func.func @biases(%a: tensor<1x2x2x1x!x>) -> (tensor<1x2x2x1x!y>, tensor<1x2x2x1x!y>) {
  %x = quant.dcast %a : tensor<1x2x2x1x!x> to tensor<1x2x2x1xf32>
  %w = tensor.extract_slice %x[0, 0, 0, 0] [1, 1, 1, 1] [1, 1, 1, 1] : tensor<1x2x2x1xf32> to tensor<1x1x1x1xf32>
  %bias = arith.constant dense<[[[[1.0], [2.0]], [[3.0], [4.0]]]]> : tensor<1x2x2x1xf32>
  %sums = linalg.conv_2d_nhwc_fhwc {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%x, %w : tensor<1x2x2x1xf32>, tensor<1x1x1x1xf32>) outs(%bias : tensor<1x2x2x1xf32>) -> tensor<1x2x2x1xf32>
  // expected-warning @below {{its bias changes along more than the channels}}
  %0 = quant.qcast %sums {kernel = "stablehlo"} : tensor<1x2x2x1xf32> to tensor<1x2x2x1x!y>
  %negated = arith.negf %sums : tensor<1x2x2x1xf32>
  // expected-warning @below {{its sums have a bias already, or a scale that is not positive}}
  %1 = quant.qcast %negated {kernel = "stablehlo"} : tensor<1x2x2x1xf32> to tensor<1x2x2x1x!y>
  return %0, %1 : tensor<1x2x2x1x!y>, tensor<1x2x2x1x!y>
}

// So does arithmetic that has no op with these bits.
// CHECK-LABEL: @left_in_floats
// CHECK-NOT: qnn.
func.func @left_in_floats(%a: tensor<2x2x!x>, %b: tensor<2x2x!y>) -> (tensor<2x2x!sums>, tensor<2x2x!y>, tensor<2x2x!y>, tensor<2x2x!y>) {
  %x = quant.dcast %a : tensor<2x2x!x> to tensor<2x2xf32>
  %y = quant.dcast %b : tensor<2x2x!y> to tensor<2x2xf32>
  %product = arith.mulf %x, %y : tensor<2x2xf32>
  // expected-warning @below {{StableHLO rounds each of its steps to f32}}
  %0 = quant.qcast %product {kernel = "stablehlo"} : tensor<2x2xf32> to tensor<2x2x!sums>
  // expected-warning @below {{StableHLO's arithmetic is formed only in f32, rounding to even}}
  %1 = quant.qcast %product {add_before_rounding = true, rounding = "nearest_away"} : tensor<2x2xf32> to tensor<2x2x!y>
  %bias = arith.constant dense<0.1> : tensor<2x2xf32>
  %sums = linalg.matmul ins(%x, %y : tensor<2x2xf32>, tensor<2x2xf32>) outs(%bias : tensor<2x2xf32>) -> tensor<2x2xf32>
  // expected-warning @below {{its bias is not a whole number of the sums' steps}}
  %2 = quant.qcast %sums {kernel = "stablehlo"} : tensor<2x2xf32> to tensor<2x2x!y>
  %two = arith.addf %x, %y : tensor<2x2xf32>
  %three = arith.addf %two, %y : tensor<2x2xf32>
  // expected-warning @below {{the runtime has no kernel for such a sum}}
  %3 = quant.qcast %three {kernel = "stablehlo"} : tensor<2x2xf32> to tensor<2x2x!y>
  return %0, %1, %2, %3 : tensor<2x2x!sums>, tensor<2x2x!y>, tensor<2x2x!y>, tensor<2x2x!y>
}
