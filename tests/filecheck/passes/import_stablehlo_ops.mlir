// REQUIRES: iree
// RUN: quant-opt %s --import-stablehlo-ops | tee %t | filecheck %s
// RUN: not grep -F stablehlo. %t

!q = !quant.uniform<i8:f32, 0.5:1>
!wide = !quant.uniform<i32:f32, 0.25>
!rows = !quant.uniform<i8:f32:0, {0.5, 0.25}>
!columns = !quant.uniform<i8:f32:1, {0.5, 0.25}>

// An op on quantized types means dequantize, the float op, and quantize.
// CHECK-LABEL: @add
// CHECK-COUNT-2: quant.dcast
// CHECK: arith.addf
// CHECK: quant.qcast {{.*}}kernel = "stablehlo"
func.func @add(%a: tensor<4x!q>, %b: tensor<4x!q>) -> tensor<4x!q> {
  %y = stablehlo.add %a, %b : tensor<4x!q>
  return %y : tensor<4x!q>
}

// A bound that is one constant code becomes a plain number.
// CHECK-LABEL: @clamp
// CHECK-DAG: arith.constant 6.000000e+00 : f32
// CHECK-DAG: arith.minimumf
func.func @clamp(%x: tensor<4x!q>) -> tensor<4x!q> {
  %low = stablehlo.constant() {value = dense<1> : tensor<i8>} : () -> tensor<!q>
  %high = stablehlo.constant() {value = dense<13> : tensor<i8>} : () -> tensor<!q>
  %y = stablehlo.clamp %low, %x, %high : (tensor<!q>, tensor<4x!q>, tensor<!q>) -> tensor<4x!q>
  return %y : tensor<4x!q>
}

// An op that only moves elements works on their codes, and per-axis scales follow them.
// CHECK-LABEL: @moves
// CHECK-NOT: quant.dcast
// CHECK: tensor.extract_slice {{.*}} to tensor<2xi8>
// CHECK-NOT: quant.dcast
// CHECK: return
func.func @moves(%x: tensor<4x!q>, %w: tensor<2x3x!rows>) -> (tensor<2x!q>, tensor<5x2x3x!columns>) {
  %0 = stablehlo.slice %x [1:3] : (tensor<4x!q>) -> tensor<2x!q>
  %1 = stablehlo.transpose %w, dims = [1, 0] : (tensor<2x3x!rows>) -> tensor<3x2x!columns>
  %2 = stablehlo.reshape %1 : (tensor<3x2x!columns>) -> tensor<3x2x1x!columns>
  %3 = stablehlo.broadcast_in_dim %w, dims = [1, 2] : (tensor<2x3x!rows>) -> tensor<5x2x3x!columns>
  return %0, %3 : tensor<2x!q>, tensor<5x2x3x!columns>
}

// CHECK-LABEL: @convolution
// CHECK: tensor.pad {{.*}} low[0, 1, 0] high[0, 1, 0]
// CHECK: linalg.generic {{.*}}"reduction"
// CHECK: quant.qcast {{.*}} to tensor<1x3x2x!quant.uniform<i32:f32, 2.500000e-01>>
func.func @convolution(%x: tensor<1x5x4x!q>, %w: tensor<2x3x2x!rows>) -> tensor<1x3x2x!wide> {
  %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[o, 0, i]->[b, 0, f],
      window = {stride = [2], pad = [[1, 1]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64}
      : (tensor<1x5x4x!q>, tensor<2x3x2x!rows>) -> tensor<1x3x2x!wide>
  return %y : tensor<1x3x2x!wide>
}

// Only the weights are quantized here.
// CHECK-LABEL: @hybrid_dot
// CHECK-NEXT: quant.dcast %w
// CHECK: linalg.generic {{.*}}["parallel", "parallel", "reduction"]
// CHECK-NOT: quant.qcast
func.func @hybrid_dot(%x: tensor<?x3xf32>, %w: tensor<3x2x!columns>) -> tensor<?x2xf32> {
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x3xf32>, tensor<3x2x!columns>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// CHECK-LABEL: @dot_of_unsigned_bytes(%x: tensor<3xi8> {onnx.unsigned})
// CHECK: arith.extui
// CHECK: arith.muli {{.*}} : i32
func.func @dot_of_unsigned_bytes(%x: tensor<3xui8>) -> tensor<i32> {
  %y = stablehlo.dot %x, %x : (tensor<3xui8>, tensor<3xui8>) -> tensor<i32>
  return %y : tensor<i32>
}

// CHECK-LABEL: @dot_with_an_algorithm
// CHECK: arith.truncf {{.*}} : f32 to bf16
// CHECK: arith.mulf {{.*}} : f32
func.func @dot_with_an_algorithm(%x: tensor<3xf32>) -> tensor<f32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], algorithm = <lhs_precision_type = bf16,
      rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
      num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %y : tensor<f32>
}

// CHECK-LABEL: @quantized_sum
// CHECK: arith.addf {{.*}} : f32
// CHECK: quant.qcast
// CHECK-NEXT: return
func.func @quantized_sum(%x: tensor<4x!q>, %zero: tensor<!q>) -> tensor<!q> {
  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4x!q>, tensor<!q>) -> tensor<!q>
  return %y : tensor<!q>
}

// CHECK-LABEL: @narrow_sums_are_kept_in_f32
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf
func.func @narrow_sums_are_kept_in_f32(%x: tensor<2x3xf16>) -> tensor<2xf16> {
  %y = stablehlo.einsum %x, %x, config = "ab,ab->a" : (tensor<2x3xf16>, tensor<2x3xf16>) -> tensor<2xf16>
  return %y : tensor<2xf16>
}

// CHECK-LABEL: @booleans
// CHECK: arith.cmpi slt
// CHECK: arith.ori
func.func @booleans(%a: tensor<2xi32>, %b: tensor<2xi32>, %flags: tensor<2xi1>) -> tensor<2xi1> {
  %0 = stablehlo.compare LT, %a, %b, SIGNED : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi1>
  %1 = stablehlo.add %0, %flags : tensor<2xi1>
  return %1 : tensor<2xi1>
}

// CHECK-LABEL: @conversion_saturates
// CHECK: arith.maximumf
// CHECK: arith.fptoui
// CHECK: arith.select
func.func @conversion_saturates(%x: tensor<2xf32>) -> tensor<2xui8> {
  %y = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}

// CHECK-LABEL: @sizes
// CHECK: tensor.dim %x
// CHECK: tensor.collapse_shape %x
func.func @sizes(%x: tensor<?x1xf32>) -> tensor<?xf32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x1xf32>) -> tensor<i32>
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %y = stablehlo.dynamic_reshape %x, %shape : (tensor<?x1xf32>, tensor<1xi32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @calls
// CHECK-NEXT: func.call @sizes(%x)
// CHECK: arith.cmpf oeq
func.func @calls(%x: tensor<?x1xf32>) -> tensor<i1> {
  %y = stablehlo.composite "my.flatten" %x {decomposition = @sizes} : (tensor<?x1xf32>) -> tensor<?xf32>
  %same = stablehlo.custom_call @check.eq(%y, %y) : (tensor<?xf32>, tensor<?xf32>) -> tensor<i1>
  return %same : tensor<i1>
}
