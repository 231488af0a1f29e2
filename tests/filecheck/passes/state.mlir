// RUN: quant-opt %s --integer-io --verify-diagnostics | filecheck %s
// RUN: quant-opt %s --quant-to-arith | filecheck %s --check-prefix=LOWERED

!q = !quant.uniform<u8:f32, 0.5:200>

// A variable between two casts becomes codes, which start at the zero point.
// CHECK-LABEL: @between_casts(%old: tensor<2x!quant.uniform<u8:f32, 5.000000e-01:200>> {state.name = "v", state.initial = dense<-56> : tensor<2xi8>}) -> (tensor<2x!quant.uniform<u8:f32, 5.000000e-01:200>> {state.name = "v"})
// CHECK-NEXT: %sum = qnn.add %old, %old
// CHECK-NEXT: return %sum
func.func @between_casts(%old: tensor<2xf32> {state.name = "v", state.initial = dense<0.0> : tensor<2xf32>})
    -> (tensor<2xf32> {state.name = "v"}) {
  %q = quant.qcast %old : tensor<2xf32> to tensor<2x!q>
  %sum = qnn.add %q, %q : (tensor<2x!q>, tensor<2x!q>) -> tensor<2x!q>
  %new = quant.dcast %sum : tensor<2x!q> to tensor<2xf32>
  return %new : tensor<2xf32>
}

// Its argument and its result must keep one type, so neither changes alone.
// CHECK-LABEL: @two_grids(%old: tensor<2xf32> {{.*}}) -> (tensor<2xf32> {state.name = "v"})
// expected-warning @below {{keeps state 'v' as floats}}
func.func @two_grids(%old: tensor<2xf32> {state.name = "v", state.initial = dense<0.0> : tensor<2xf32>})
    -> (tensor<2xf32> {state.name = "v"}) {
  %q = quant.qcast %old : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32, 0.3>>
  %r = qnn.requantize %q : (tensor<2x!quant.uniform<i8:f32, 0.3>>) -> tensor<2x!q>
  %new = quant.dcast %r : tensor<2x!q> to tensor<2xf32>
  return %new : tensor<2xf32>
}

// LOWERED-LABEL: @codes(%old: tensor<2xi8> {state.name = "v", state.initial = dense<[1, 2]> : tensor<2xi8>}) -> (tensor<2xi8> {state.name = "v"})
func.func @codes(%old: tensor<2x!q> {state.name = "v", state.initial = dense<[1, 2]> : tensor<2xi8>})
    -> (tensor<2x!q> {state.name = "v"}) {
  %new = qnn.add %old, %old : (tensor<2x!q>, tensor<2x!q>) -> tensor<2x!q>
  return %new : tensor<2x!q>
}
