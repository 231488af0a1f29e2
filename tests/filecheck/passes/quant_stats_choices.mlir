// RUN: quant-opt %s --convert-quant-stats=keep_float=head --form-qnn-ops | filecheck %s --check-prefix=KEPT
// RUN: quant-opt %s --convert-quant-stats=weights_only=true --form-qnn-ops | filecheck %s --check-prefix=WEIGHTS
// RUN: quant-opt %s --convert-quant-stats=dynamic=true --form-qnn-ops | filecheck %s --check-prefix=DYNAMIC

// KEPT-LABEL: @two_layers
// KEPT: qnn.matmul
// KEPT-NOT: qnn.matmul
// KEPT: linalg.matmul ins(%{{.*}}, %v :
// KEPT-NOT: quant.qcast
// KEPT: return

// WEIGHTS-LABEL: @two_layers
// WEIGHTS-NOT: quant.qcast
// WEIGHTS: quant.dcast
// WEIGHTS-NEXT: linalg.matmul ins(%x,
// WEIGHTS-NOT: quant.qcast
// WEIGHTS: quant.dcast
// WEIGHTS-NEXT: linalg.matmul
// WEIGHTS-NEXT: return

// DYNAMIC-LABEL: @two_layers
// DYNAMIC-NOT: quant.qcast
// DYNAMIC: quant.quantize %x
// DYNAMIC: qnn.matmul
// DYNAMIC: quant.quantize
// DYNAMIC: qnn.matmul
// DYNAMIC-NOT: quant.qcast
// DYNAMIC: return
!t = tensor<2x2xf32>
func.func @two_layers(%x: !t) -> !t {
  %input = quant.stats %x {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : !t
  %w = arith.constant dense<[[1.0, 2.0], [-0.5, 0.25]]> : !t
  %v = arith.constant dense<[[0.3, -1.0], [0.5, 0.75]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %sums = linalg.matmul ins(%input, %w : !t, !t) outs(%zeros : !t) -> !t loc("body")
  %hidden = quant.stats %sums {layerStats = dense<[-3.0, 3.0]> : tensor<2xf32>} : !t
  %scores = linalg.matmul ins(%hidden, %v : !t, !t) outs(%zeros : !t) -> !t loc("head")
  %y = quant.stats %scores {layerStats = dense<[-4.0, 4.0]> : tensor<2xf32>} : !t
  return %y : !t
}

// A pattern need not match in every function.

// KEPT-LABEL: @no_head
// KEPT: quant.qcast
func.func @no_head(%x: !t) -> !t {
  %y = quant.stats %x {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : !t
  return %y : !t
}
