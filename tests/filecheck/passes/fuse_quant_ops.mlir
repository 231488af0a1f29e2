// RUN: quant-opt %s --fuse-quant-ops=explain --verify-diagnostics | filecheck %s
// RUN: quant-opt %s --fuse-quant-ops=double_rounding | filecheck %s --check-prefix=DOUBLE

!in = !quant.uniform<i8:f32, 0.5:2>
!weights = !quant.uniform<i8:f32:1, {0.001, 0.002}>
!out = !quant.uniform<i8:f32, 0.75>

// The zero point times each column's sum is a constant.
// CHECK-LABEL: @matmul
// CHECK-NOT: quant.dcast
// CHECK: arith.muli %{{.*}} : i32
// CHECK: arith.constant dense<[8, 12]> : tensor<2xi32>
// CHECK: arith.shrsi %{{.*}} : i64
// CHECK-NOT: xf32>
// CHECK: return
// DOUBLE: arith.constant 1073741824 : i64
func.func @matmul(%q: tensor<1x2x!in>) -> tensor<1x2x!out> {
  %codes = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %typed = quant.scast %codes : tensor<2x2xi8> to tensor<2x2x!weights>
  %w = quant.dcast %typed : tensor<2x2x!weights> to tensor<2x2xf32>
  %x = quant.dcast %q : tensor<1x2x!in> to tensor<1x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<1x2xf32>) -> tensor<1x2xf32>
  %r = quant.qcast %y : tensor<1x2xf32> to tensor<1x2x!out>
  return %r : tensor<1x2x!out>
}

// CHECK-LABEL: @arithmetic_on_tensors
// CHECK-NOT: xf32>
// CHECK: return
func.func @arithmetic_on_tensors(%a: tensor<?x!in>, %b: tensor<?x!out>) -> tensor<?x!out> {
  %x = quant.dcast %a : tensor<?x!in> to tensor<?xf32>
  %y = quant.dcast %b : tensor<?x!out> to tensor<?xf32>
  %first = arith.constant 0 : index
  %size = tensor.dim %x, %first : tensor<?xf32>
  %empty = tensor.empty(%size) : tensor<?xf32>
  %sum = linalg.add ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %difference = arith.subf %sum, %x : tensor<?xf32>
  %r = quant.qcast %difference : tensor<?xf32> to tensor<?x!out>
  return %r : tensor<?x!out>
}

!wide = !quant.uniform<i16:f32, 0.5>

// CHECK-LABEL: @left_in_floats
// CHECK: math.sin
// CHECK: quant.qcast
func.func @left_in_floats(%q: tensor<2x!wide>) -> (tensor<2x!out>, tensor<2x!out>, tensor<2xf32>) {
  %x = quant.dcast %q : tensor<2x!wide> to tensor<2xf32>
  // expected-warning @below {{'math.sin' is not fused: it is no named activation, and a table would take more than 8 bits}}
  %y = math.sin %x : tensor<2xf32>
  %a = quant.qcast %y : tensor<2xf32> to tensor<2x!out>
  // expected-warning @below {{is not fused: it rounds up, and fixed point rounds to nearest}}
  %b = quant.qcast %x {rounding = "up"} : tensor<2xf32> to tensor<2x!out>
  // expected-warning @below {{is not fused: its result is not quantized}}
  %c = arith.addf %x, %x : tensor<2xf32>
  return %a, %b, %c : tensor<2x!out>, tensor<2x!out>, tensor<2xf32>
}
