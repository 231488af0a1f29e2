// RUN: quant-opt %s --normalize-quant-types | filecheck %s

!one = !quant.uniform<i8:f32:{}, {{2.0:1}}>
!rows = !quant.uniform<i8:f32:{0:1}, {{2.0}, {3.0:1}}>
!pairs_of_rows = !quant.uniform<i8:f32:{0:2}, {{2.0}, {3.0:1}}>

// CHECK: @one_block(%x: tensor<2x2xf32>) -> tensor<2x2x!quant.uniform<i8:f32, 2.000000e+00:1>>
// CHECK-NEXT: to tensor<2x2x!quant.uniform<i8:f32, 2.000000e+00:1>>
func.func @one_block(%x: tensor<2x2xf32>) -> tensor<2x2x!one> {
  %q = quant.qcast %x : tensor<2x2xf32> to tensor<2x2x!one>
  return %q : tensor<2x2x!one>
}

// CHECK: @rows(tensor<2x2x!quant.uniform<i8:f32:0, {2.000000e+00,3.000000e+00:1}>>)
func.func private @rows(tensor<2x2x!rows>)

// CHECK: @pairs_of_rows(tensor<4x2x!quant.uniform<i8:f32:{0:2},
func.func private @pairs_of_rows(tensor<4x2x!pairs_of_rows>)
