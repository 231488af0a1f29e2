// RUN: quant-opt %s --integer-io --verify-diagnostics | filecheck %s

!q = !quant.uniform<i8:f32, 0.5>
!rows = !quant.uniform<i8:f32:0, {0.5, 2.0}>

// The casts at the borders go, and the caller passes codes.
// CHECK-LABEL: @borders(%x: tensor<4x!quant.uniform<i8:f32, 5.000000e-01>>) -> tensor<4x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK-NEXT: %sum = qnn.add %x, %x
// CHECK-NEXT: return %sum
func.func @borders(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = quant.qcast %x : tensor<4xf32> to tensor<4x!q>
  %sum = qnn.add %q, %q : (tensor<4x!q>, tensor<4x!q>) -> tensor<4x!q>
  %y = quant.dcast %sum : tensor<4x!q> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// Moves outside the casts now work on codes.
// CHECK-LABEL: @moves(%x: tensor<?x2x!quant.uniform{{.*}} -> tensor<?x!quant.uniform
// CHECK: linalg.transpose {{.*}}tensor<?x2xi8>
// CHECK: tensor.collapse_shape {{.*}} into tensor<?x!quant.uniform<i8:f32, 5.000000e-01>>
func.func @moves(%x: tensor<?x2xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %n = tensor.dim %x, %zero : tensor<?x2xf32>
  %empty = tensor.empty(%n) : tensor<2x?xf32>
  %turned = linalg.transpose ins(%x : tensor<?x2xf32>) outs(%empty : tensor<2x?xf32>) permutation = [1, 0]
  %q = quant.qcast %turned : tensor<2x?xf32> to tensor<2x?x!q>
  %y = quant.dcast %q : tensor<2x?x!q> to tensor<2x?xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<2x?xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}

// CHECK-LABEL: @floats(%x: f32) -> f32
// expected-warning @below {{keeps result 0 as floats: no dequantize makes it}}
// expected-warning @below {{keeps input 0 as floats: it has no single quantize}}
func.func @floats(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

// CHECK-LABEL: @two_roundings(%x: f32)
// expected-warning @below {{keeps input 0 as floats}}
func.func @two_roundings(%x: f32) -> (!q, !q) {
  %a = quant.qcast %x {rounding = "up"} : f32 to !q
  %b = quant.qcast %x {rounding = "down"} : f32 to !q
  return %a, %b : !q, !q
}

// No type has the scales of these rows once they are flattened.
// CHECK-LABEL: @per_axis_behind_a_move{{.*}} -> tensor<4xf32>
// expected-warning @below {{keeps result 0 as floats}}
func.func @per_axis_behind_a_move(%q: tensor<2x2x!rows>) -> tensor<4xf32> {
  %y = quant.dcast %q : tensor<2x2x!rows> to tensor<2x2xf32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<2x2xf32> into tensor<4xf32>
  return %flat : tensor<4xf32>
}

// A function that the module itself uses keeps its signature.
// CHECK-LABEL: @callee(%x: f32)
func.func @callee(%x: f32) -> !q {
  %q = quant.qcast %x : f32 to !q
  return %q : !q
}

func.func @caller() -> !q {
  %x = arith.constant 1.0 : f32
  %q = "tf.Case"(%x) {branches = [@callee]} : (f32) -> !q
  return %q : !q
}
