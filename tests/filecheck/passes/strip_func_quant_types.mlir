// RUN: quant-opt %s --strip-func-quant-types | filecheck %s

!q = !quant.uniform<u4:f32, 0.5>

// CHECK: func.func private @declared(tensor<2xi4>, f32) -> tensor<2xi4>
func.func private @declared(tensor<2x!q>, f32) -> tensor<2x!q>

// CHECK: func.func @caller(%q: tensor<2xi4>, %x: f32) -> (tensor<2xf32>, tensor<2xi4>)
// CHECK-NEXT: %r = func.call @declared(%q, %x) : (tensor<2xi4>, f32) -> tensor<2xi4>
// CHECK-NEXT: %[[TYPED:.*]] = quant.scast %r
// CHECK-NEXT: %y = quant.dcast %[[TYPED]]
// CHECK-NEXT: return %y, %r : tensor<2xf32>, tensor<2xi4>
func.func @caller(%q: tensor<2x!q>, %x: f32) -> (tensor<2xf32>, tensor<2x!q>) {
  %r = func.call @declared(%q, %x) : (tensor<2x!q>, f32) -> tensor<2x!q>
  %y = quant.dcast %r : tensor<2x!q> to tensor<2xf32>
  return %y, %r : tensor<2xf32>, tensor<2x!q>
}
