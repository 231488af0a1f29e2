// RUN: quant-opt %s --convert-quant-stats --form-qnn-ops | filecheck %s --check-prefixes=CHECK,OWN
// RUN: quant-opt %s --convert-quant-stats=runtime=litert --form-qnn-ops | filecheck %s --check-prefixes=CHECK,LITERT

// An optional quantizer is kept only for a runtime whose products cannot give floats.

// CHECK-LABEL: @residual
// CHECK: qnn.matmul
// OWN-NOT: qnn.requantize
// OWN: arith.sitofp %{{.*}} : i32 to f32
// OWN-NEXT: arith.mulf
// LITERT-NEXT: qnn.requantize
// CHECK-NOT: linalg.matmul
// CHECK: arith.addf %{{.*}}, %x
!t = tensor<2x2xf32>
func.func @residual(%x: !t) -> !t {
  %input = quant.stats %x {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : !t
  %weights = arith.constant dense<[[1.0, 2.0], [-0.5, 0.25]]> : !t
  %zeros = arith.constant dense<0.0> : !t
  %sums = linalg.matmul ins(%input, %weights : !t, !t) outs(%zeros : !t) -> !t
  %seen = quant.stats %sums {layerStats = dense<[-3.0, 3.0]> : tensor<2xf32>, optional} : !t
  %y = arith.addf %seen, %x : !t
  return %y : !t
}
