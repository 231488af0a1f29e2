// RUN: quant-opt %s --split-input-file --verify-diagnostics --lower-qnn-ops | filecheck %s

// The steps of an LSTM or an SVDF. Other tests compare their bits with the runtimes.

!gate = !quant.uniform<i16:f32, 0.000030517578125>
!cell = !quant.uniform<i16:f32, 0.000244140625>

// LiteRT's LSTM only shifts a product, and has no table for its tanh.
// CHECK-LABEL: @litert_lstm
// CHECK: scf.for
// CHECK: arith.muli
// CHECK: arith.constant 15 : i32
// CHECK-NEXT: arith.shrsi
// CHECK-NOT: {{i64|tensor.extract}}
// CHECK: scf.yield
func.func @litert_lstm(%f: !gate, %first: !cell, %steps: index) -> !cell {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = scf.for %step = %zero to %steps step %one iter_args(%c = %first) -> !cell {
    %kept = qnn.mul %f, %c {part_of = "lstm", runtime = "litert"} : (!gate, !cell) -> !cell
    %g = qnn.activation %kept {function = "tanh", part_of = "lstm", runtime = "litert"} : (!cell) -> !gate
    %next = qnn.mul %f, %g {part_of = "lstm", runtime = "litert"} : (!gate, !gate) -> !cell
    scf.yield %next : !cell
  }
  return %last : !cell
}

// -----

!sums = !qnn.accumulator<i32, 0.125>
!y = !quant.uniform<i8:f32, 0.375>

// Unlike LiteRT's FULLY_CONNECTED, both rescale in fixed point. The LSTM forms 0.125 / 0.375 in f32.
// CHECK-LABEL: @factors
// CHECK-NOT: f64
// CHECK: arith.constant 1431655765
// CHECK: arith.constant 1431655808
func.func @factors(%sum: !sums) -> (!y, !y) {
  %0 = qnn.requantize %sum {kernel = "matmul", part_of = "svdf", runtime = "litert"} : (!sums) -> !y
  %1 = qnn.requantize %sum {kernel = "matmul", part_of = "lstm", runtime = "litert"} : (!sums) -> !y
  return %0, %1 : !y, !y
}

// -----

!a = !quant.uniform<i16:f32, 0.5>
!b = !quant.uniform<i16:f32, 0.25>

func.func @other_scales(%a: !a, %b: !b) -> !a {
  // expected-error @below {{LiteRT's LSTM adds only codes that have the scale of their sum}}
  %sum = qnn.add %a, %b {part_of = "lstm", runtime = "litert"} : (!a, !b) -> !a
  return %sum : !a
}

// -----

!a = !quant.uniform<i16:f32, 0.5>

func.func @unknown_layer(%a: !a) -> !a {
  // expected-error @below {{needs a 'part_of' of lstm or svdf, not 'gru'}}
  %sum = qnn.add %a, %a {part_of = "gru"} : (!a, !a) -> !a
  return %sum : !a
}
