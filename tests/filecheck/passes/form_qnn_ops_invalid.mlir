// RUN: %verify --form-qnn-ops=runtime=tflite-micro

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @no_kernel(%x: !q) -> !q {
  %real = quant.dcast %x : !q to tensor<2xf32>
  %factors = arith.constant dense<[0.3, 2.0]> : tensor<2xf32>
  // expected-error @below {{cannot have the bits of tflite-micro: no kernel sums tensors with such real factors or offsets; --approximate (approximate=True) accepts it}}
  %product = arith.mulf %real, %factors : tensor<2xf32>
  %y = quant.qcast %product : tensor<2xf32> to !q
  return %y : !q
}

// -----

!q = tensor<2x!quant.uniform<i4:f32, 0.5>>
!y = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @narrow_operands(%a: !q, %b: !q) -> !y {
  %lhs = quant.dcast %a : !q to tensor<2xf32>
  %rhs = quant.dcast %b : !q to tensor<2xf32>
  // expected-error @below {{TFLite's kernel takes 8 or 16 bits, not 4}}
  %sum = arith.addf %lhs, %rhs : tensor<2xf32>
  %y = quant.qcast %sum : tensor<2xf32> to !y
  return %y : !y
}

// -----

!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>
func.func @float_result(%a: !q, %b: !q) -> tensor<2x2xf32> {
  %lhs = quant.dcast %a : !q to tensor<2x2xf32>
  %rhs = quant.dcast %b : !q to tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  // expected-error @below {{it stays in floats, since its sums are not quantized next}}
  %y = linalg.matmul ins(%lhs, %rhs : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

!q = tensor<2x!quant.uniform<i16:f32, 0.5:-128>>
func.func @kernel_without_zero_points(%x: !q) -> !q {
  %real = quant.dcast %x : !q to tensor<2xf32>
  // expected-error @below {{needs the zero point 0 for 16-bit codes}}
  %root = math.rsqrt %real : tensor<2xf32>
  %y = quant.qcast %root : tensor<2xf32> to !q
  return %y : !q
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @stored_ops(%x: !q) -> !q {
  // expected-error @below {{it holds the arithmetic of onnxruntime, so give tflite-micro the model that it came from; --approximate (approximate=True) accepts and lists all 2 such layers}}
  %sum = qnn.add %x, %x {runtime = "onnxruntime"} : (!q, !q) -> !q
  %y = qnn.mul %sum, %x : (!q, !q) -> !q
  return %y : !q
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func private @layer(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.addf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func @layer_behind_a_call(%x: !q) -> !q {
  %real = quant.dcast %x : !q to tensor<2xf32>
  // expected-error @below {{it stays in floats, since it has no integer form}}
  %sum = func.call @layer(%real) : (tensor<2xf32>) -> tensor<2xf32>
  %y = quant.qcast %sum : tensor<2xf32> to !q
  return %y : !q
}

// -----

func.func @directed_rounding(%x: f32) -> !quant.uniform<i8:f32, 0.5> {
  // expected-error @below {{it rounds up, and the runtime rounds to nearest}}
  %y = quant.qcast %x {rounding = "up"} : f32 to !quant.uniform<i8:f32, 0.5>
  return %y : !quant.uniform<i8:f32, 0.5>
}

// -----

func.func @half_input(%x: f16) -> !quant.uniform<i8:f16, 0.5> {
  // expected-error @below {{TFLite quantizes only f32, and to integers of 8 or 16 bits}}
  %y = quant.qcast %x : f16 to !quant.uniform<i8:f16, 0.5>
  return %y : !quant.uniform<i8:f16, 0.5>
}

// -----

func.func @run_time_scale(%x: f32, %scale: f32, %zero: i8) -> i8 {
  // expected-error @below {{its scales are no constants along at most one axis}}
  %y = quant.quantize %x, %scale, %zero : (f32, f32, i8) -> i8
  return %y : i8
}

// -----

// expected-error @below {{unknown runtime 'tvm'}}
module attributes {numerics.runtime = "tvm"} {}
