// RUN: quant-opt %s --form-qnn-ops=approximate 2>&1 | filecheck %s

// The stored runtime decides, and the module records what was accepted.

// CHECK:      warning: 'arith.mulf' (scaled) only approximates litert: no kernel sums
// CHECK:      module attributes {numerics.runtime = "litert", numerics.approximate, numerics.fixed_by = ["litert"]}
// CHECK:      quant.qcast %x {rounding = "nearest_away"}
// CHECK-NEXT: qnn.add {{.*}} {runtime = "litert"}
// CHECK:      qnn.weighted_sum

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
module attributes {numerics.runtime = "litert"} {
  func.func @main(%x: tensor<2xf32>) -> !q {
    %codes = quant.qcast %x : tensor<2xf32> to !q
    %real = quant.dcast %codes : !q to tensor<2xf32>
    %sum = arith.addf %real, %real : tensor<2xf32>
    %rounded = quant.qcast %sum : tensor<2xf32> to !q
    %twice = quant.dcast %rounded : !q to tensor<2xf32>
    %factors = arith.constant dense<[0.3, 2.0]> : tensor<2xf32>
    %product = arith.mulf %twice, %factors : tensor<2xf32> loc("scaled")
    %y = quant.qcast %product : tensor<2xf32> to !q
    return %y : !q
  }
}
