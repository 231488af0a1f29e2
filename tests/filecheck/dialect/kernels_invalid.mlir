// RUN: quant-opt %s --split-input-file --verify-diagnostics

!q = !quant.uniform<u8:f32, 0.5>

func.func @unknown(%x: f32) {
  // expected-error @below {{has a bad 'kernel': unknown kernel 'tvm'}}
  %0 = quant.qcast %x {kernel = "tvm"} : f32 to !q
  return
}

func.func @precision(%x: f32) {
  // expected-error @below {{cannot follow a 'kernel' with a 'precision' or float storage}}
  %0 = quant.qcast %x {kernel = "stablehlo", precision = f16} : f32 to !q
  return
}

func.func @no_kernel(%x: f32) {
  // expected-error @below {{has an 'inverse_scale', which only TensorFlow's kernels use}}
  %0 = quant.qcast %x {inverse_scale = dense<2.0> : tensor<f32>} : f32 to !q
  return
}

func.func @count(%x: f32) {
  // expected-error @below {{needs an 'inverse_scale' with 1 of f32, not tensor<2xf32>}}
  %0 = quant.qcast %x {kernel = "tf-fake-quant", inverse_scale = dense<2.0> : tensor<2xf32>} : f32 to !q
  return
}

func.func @negative(%x: f32) {
  // expected-error @below {{needs an 'inverse_scale' that is finite and positive}}
  %0 = quant.qcast %x {kernel = "tf-fake-quant", inverse_scale = dense<-2.0> : tensor<f32>} : f32 to !q
  return
}

func.func @float_storage(%x: !quant.uniform<f8E5M2:f32, 0.5>) {
  // expected-error @below {{cannot follow a 'kernel' with float storage}}
  %0 = quant.dcast %x {kernel = "stablehlo"} : !quant.uniform<f8E5M2:f32, 0.5> to f32
  return
}
