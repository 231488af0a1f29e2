// RUN: %verify --form-qnn-ops=runtime=onnxruntime

// A product whose result stays float is refused unless a kernel sums it in integers.

!q = tensor<2x2x!quant.uniform<u8:f16, 0.5>>
!t = tensor<2x2xf16>
func.func @half_precision(%q: !q) -> !t {
  %x = quant.dcast %q : !q to !t
  %start = arith.constant dense<0.0> : !t
  // expected-error @below {{it stays in floats, since only a product in f32 has a kernel whose result stays float}}
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%start : !t) -> !t
  return %y : !t
}

// -----

!q = tensor<2x2x!quant.uniform<u16:f32, 0.5>>
!t = tensor<2x2xf32>
func.func @wide_codes(%q: !q) -> !t {
  %x = quant.dcast %q : !q to !t
  %start = arith.constant dense<0.0> : !t
  // expected-error @below {{it stays in floats, since a kernel whose result stays float takes 8 bits}}
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%start : !t) -> !t
  return %y : !t
}

// -----

!q = tensor<2x2x!quant.uniform<u8:f32, 0.5>>
!t = tensor<2x2xf32>
func.func @real_bias(%q: !q) -> !t {
  %x = quant.dcast %q : !q to !t
  %start = arith.constant dense<0.1> : !t
  // expected-error @below {{it stays in floats, since its bias is no whole number of the sums' steps}}
  %y = linalg.matmul ins(%x, %x : !t, !t) outs(%start : !t) -> !t
  return %y : !t
}
