// RUN: quant-opt %s --split-input-file --verify-diagnostics --convert-qnn-to-tosa

!sums = tensor<4x!qnn.accumulator<i32, 0.003>>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @rescales_in_floats(%s: !sums) -> !q {
  // expected-error @below {{'qnn.requantize' cannot be written as TOSA: it computes in f64}}
  %y = qnn.requantize %s {runtime = "litert", kernel = "matmul"} : (!sums) -> !q
  return %y : !q
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @float_layer(%x: !q) -> tensor<4xf32> {
  %real = quant.dcast %x : !q to tensor<4xf32>
  // expected-error @below {{'math.sin' cannot be written as TOSA: it computes in f32}}
  %y = math.sin %real : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!r = tensor<4x!quant.uniform<i8:f32, 0.3>>
func.func @not_formed(%x: !q) -> !r {
  %real = quant.dcast %x : !q to tensor<4xf32>
  // expected-error @below {{it quantizes floats inside the model; run form-qnn-ops first}}
  %y = quant.qcast %real : tensor<4xf32> to !r
  return %y : !r
}

// -----

!q = tensor<?x4x!quant.uniform<i8:f32, 0.5>>
// expected-error @below {{TOSA 1.0 has no dynamic sizes, so fix those of tensor<?x4xi8>}}
func.func @dynamic(%x: !q) -> !q {
  return %x : !q
}

// -----

// expected-error @below {{TOSA has no empty tensors, such as tensor<0xi8>}}
func.func @empty(%x: tensor<0xi8>) -> tensor<0xi8> {
  return %x : tensor<0xi8>
}

// -----

// expected-error @below {{TOSA passes tensors of i1, i8, i16 and i32, not tensor<2xi64>}}
func.func @wide(%x: tensor<2xi64>) -> tensor<2xi64> {
  return %x : tensor<2xi64>
}

// -----

!q = tensor<2x2x2x2x2x2x2x!quant.uniform<i8:f32, 0.5>>
func.func @rank(%x: !q) -> !q {
  // expected-error @below {{it has 7 axes, and TOSA's level 8K at most 6}}
  %y = qnn.activation %x {function = "tanh"} : (!q) -> !q
  return %y : !q
}

// -----

!x = tensor<1x9000x1x!quant.uniform<i8:f32, 0.5>>
!sums = tensor<1x1x1x!qnn.accumulator<i32, 0.25>>
func.func @long_window(%x: !x) -> !sums {
  // expected-error @below {{its window is beyond the 8192 elements of TOSA's level 8K}}
  %s = qnn.conv %x, %x {layout = "NWC", filter_layout = "OWI"} : (!x, !x) -> !sums
  return %s : !sums
}

// -----

!x = tensor<1x200000x!quant.uniform<i8:f32, 0.5>>
!sums = tensor<1x1x!qnn.accumulator<i32, 0.25>>
func.func @long_sum(%x: !x) -> !sums {
  // expected-error @below {{its sums of products could overflow TOSA's 32 bits}}
  %s = qnn.matmul %x, %x {transpose_rhs = true} : (!x, !x) -> !sums
  return %s : !sums
}

// -----

func.func @loop(%x: tensor<2xi32>) -> tensor<2xi32> {
  %start = arith.constant 0 : index
  %step = arith.constant 1 : index
  %end = arith.constant 3 : index
  // expected-error @below {{'scf.for' cannot be written as TOSA}}
  %y = scf.for %i = %start to %end step %step iter_args(%v = %x) -> (tensor<2xi32>) {
    %next = arith.addi %v, %v : tensor<2xi32>
    scf.yield %next : tensor<2xi32>
  }
  return %y : tensor<2xi32>
}
