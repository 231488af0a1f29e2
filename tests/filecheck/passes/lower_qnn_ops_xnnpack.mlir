// RUN: quant-opt %s --runtime xnnpack --quant-to-arith | filecheck %s

// What sets the formulas of xnnpack apart. Other tests compare their bits with the interpreter.

!x = !quant.uniform<i8:f32, 0.0625:2>
!y = !quant.uniform<i8:f32, 0.375:-3>
!w = !quant.uniform<i8:f32, 0.5>
!u = !quant.uniform<u8:f32, 0.25:128>
!coarse = !quant.uniform<i8:f32, 128.0>
!wide = !quant.uniform<i16:f32, 0.25>
!share = !quant.uniform<i8:f32, 0.00390625:-128>

// A layer's sums are rescaled in f32.
// CHECK-LABEL: @delegated_product
// CHECK: arith.sitofp {{.*}} to f32
// CHECK: arith.mulf
// CHECK-NEXT: math.roundeven
// CHECK-NOT: f64
// CHECK: return
func.func @delegated_product(%a: tensor<2x4x!x>, %b: tensor<4x3x!w>) -> tensor<2x3x!y> {
  %0 = qnn.matmul %a, %b : (tensor<2x4x!x>, tensor<4x3x!w>) -> tensor<2x3x!qnn.accumulator<i32, 0.03125>>
  %1 = qnn.requantize %0 {kernel = "batch_matmul", runtime = "xnnpack"} : (tensor<2x3x!qnn.accumulator<i32, 0.03125>>) -> tensor<2x3x!y>
  return %1 : tensor<2x3x!y>
}

// With a zero point on the right it is not delegated, and has the reference's mantissa of 1/3.
// CHECK-LABEL: @asymmetric_product
// CHECK-NOT: f32
// CHECK: arith.constant 1431655765
// CHECK-NOT: f32
// CHECK: return
func.func @asymmetric_product(%a: tensor<2x4x!x>, %b: tensor<4x3x!x>) -> tensor<2x3x!y> {
  %0 = qnn.matmul %a, %b : (tensor<2x4x!x>, tensor<4x3x!x>) -> tensor<2x3x!qnn.accumulator<i32, 0.00390625>>
  %1 = qnn.requantize %0 {kernel = "batch_matmul", runtime = "xnnpack"} : (tensor<2x3x!qnn.accumulator<i32, 0.00390625>>) -> tensor<2x3x!y>
  return %1 : tensor<2x3x!y>
}

// The ratios 1/6 and 1 get 20 fraction bits, and the sum stays in 32.
// CHECK-LABEL: @delegated_add
// CHECK-DAG: arith.constant 174763 : i32
// CHECK-DAG: arith.constant 1048576 : i32
// CHECK-NOT: i64
// CHECK: return
func.func @delegated_add(%a: !x, %b: !y) -> !y {
  %0 = qnn.add %a, %b {runtime = "xnnpack"} : (!x, !y) -> !y
  return %0 : !y
}

// A ratio of 2^-11 is left to the reference kernel.
// CHECK-LABEL: @add_outside_the_range
// CHECK: arith.muli {{.*}} : i64
// CHECK: return
func.func @add_outside_the_range(%a: !x, %b: !y) -> !coarse {
  %0 = qnn.add %a, %b {runtime = "xnnpack"} : (!x, !y) -> !coarse
  return %0 : !coarse
}

// CHECK-LABEL: @square
// CHECK-NOT: arith.mul
// CHECK: tensor.extract {{.*}} : tensor<256xi32>
// CHECK: return
func.func @square(%a: tensor<4x!x>) -> tensor<4x!y> {
  %0 = qnn.mul %a, %a {runtime = "xnnpack"} : (tensor<4x!x>, tensor<4x!x>) -> tensor<4x!y>
  return %0 : tensor<4x!y>
}

// 1/6 is 43/256.
// CHECK-LABEL: @requantize
// CHECK: arith.constant 43 : i32
// CHECK-NOT: i64
// CHECK: return
func.func @requantize(%a: !x) -> !y {
  %0 = qnn.requantize %a {runtime = "xnnpack"} : (!x) -> !y
  return %0 : !y
}

// The last 5 of 21 elements round otherwise.
// CHECK-LABEL: @to_unsigned
// CHECK: arith.constant 16 : index
// CHECK: arith.cmpi uge
// CHECK: return
func.func @to_unsigned(%a: tensor<3x7x!x>) -> tensor<3x7x!u> {
  %0 = qnn.requantize %a {runtime = "xnnpack"} : (tensor<3x7x!x>) -> tensor<3x7x!u>
  return %0 : tensor<3x7x!u>
}

// CHECK-LABEL: @quantize
// CHECK: arith.constant 1.600000e+01 : f32
// CHECK-NOT: arith.divf
// CHECK: math.roundeven
// CHECK: return
func.func @quantize(%x: tensor<?xf32>) -> tensor<?x!x> {
  %0 = quant.qcast %x : tensor<?xf32> to tensor<?x!x>
  return %0 : tensor<?x!x>
}

// CHECK-LABEL: @quantize_to_16_bits
// CHECK: math.roundeven
// CHECK: arith.divf {{.*}} : f64
// CHECK: math.round {{.*}} : f64
// CHECK: arith.select
// CHECK: return
func.func @quantize_to_16_bits(%x: tensor<9xf32>) -> tensor<9x!wide> {
  %0 = quant.qcast %x : tensor<9xf32> to tensor<9x!wide>
  return %0 : tensor<9x!wide>
}

// CHECK-LABEL: @softmax
// CHECK: tensor<256xf32>
// CHECK: arith.addf
// CHECK: arith.divf
// CHECK: math.round
// CHECK: return
func.func @softmax(%a: tensor<2x5x!x>) -> tensor<2x5x!share> {
  %0 = qnn.softmax %a {axis = 1 : i64, runtime = "xnnpack"} : (tensor<2x5x!x>) -> tensor<2x5x!share>
  return %0 : tensor<2x5x!share>
}
