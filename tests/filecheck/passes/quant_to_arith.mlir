// RUN: quant-opt %s --quant-to-arith | filecheck %s
// RUN: quant-opt %s --quant-to-arith | not grep quant

!q = !quant.uniform<i8:f32, 0.5>

// Weights stay as codes, and ops that only pass values along take codes too.
// CHECK: func.func @main(%q: tensor<2xi8>, %condition: i1) -> tensor<2xf32>
// CHECK-NEXT: arith.constant dense<[2, 4]> : tensor<2xi8>
// CHECK-NEXT: scf.if %condition -> (tensor<2xi8>)
// CHECK: arith.sitofp
func.func @main(%q: tensor<2x!q>, %condition: i1) -> tensor<2xf32> {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %unused = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  %folded = quant.qcast %w : tensor<2xf32> to tensor<2x!q>
  %chosen = scf.if %condition -> (tensor<2x!q>) {
    scf.yield %q : tensor<2x!q>
  } else {
    scf.yield %folded : tensor<2x!q>
  }
  %y = quant.dcast %chosen : tensor<2x!q> to tensor<2xf32>
  return %y : tensor<2xf32>
}
