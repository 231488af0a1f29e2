// RUN: %verify --form-qnn-ops=explain

// Each reason that `explain` gives where a runtime has no kernel. ONNX Runtime computes such ops in
// floats itself, so its bits are kept. TFLite's runtimes refuse them: see form_qnn_ops_invalid.mlir.

!q = !quant.uniform<i8:f32, 0.5>
!wide = !quant.uniform<i16:f32, 0.5>
!two_axes = !quant.uniform<i8:f32:{0:1, 1:1}, {{0.5, 0.25}, {0.125, 1.0}}>
!rows = !quant.uniform<i8:f32:0, {0.5:1, 0.5:2}>
!shifted = !quant.uniform<i8:f32, 0.5:3>
module attributes {numerics.runtime = "onnxruntime"} {
  func.func @elementwise(%a: !wide, %b: !q) -> (!wide, !wide, !wide, !wide, !wide, f32) {
    %x = quant.dcast %a : !wide to f32
    %y = quant.dcast %b : !q to f32
    %constant = arith.constant 0.3 : f32
    %sum = arith.addf %x, %y : f32
    // expected-warning @below {{ONNX Runtime's kernel needs one 8-bit type, with one scale a tensor}}
    %0 = quant.qcast %sum : f32 to !wide
    %three = arith.addf %sum, %y : f32
    // expected-warning @below {{the runtime has no kernel for such a sum}}
    %1 = quant.qcast %three : f32 to !wide
    %shifted = arith.addf %x, %constant : f32
    // expected-warning @below {{the runtime has no kernel that adds a real constant}}
    %2 = quant.qcast %shifted : f32 to !wide
    %scaled = arith.mulf %x, %constant : f32
    // expected-warning @below {{the runtime has no kernel that multiplies by a real constant}}
    %3 = quant.qcast %scaled : f32 to !wide
    %negated = arith.negf %x : f32
    // expected-warning @below {{no type has its scale, which is not positive and finite}}
    %4 = quant.qcast %negated : f32 to !wide
    // expected-warning @below {{the runtime computes such a sum in floats}}
    %5 = arith.maximumf %x, %y : f32
    return %0, %1, %2, %3, %4, %5 : !wide, !wide, !wide, !wide, !wide, f32
  }

  func.func @grid_along_two_axes(%a: tensor<2x2x!two_axes>) -> tensor<2x2x!two_axes> {
    %x = quant.dcast %a : tensor<2x2x!two_axes> to tensor<2x2xf32>
    %empty = tensor.empty() : tensor<2x2xf32>
    %turned = linalg.transpose ins(%x : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
    // expected-warning @below {{no type has its grid, which changes along several axes}}
    %y = quant.qcast %turned : tensor<2x2xf32> to tensor<2x2x!two_axes>
    return %y : tensor<2x2x!two_axes>
  }

  func.func @softmax_over_several_grids(%a: tensor<2x?x!rows>) -> tensor<2x?x!q> {
    %x = quant.dcast %a : tensor<2x?x!rows> to tensor<2x?xf32>
    %powers = math.exp %x : tensor<2x?xf32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %sum = linalg.reduce ins(%powers : tensor<2x?xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
      (%term: f32, %so_far: f32) {
        %next = arith.addf %term, %so_far : f32
        linalg.yield %next : f32
      }
    %divisors = linalg.broadcast ins(%sum : tensor<f32>) outs(%x : tensor<2x?xf32>) dimensions = [0, 1]
    // expected-warning @below {{its scale varies along axes that are merged with a dynamic one}}
    %shares = arith.divf %powers, %divisors : tensor<2x?xf32>
    %0 = quant.qcast %shares : tensor<2x?xf32> to tensor<2x?x!q>
    return %0 : tensor<2x?x!q>
  }

  func.func @softmax_of_sums(%a: tensor<2x2x!shifted>) -> tensor<2x!q> {
    %x = quant.dcast %a : tensor<2x2x!shifted> to tensor<2x2xf32>
    %zeros = arith.constant dense<0.0> : tensor<2xf32>
    %rows = linalg.reduce ins(%x : tensor<2x2xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1]
      (%term: f32, %so_far: f32) {
        %next = arith.addf %term, %so_far : f32
        linalg.yield %next : f32
      }
    %powers = math.exp %rows : tensor<2xf32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %sum = linalg.reduce ins(%powers : tensor<2xf32>) outs(%zero : tensor<f32>) dimensions = [0]
      (%term: f32, %so_far: f32) {
        %next = arith.addf %term, %so_far : f32
        linalg.yield %next : f32
      }
    %divisors = linalg.broadcast ins(%sum : tensor<f32>) outs(%zeros : tensor<2xf32>) dimensions = [0]
    // expected-warning @below {{no type has both its width and its zero point}}
    %shares = arith.divf %powers, %divisors : tensor<2xf32>
    %y = quant.qcast %shares : tensor<2xf32> to tensor<2x!q>
    return %y : tensor<2x!q>
  }

  // The bias is beyond what f64 counts exactly. But for `keeps_floats`, the layer would be refused.
  func.func @huge_bias(%a: tensor<2x2x!q>) -> tensor<2x2x!q> {
    %x = quant.dcast %a {keeps_floats = true} : tensor<2x2x!q> to tensor<2x2xf32>
    %bias = arith.constant dense<1.0e30> : tensor<2x2xf32>
    %sums = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%bias : tensor<2x2xf32>) -> tensor<2x2xf32>
    // expected-warning @below {{its bias is not near a whole number of the sums' steps}}
    %y = quant.qcast %sums : tensor<2x2xf32> to tensor<2x2x!q>
    return %y : tensor<2x2x!q>
  }

  func.func @as_a_sum_node(%a: tensor<2x!q>, %b: tensor<2x!q>) -> tensor<2x!q> {
    %x = quant.dcast %a {onnx.node = {op = "DequantizeLinear"}} : tensor<2x!q> to tensor<2xf32>
    %y = quant.dcast %b {onnx.node = {op = "DequantizeLinear"}} : tensor<2x!q> to tensor<2xf32>
    // expected-warning @below {{the runtime computes it in floats}}
    %sum = arith.addf %x, %y {onnx.node = {op = "Sum"}} : tensor<2xf32>
    %0 = quant.qcast %sum {onnx.node = {op = "QuantizeLinear"}} : tensor<2xf32> to tensor<2x!q>
    return %0 : tensor<2x!q>
  }
}
