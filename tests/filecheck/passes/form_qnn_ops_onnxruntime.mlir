// RUN: quant-opt %s --form-qnn-ops=runtime=onnxruntime | filecheck %s

!t = tensor<4xf32>
!wide = tensor<4x!quant.uniform<u8:f32, 1.0:55>>
!shifted = tensor<4x!quant.uniform<u8:f32, 1.0:183>>

// The ranges -55..200 and -183..72 share -55..72.
// CHECK-LABEL: @two_pairs
// CHECK-NEXT: quant.qcast {{.*}}<u8:f32, 0.498{{[0-9]*}}:110>
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: return
func.func @two_pairs(%x: !t) -> !t {
  %0 = quant.qcast %x {onnx.node = {op = "QuantizeLinear"}} : !t to !wide
  %1 = quant.dcast %0 {onnx.node = {op = "DequantizeLinear"}} : !wide to !t
  %2 = quant.qcast %1 {onnx.node = {op = "QuantizeLinear"}} : !t to !shifted
  %3 = quant.dcast %2 {onnx.node = {op = "DequantizeLinear"}} : !shifted to !t
  return %3 : !t
}

// The same op has a kernel as an Add, and none as a Sum.
// CHECK-LABEL: @add_and_sum
// CHECK: qnn.add {{.*}}runtime = "onnxruntime"
// CHECK: arith.addf
// CHECK-NEXT: quant.qcast {{.*}}keeps_floats
// CHECK-NOT: onnx.node
func.func @add_and_sum(%a: !wide, %b: !shifted) -> (!wide, !wide) {
  %x = quant.dcast %a {onnx.node = {op = "DequantizeLinear", readers = 2}} : !wide to !t
  %y = quant.dcast %b {onnx.node = {op = "DequantizeLinear", readers = 2}} : !shifted to !t
  %add = arith.addf %x, %y {onnx.node = {op = "Add"}} : !t
  %0 = quant.qcast %add {onnx.node = {op = "QuantizeLinear"}} : !t to !wide
  %sum = arith.addf %x, %y {onnx.node = {op = "Sum"}} : !t
  %1 = quant.qcast %sum {onnx.node = {op = "QuantizeLinear"}} : !t to !wide
  return %0, %1 : !wide, !wide
}

!m = tensor<2x2xf32>
!codes = tensor<2x2x!quant.uniform<u8:f32, 0.5:3>>

// A MatMul with no QuantizeLinear after it sums integers, and then multiplies by both scales.
// CHECK-LABEL: @float_result
// CHECK-NEXT: qnn.matmul %a, %b
// CHECK: arith.sitofp
// CHECK: arith.mulf
func.func @float_result(%a: !codes, %b: !codes) -> !m {
  %x = quant.dcast %a {onnx.node = {op = "DequantizeLinear"}} : !codes to !m
  %w = quant.dcast %b {onnx.node = {op = "DequantizeLinear"}} : !codes to !m
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !m
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !m) -> !m
  %y = linalg.matmul {onnx.node = {op = "MatMul"}} ins(%x, %w : !m, !m) outs(%zeros : !m) -> !m
  return %y : !m
}
