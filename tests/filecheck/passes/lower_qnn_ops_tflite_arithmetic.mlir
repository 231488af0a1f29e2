// RUN: quant-opt %s --form-qnn-ops=runtime=litert | filecheck %s --check-prefix FORMED
// RUN: quant-opt %s --form-qnn-ops=runtime=litert --lower-qnn-ops | filecheck %s

// The shape of each formula. Other tests compare their bits with the runtime itself.

!x = tensor<4x!quant.uniform<i8:f32, 0.0625:-128>>
!y = tensor<4x!quant.uniform<i8:f32, 0.03125:3>>
!wide = tensor<4x!quant.uniform<i16:f32, 0.000244140625>>

// FORMED-LABEL: @function_of_a_byte
// FORMED: qnn.activation {{.*}}function = "rsqrt", runtime = "litert"
// CHECK-LABEL: @function_of_a_byte
// CHECK: tensor<256xi8>
// CHECK-NOT: : f
// CHECK: return
func.func @function_of_a_byte(%x: !x) -> !y {
  %real = quant.dcast %x : !x to tensor<4xf32>
  %root = math.rsqrt %real : tensor<4xf32>
  %y = quant.qcast %root : tensor<4xf32> to !y
  return %y : !y
}

// FORMED-LABEL: @interpolated
// FORMED: qnn.activation {{.*}}function = "log", runtime = "litert"
// CHECK-LABEL: @interpolated
// CHECK: tensor<513xi16>
// CHECK-NOT: : f
// CHECK: return
func.func @interpolated(%x: !wide) -> !wide {
  %real = quant.dcast %x : !wide to tensor<4xf32>
  %log = math.log %real : tensor<4xf32>
  %y = quant.qcast %log : tensor<4xf32> to !wide
  return %y : !wide
}

// The kernel takes this root in floats.
// CHECK-LABEL: @wide_root
// CHECK: math.sqrt {{.*}} : f32
// CHECK: arith.fptosi
func.func @wide_root(%x: !wide) -> !wide {
  %y = qnn.activation %x {function = "sqrt", runtime = "litert"} : (!wide) -> !wide
  return %y : !wide
}

// A reciprocal by Newton's method takes the place of a division.
// CHECK-LABEL: @div
// CHECK: math.ctlz
// CHECK-NOT: {{arith.div|: f}}
// CHECK: return
func.func @div(%a: !x, %b: !y) -> !y {
  %y = qnn.div %a, %b {runtime = "litert"} : (!x, !y) -> !y
  return %y : !y
}

// Both operands gain seven fraction bits.
// CHECK-LABEL: @squared_difference
// CHECK: arith.constant 7 : i32
// CHECK-NEXT: arith.shli
// CHECK: arith.muli %[[GAP:[0-9]+]], %[[GAP]] : i32
// CHECK-NOT: : f
// CHECK: return
func.func @squared_difference(%a: !x, %b: !y) -> !y {
  %y = qnn.squared_difference %a, %b {runtime = "litert"} : (!x, !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @rows
// CHECK-COUNT-4: "reduction"
// CHECK-NOT: {{"reduction"|: f}}
// CHECK: return
func.func @rows(%x: !x) -> (!y, !y, tensor<!quant.uniform<i8:f32, 0.5>>) {
  %0 = qnn.log_softmax %x {axis = 0, runtime = "litert"} : (!x) -> !y
  %1 = qnn.l2_normalize %x {axis = 0, runtime = "litert"} : (!x) -> !y
  %2 = qnn.sum %x {axes = array<i64: 0>, runtime = "litert"} : (!x) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return %0, %1, %2 : !y, !y, tensor<!quant.uniform<i8:f32, 0.5>>
}
