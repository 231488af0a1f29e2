// RUN: quant-opt %s --lower-qnn-ops | filecheck %s

// What sets each runtime's formulas apart. Other tests compare their bits with the runtime itself.

!x = !quant.uniform<i8:f32, 0.0625:2>
!y = !quant.uniform<i8:f32, 0.375:-3>
!share = !quant.uniform<i8:f32, 0.00390625:-128>
!sums = !qnn.accumulator<i32, 0.125>

// TFLite Micro is integer throughout. 0.125 / 0.375 is the mantissa 1431655765 and a shift.
// CHECK-LABEL: @micro_requantize
// CHECK: arith.constant 1431655765
// CHECK-NOT: : f
// CHECK: return
func.func @micro_requantize(%sum: !sums) -> !y {
  %y = qnn.requantize %sum {kernel = "matmul", runtime = "tflite-micro"} : (!sums) -> !y
  return %y : !y
}

// Addends gain 20 fraction bits.
// CHECK-LABEL: @micro_add_sub_mul_prelu
// CHECK: arith.constant 20 : i32
// CHECK-NEXT: arith.shli
// CHECK-NOT: : f
// CHECK: return
func.func @micro_add_sub_mul_prelu(%a: !x, %b: !y) -> (!y, !y, !y, !y) {
  %0 = qnn.add %a, %b {runtime = "tflite-micro"} : (!x, !y) -> !y
  %1 = qnn.sub %a, %b {runtime = "tflite-micro"} : (!x, !y) -> !y
  %2 = qnn.mul %a, %b {runtime = "tflite-micro"} : (!x, !y) -> !y
  %3 = qnn.prelu %a, %b {runtime = "tflite-micro"} : (!x, !y) -> !y
  return %0, %1, %2, %3 : !y, !y, !y, !y
}

// A pool divides. A mean folds its count into the mantissa: 2^31 / 3.
// CHECK-LABEL: @micro_averages
// CHECK: arith.divsi
// CHECK: arith.constant 715827882
// CHECK-NOT: arith.divsi
// CHECK: return
func.func @micro_averages(%x: tensor<1x3x1x!x>) -> (tensor<1x2x1x!x>, tensor<1x1x!x>) {
  %0 = qnn.average_pool %x {layout = "NWC", window = array<i64: 2>, runtime = "tflite-micro"} : (tensor<1x3x1x!x>) -> tensor<1x2x1x!x>
  %1 = qnn.mean %x {axes = array<i64: 1>, runtime = "tflite-micro"} : (tensor<1x3x1x!x>) -> tensor<1x1x!x>
  return %0, %1 : tensor<1x2x1x!x>, tensor<1x1x!x>
}

// The activation and the softmax's powers are tables. Places of a resize have 10 fraction bits.
// CHECK-LABEL: @micro_functions
// CHECK: arith.constant {{.*}} : tensor<256xi8>
// CHECK: arith.constant {{.*}} : tensor<256xi32>
// CHECK: arith.constant dense<[0, 512, 0, 512]>
// CHECK-NOT: : f
// CHECK: return
func.func @micro_functions(%x: tensor<2x!x>) -> (tensor<2x!share>, tensor<2x!share>, tensor<4x!x>) {
  %0 = qnn.activation %x {function = "logistic", runtime = "tflite-micro"} : (tensor<2x!x>) -> tensor<2x!share>
  %1 = qnn.softmax %x {axis = 0, runtime = "tflite-micro"} : (tensor<2x!x>) -> tensor<2x!share>
  %2 = qnn.resize %x {axes = array<i64: 0>, coordinates = "asymmetric", runtime = "tflite-micro"} : (tensor<2x!x>) -> tensor<4x!x>
  return %0, %1, %2 : tensor<2x!share>, tensor<2x!share>, tensor<4x!x>
}

// LiteRT rescales a convolution as TFLite Micro does, but a fully connected layer in f64.
// CHECK-LABEL: @litert_requantize
// CHECK: arith.constant 1431655765
// CHECK: arith.mulf {{.*}} : f64
// CHECK: math.round %
func.func @litert_requantize(%sum: !sums) -> (!y, !y) {
  %0 = qnn.requantize %sum {kernel = "conv", runtime = "litert"} : (!sums) -> !y
  %1 = qnn.requantize %sum {kernel = "matmul", runtime = "litert"} : (!sums) -> !y
  return %0, %1 : !y, !y
}

