// RUN: %round_trip | filecheck %s
// RUN: quant-opt %s --quant-to-arith | filecheck %s --check-prefix LOWERED

!a = !quant.uniform<i8:f32, 0.5:1>
!b = !quant.uniform<u8:f32, 0.25:100>
!wide = !quant.uniform<i16:f32, 0.125>

// Our own arithmetic has no float.
// LOWERED-NOT: {{qnn\.|f32|f64}}

// CHECK: qnn.div %a, %b {min = 0.000000e+00 : f64} : ({{.*}}) -> tensor<?x3x!quant.uniform<i16
// CHECK: qnn.squared_difference %a, %b : ({{.*}}) -> tensor<?x3x!quant.uniform<i16
// LOWERED: arith.divsi
// LOWERED-NOT: {{qnn\.|f32|f64}}
func.func @binary(%a: tensor<?x3x!a>, %b: tensor<3x!b>) -> (tensor<?x3x!wide>, tensor<?x3x!wide>) {
  %0 = qnn.div %a, %b {min = 0.0} : (tensor<?x3x!a>, tensor<3x!b>) -> tensor<?x3x!wide>
  %1 = qnn.squared_difference %a, %b : (tensor<?x3x!a>, tensor<3x!b>) -> tensor<?x3x!wide>
  return %0, %1 : tensor<?x3x!wide>, tensor<?x3x!wide>
}

// CHECK: qnn.sum %a {axes = array<i64: 1>, keep_axes = true}
// CHECK: qnn.log_softmax %a {axis = 0 : i64}
// CHECK: qnn.l2_normalize %a {axis = 1 : i64}
// LOWERED: math.ctlz
// LOWERED-NOT: {{qnn\.|f32|f64}}
func.func @along_axes(%a: tensor<?x3x!a>) -> (tensor<?x1x!b>, tensor<?x3x!b>, tensor<?x3x!b>) {
  %0 = qnn.sum %a {axes = array<i64: 1>, keep_axes = true} : (tensor<?x3x!a>) -> tensor<?x1x!b>
  %1 = qnn.log_softmax %a {axis = 0} : (tensor<?x3x!a>) -> tensor<?x3x!b>
  %2 = qnn.l2_normalize %a {axis = 1} : (tensor<?x3x!a>) -> tensor<?x3x!b>
  return %0, %1, %2 : tensor<?x1x!b>, tensor<?x3x!b>, tensor<?x3x!b>
}
