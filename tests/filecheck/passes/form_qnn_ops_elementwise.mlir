// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// Arithmetic on tensors, in `arith`, in named `linalg` ops or in the body of a loop.

!a = !quant.uniform<i8:f32, 0.5:2>
!b = !quant.uniform<u8:f32, 0.25:100>
!y = !quant.uniform<i8:f32, 0.75:-3>

// CHECK-LABEL: @add_sub_mul
// CHECK-NEXT: qnn.add %a, %b :
// CHECK-NEXT: qnn.sub %b, %a :
// CHECK-NEXT: qnn.mul %a, %b :
func.func @add_sub_mul(%a: tensor<4x!a>, %b: tensor<4x!b>) -> (tensor<4x!y>, tensor<4x!y>, tensor<4x!y>) {
  %lhs = quant.dcast %a : tensor<4x!a> to tensor<4xf32>
  %rhs = quant.dcast %b : tensor<4x!b> to tensor<4xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %sum = linalg.add ins(%lhs, %rhs : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  %0 = quant.qcast %sum : tensor<4xf32> to tensor<4x!y>
  %negated = arith.negf %lhs : tensor<4xf32>
  %difference = arith.addf %negated, %rhs : tensor<4xf32>
  %1 = quant.qcast %difference : tensor<4xf32> to tensor<4x!y>
  %product = arith.mulf %lhs, %rhs : tensor<4xf32>
  %2 = quant.qcast %product : tensor<4xf32> to tensor<4x!y>
  return %0, %1, %2 : tensor<4x!y>, tensor<4x!y>, tensor<4x!y>
}

// A loop's maps become broadcasting, and a ReLU, here a comparison and a select, becomes `min`.
// CHECK-LABEL: @broadcast_add_and_relu
// CHECK: qnn.add %a, %{{.*}} {min = 0.000000e+00 : f64} : (tensor<2x3x{{.*}}, tensor<2x1x
func.func @broadcast_add_and_relu(%a: tensor<2x3x!a>, %b: tensor<2x!b>) -> tensor<2x3x!y> {
  %lhs = quant.dcast %a : tensor<2x3x!a> to tensor<2x3xf32>
  %rhs = quant.dcast %b : tensor<2x!b> to tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x3xf32>
  %result = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%lhs, %rhs : tensor<2x3xf32>, tensor<2xf32>) outs(%empty : tensor<2x3xf32>) {
  ^bb0(%l: f32, %r: f32, %unused: f32):
    %sum = arith.addf %l, %r : f32
    %is_positive = arith.cmpf ugt, %sum, %zero : f32
    %relu = arith.select %is_positive, %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<2x3xf32>
  %y = quant.qcast %result : tensor<2x3xf32> to tensor<2x3x!y>
  return %y : tensor<2x3x!y>
}

// CHECK-LABEL: @other_grid
// CHECK-NEXT: qnn.requantize %a :
// CHECK-NEXT: qnn.requantize %a :
func.func @other_grid(%a: tensor<2x!a>) -> (tensor<2x!y>, tensor<2x!quant.uniform<i8:f32:0, {0.75, 3.0}>>) {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %y = quant.qcast %x : tensor<2xf32> to tensor<2x!y>
  %z = quant.qcast %x : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32:0, {0.75, 3.0}>>
  return %y, %z : tensor<2x!y>, tensor<2x!quant.uniform<i8:f32:0, {0.75, 3.0}>>
}

// Factors go into the input's scales, and their signs into the weights.
// CHECK-LABEL: @batch_normalization
// CHECK: quant.scast {{.*}}<i8:f32:0, {1.500000e+00:2,1.250000e-01:2}>>
// CHECK-NEXT: qnn.weighted_sum %{{.*}} {weights = [dense<[1.000000e+00, -1.000000e+00]> : tensor<2xf64>], offset = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf64>}
func.func @batch_normalization(%a: tensor<2x!a>) -> tensor<2x!y> {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %gamma = arith.constant dense<[3.0, -0.25]> : tensor<2xf32>
  %beta = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %scaled = arith.mulf %gamma, %x : tensor<2xf32>
  %shifted = arith.addf %scaled, %beta : tensor<2xf32>
  %y = quant.qcast %shifted : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

// No type has a scale of zero, so such factors stay weights.
// CHECK-LABEL: @factor_of_zero
// CHECK: qnn.weighted_sum %{{.*}} {weights = [dense<[1.500000e+00, 0.000000e+00]>
func.func @factor_of_zero(%a: tensor<2x!a>) -> tensor<2x!y> {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %factors = arith.constant dense<[3.0, 0.0]> : tensor<2xf32>
  %scaled = arith.mulf %x, %factors : tensor<2xf32>
  %y = quant.qcast %scaled : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

// CHECK-LABEL: @sum_of_three
// CHECK-NEXT: qnn.weighted_sum %a, %b, %c
func.func @sum_of_three(%a: !a, %b: !b, %c: !y) -> !y {
  %0 = quant.dcast %a : !a to f32
  %1 = quant.dcast %b : !b to f32
  %2 = quant.dcast %c : !y to f32
  %two = arith.addf %0, %1 : f32
  %three = arith.addf %two, %2 : f32
  %y = quant.qcast %three : f32 to !y
  return %y : !y
}

// Without a runtime, a PReLU is x * slope + max(x, 0) * (1 - slope).
// CHECK-LABEL: @prelu
// CHECK: qnn.weighted_sum
func.func @prelu(%a: tensor<2x!a>) -> tensor<2x!y> {
  %x = quant.dcast %a : tensor<2x!a> to tensor<2xf32>
  %slopes = arith.constant dense<[0.25, 0.125]> : tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2xf32>
  %result = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    ins(%x, %slopes : tensor<2xf32>, tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%element: f32, %slope: f32, %unused: f32):
    %is_negative = arith.cmpf olt, %element, %zero : f32
    %leak = arith.mulf %element, %slope : f32
    %chosen = arith.select %is_negative, %leak, %element : f32
    linalg.yield %chosen : f32
  } -> tensor<2xf32>
  %y = quant.qcast %result : tensor<2xf32> to tensor<2x!y>
  return %y : tensor<2x!y>
}

// Codes of one grid are compared as they are. Others first meet on a grid of 24 bits.
// CHECK-LABEL: @minimum_and_maximum
// CHECK: qnn.weighted_sum %a {{.*}}<i32:f64
// CHECK: qnn.weighted_sum %c {{.*}}<i32:f64
// CHECK: qnn.requantize
func.func @minimum_and_maximum(%a: tensor<4x!a>, %b: tensor<4x!a>, %c: tensor<4x!b>) -> (tensor<4x!a>, tensor<4x!y>) {
  %0 = quant.dcast %a : tensor<4x!a> to tensor<4xf32>
  %1 = quant.dcast %b : tensor<4x!a> to tensor<4xf32>
  %2 = quant.dcast %c : tensor<4x!b> to tensor<4xf32>
  %least = arith.minimumf %0, %1 : tensor<4xf32>
  %y = quant.qcast %least : tensor<4xf32> to tensor<4x!a>
  %greatest = arith.maximumf %0, %2 : tensor<4xf32>
  %z = quant.qcast %greatest : tensor<4xf32> to tensor<4x!y>
  return %y, %z : tensor<4x!a>, tensor<4x!y>
}

!half = !quant.uniform<i8:f16, 0.5>

// Widening, and going back to the expressed type, count for nothing.
// CHECK-LABEL: @computed_in_f32
// CHECK-NEXT: qnn.add %a, %b :
func.func @computed_in_f32(%a: !half, %b: !half) -> !half {
  %0 = quant.dcast %a : !half to f16
  %1 = quant.dcast %b : !half to f16
  %lhs = arith.extf %0 : f16 to f32
  %rhs = arith.extf %1 : f16 to f32
  %sum = arith.addf %lhs, %rhs : f32
  %narrow = arith.truncf %sum : f32 to f16
  %y = quant.qcast %narrow : f16 to !half
  return %y : !half
}
