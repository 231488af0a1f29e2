// RUN: quant-opt %s --form-qnn-ops | filecheck %s
// RUN: quant-opt %s --form-qnn-ops="runtime=tflite-micro rounding=nearest_away" | filecheck %s --check-prefix=MICRO

!in = !quant.uniform<i8:f32, 0.5:2>
!weights = !quant.uniform<i4:f32:1, {0.25, 0.125}>
!sums = !quant.uniform<i32:f32:1, {0.125, 0.0625}>
!out = !quant.uniform<i8:f32, 0.75>

// As StableHLO has it: the sums get an i32 type of their own before the bias and the rescaling.
// CHECK-LABEL: @layer
// CHECK-NEXT: arith.constant {{.*}} : tensor<2x2xi4>
// CHECK-NEXT: %[[W:.*]] = quant.scast
// CHECK-NEXT: %[[B:.*]] = arith.constant dense<[7, -9]> : tensor<2xi32>
// CHECK-NEXT: %[[SUMS:.*]] = qnn.matmul %q, %[[W]], %[[B]] :
// CHECK-NEXT: %[[Y:.*]] = qnn.requantize %[[SUMS]] :
// CHECK-NEXT: return %[[Y]]
// MICRO: qnn.requantize %{{.*}} {kernel = "matmul", runtime = "tflite-micro"}
func.func @layer(%q: tensor<1x2x!in>) -> tensor<1x2x!out> {
  %codes = arith.constant dense<[[1, 2], [3, -8]]> : tensor<2x2xi4>
  %typed = quant.scast %codes : tensor<2x2xi4> to tensor<2x2x!weights>
  %w = quant.dcast %typed : tensor<2x2x!weights> to tensor<2x2xf32>
  %x = quant.dcast %q : tensor<1x2x!in> to tensor<1x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<1x2xf32>) -> tensor<1x2xf32>
  %sums = quant.qcast %y : tensor<1x2xf32> to tensor<1x2x!sums>
  %real = quant.dcast %sums : tensor<1x2x!sums> to tensor<1x2xf32>
  %bias = arith.constant dense<[[0.875, -0.5625]]> : tensor<1x2xf32>
  %biased = arith.addf %real, %bias : tensor<1x2xf32>
  %r = quant.qcast %biased : tensor<1x2xf32> to tensor<1x2x!out>
  return %r : tensor<1x2x!out>
}

// CHECK-LABEL: @no_identity_loop
// CHECK-NEXT: return %q
func.func @no_identity_loop(%q: tensor<4x!in>) -> tensor<4x!in> {
  %x = quant.dcast %q : tensor<4x!in> to tensor<4xf32>
  %r = quant.qcast %x : tensor<4xf32> to tensor<4x!in>
  return %r : tensor<4x!in>
}

// CHECK-LABEL: @one_code
// CHECK-NEXT: qnn.lookup %q
// CHECK-NEXT: return
// MICRO: qnn.activation %q {function = "tanh", runtime = "tflite-micro"}
func.func @one_code(%q: tensor<4x!in>) -> tensor<4x!quant.uniform<i8:f32, 0.0078125>> {
  %x = quant.dcast %q : tensor<4x!in> to tensor<4xf32>
  %y = math.tanh %x : tensor<4xf32>
  %r = quant.qcast %y : tensor<4xf32> to tensor<4x!quant.uniform<i8:f32, 0.0078125>>
  return %r : tensor<4x!quant.uniform<i8:f32, 0.0078125>>
}

// CHECK-LABEL: @scalars
// CHECK-NEXT: qnn.sub %a, %b :
// CHECK-NEXT: return
func.func @scalars(%a: !in, %b: !out) -> !out {
  %x = quant.dcast %a : !in to f32
  %y = quant.dcast %b : !out to f32
  %z = arith.subf %x, %y : f32
  %r = quant.qcast %z : f32 to !out
  return %r : !out
}

// CHECK-LABEL: @the_mode_is_written_down
// CHECK: quant.qcast %x {rounding = "nearest_even"}
// MICRO: quant.qcast %x {rounding = "nearest_away"}
func.func @the_mode_is_written_down(%x: f32) -> !in {
  %r = quant.qcast %x : f32 to !in
  return %r : !in
}
