// RUN: %round_trip | filecheck %s
// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// RUN: quant-opt %s --quant-to-arith | filecheck %s --check-prefix LOWERED

!x = !quant.uniform<i8:f32, 0.125:3>
!wide = !quant.uniform<i16:f32, 0.001>
!share = !quant.uniform<i8:f32, 0.00390625:-128>

// CHECK-LABEL: @table
// LOWERED-LABEL: @table
// LOWERED: arith.constant {{.*}} : tensor<256xi8>
// LOWERED: linalg.generic
// LOWERED-NOT: arith.muli
// LOWERED: tensor.extract
// LOWERED-NEXT: linalg.yield
func.func @table(%x: tensor<?x!x>) -> tensor<?x!share> {
  // CHECK: qnn.activation %x {function = "logistic", runtime = "tflite-micro"}
  %0 = qnn.activation %x {function = "logistic", runtime = "tflite-micro"} : (tensor<?x!x>) -> tensor<?x!share>
  return %0 : tensor<?x!share>
}

// CHECK-LABEL: @slopes
// LOWERED-LABEL: @slopes
// LOWERED-NOT: f32
func.func @slopes(%s: !wide, %x: tensor<4x3x!x>, %alpha: tensor<3x!share>) -> (!wide, tensor<4x3x!x>) {
  // CHECK: qnn.activation %s {function = "leaky_relu", alpha = 2.500000e-01 : f64}
  %0 = qnn.activation %s {function = "leaky_relu", alpha = 0.25} : (!wide) -> !wide
  // CHECK: qnn.prelu %x, %alpha {runtime = "litert"}
  %1 = qnn.prelu %x, %alpha {runtime = "litert"} : (tensor<4x3x!x>, tensor<3x!share>) -> tensor<4x3x!x>
  return %0, %1 : !wide, tensor<4x3x!x>
}

// CHECK-LABEL: @softmax
// LOWERED-LABEL: @softmax
// LOWERED: arith.maxsi
// LOWERED: tensor.extract
// LOWERED: iterator_types = ["reduction", "parallel"]
// LOWERED: arith.divui
// LOWERED-NOT: f32
func.func @softmax(%x: tensor<?x5x!x>) -> tensor<?x5x!share> {
  // CHECK: qnn.softmax %x {axis = 0 : i64, beta = 5.000000e-01 : f64}
  %0 = qnn.softmax %x {axis = 0, beta = 0.5} : (tensor<?x5x!x>) -> tensor<?x5x!share>
  return %0 : tensor<?x5x!share>
}

// CHECK-LABEL: @resize
// LOWERED-LABEL: @resize
// LOWERED-NOT: f32
// LOWERED: return {{.*}} : tensor<?x7x2xi8>
func.func @resize(%x: tensor<?x3x2x!x>) -> tensor<?x7x2x!x> {
  // CHECK: qnn.resize %x {axes = array<i64: 1>, coordinates = "align_corners"}
  %0 = qnn.resize %x {axes = array<i64: 1>, coordinates = "align_corners"} : (tensor<?x3x2x!x>) -> tensor<?x7x2x!x>
  return %0 : tensor<?x7x2x!x>
}
