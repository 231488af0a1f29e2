// RUN: %verify --lower-qnn-ops

// An op for which its runtime has no kernel verifies, but cannot be lowered.

!q = !quant.uniform<i16:f32, 0.5>
func.func @too_wide(%x: !q) -> !q {
  // expected-error @below {{cannot be lowered: ONNX Runtime's kernel needs one 8-bit type}}
  %y = qnn.add %x, %x {runtime = "onnxruntime"} : (!q, !q) -> !q
  return %y : !q
}

// -----

!q = !quant.uniform<i4:f32, 0.5>
func.func @too_narrow(%x: !q) -> !q {
  // expected-error @below {{cannot be lowered: TFLite's kernel takes 8 or 16 bits, not 4}}
  %y = qnn.mul %x, %x {runtime = "tflite-micro"} : (!q, !q) -> !q
  return %y : !q
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @no_such_kernel(%x: !q) -> !q {
  // expected-error @below {{cannot be lowered: ONNX Runtime computes tanh in floats}}
  %y = qnn.activation %x {function = "tanh", runtime = "onnxruntime"} : (!q) -> !q
  return %y : !q
}