!u8 = !quant.uniform<u8:f32, 0.5:100>

// CHECK-LABEL: @litert_resizes_uint8_in_floats
// CHECK: arith.uitofp
// CHECK: arith.mulf {{.*}} : f32
func.func @litert_resizes_uint8_in_floats(%x: tensor<2x2x!u8>) -> tensor<3x3x!u8> {
  %y = qnn.resize %x {axes = array<i64: 0, 1>, coordinates = "align_corners", runtime = "litert"} : (tensor<2x2x!u8>) -> tensor<3x3x!u8>
  return %y : tensor<3x3x!u8>
}

// ONNX Runtime rescales in f32, and rounds to even.
// CHECK-LABEL: @ort_requantize
// CHECK: arith.sitofp {{.*}} : i32 to f32
// CHECK: arith.mulf
// CHECK-NEXT: math.roundeven
func.func @ort_requantize(%sum: !sums) -> !y {
  %y = qnn.requantize %sum {kernel = "conv", runtime = "onnxruntime"} : (!sums) -> !y
  return %y : !y
}

// CHECK-LABEL: @ort_add_and_mul
// CHECK-COUNT-2: math.fma
// CHECK-NEXT: math.roundeven
// CHECK: arith.muli
// CHECK: math.roundeven
func.func @ort_add_and_mul(%a: !x, %b: !y) -> (!y, !y) {
  %0 = qnn.add %a, %b {runtime = "onnxruntime"} : (!x, !y) -> !y
  %1 = qnn.mul %a, %b {runtime = "onnxruntime"} : (!x, !y) -> !y
  return %0, %1 : !y, !y
}

// A pool adds its window's floats in order, so it has no loop that reduces.
// CHECK-LABEL: @ort_average_pool
// CHECK-NOT: "reduction"
// CHECK: tensor.extract
// CHECK: arith.addf
// CHECK: arith.divf
func.func @ort_average_pool(%x: tensor<1x1x3x!x>) -> tensor<1x1x3x!y> {
  %y = qnn.average_pool %x {layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>, runtime = "onnxruntime"} : (tensor<1x1x3x!x>) -> tensor<1x1x3x!y>
  return %y : tensor<1x1x3x!y>
}

// A mean sums integers. The softmax's powers are f32, and its shares f64.
// CHECK-LABEL: @ort_mean_and_functions
// CHECK: arith.addi {{.*}} : i32
// CHECK: math.roundeven
// CHECK: arith.constant {{.*}} : tensor<256xi8>
// CHECK: arith.constant {{.*}} : tensor<256xf32>
// CHECK: arith.divf {{.*}} : f64
func.func @ort_mean_and_functions(%x: tensor<2x3x!x>) -> (tensor<2x!y>, tensor<2x3x!share>, tensor<2x3x!share>) {
  %0 = qnn.mean %x {axes = array<i64: 1>, runtime = "onnxruntime"} : (tensor<2x3x!x>) -> tensor<2x!y>
  %1 = qnn.activation %x {function = "logistic", runtime = "onnxruntime"} : (tensor<2x3x!x>) -> tensor<2x3x!share>
  %2 = qnn.softmax %x {axis = 1, runtime = "onnxruntime"} : (tensor<2x3x!x>) -> tensor<2x3x!share>
  return %0, %1, %2 : tensor<2x!y>, tensor<2x3x!share>, tensor<2x3x!share>
}

// StableHLO dequantizes, computes in f32, and adds the zero point before it rounds.
// CHECK-LABEL: @stablehlo
// CHECK: arith.subf
// CHECK: arith.divf
// CHECK: arith.addf
// CHECK: math.roundeven
// CHECK-COUNT-3: math.roundeven
func.func @stablehlo(%a: !x, %b: !y) -> (!y, !y, !y, !y) {
  %0 = qnn.sub %a, %b {runtime = "stablehlo"} : (!x, !y) -> !y
  %1 = qnn.add %a, %b {runtime = "stablehlo"} : (!x, !y) -> !y
  %2 = qnn.mul %a, %b {runtime = "stablehlo"} : (!x, !y) -> !y
  %3 = qnn.requantize %a {runtime = "stablehlo"} : (!x) -> !y
  return %0, %1, %2, %3 : !y, !y, !y, !y
}
