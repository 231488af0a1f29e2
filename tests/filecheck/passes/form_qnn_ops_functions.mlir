// RUN: quant-opt %s --form-qnn-ops=explain --verify-diagnostics | filecheck %s

// Tables, named activations and softmax.

!x = !quant.uniform<i8:f32, 0.0625:2>
!wide = !quant.uniform<i16:f32, 0.000244140625>
!share = !quant.uniform<i8:f32, 0.00390625:-128>

// Any function of one 8-bit code is a table. These are the squares of -2, -1, 0 and 1, plus 1.
// CHECK-LABEL: @table
// CHECK-NEXT: qnn.lookup %q {numerics.fixed_by = "own", table = dense<[5, 2, 1, 2]> : tensor<4xi8>
func.func @table(%q: tensor<4x!quant.uniform<i2:f32, 1.0>>) -> tensor<4x!quant.uniform<i8:f32, 1.0>> {
  %x = quant.dcast %q : tensor<4x!quant.uniform<i2:f32, 1.0>> to tensor<4xf32>
  %square = arith.mulf %x, %x : tensor<4xf32>
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %sum = arith.addf %square, %ones : tensor<4xf32>
  %y = quant.qcast %sum : tensor<4xf32> to tensor<4x!quant.uniform<i8:f32, 1.0>>
  return %y : tensor<4x!quant.uniform<i8:f32, 1.0>>
}

// CHECK-LABEL: @table_of_a_loop
// CHECK-NEXT: qnn.lookup %q
// CHECK-NEXT: return
func.func @table_of_a_loop(%q: tensor<4x!x>) -> tensor<4x!x> {
  %x = quant.dcast %q : tensor<4x!x> to tensor<4xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %waves = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%element: f32, %unused: f32):
    %sine = math.sin %element : f32
    %product = arith.mulf %element, %sine : f32
    linalg.yield %product : f32
  } -> tensor<4xf32>
  %y = quant.qcast %waves : tensor<4xf32> to tensor<4x!x>
  return %y : tensor<4x!x>
}

// With 16 bits, a function must have a name. It is known by its values, in whatever spelling.
// CHECK-LABEL: @logistic
// CHECK-NEXT: qnn.activation %q {function = "logistic"}
// CHECK-NEXT: qnn.activation %q {function = "logistic"}
// CHECK-NEXT: qnn.activation %q {function = "tanh"}
func.func @logistic(%q: !wide) -> (!wide, !wide, !wide) {
  %x = quant.dcast %q : !wide to f32
  %one = arith.constant 1.0 : f32
  %negated = arith.negf %x : f32
  %power = math.exp %negated : f32
  %divisor = arith.addf %one, %power : f32
  %by_exp = arith.divf %one, %divisor : f32
  %a = quant.qcast %by_exp : f32 to !wide
  %half = arith.constant 0.5 : f32
  %halved = arith.mulf %x, %half : f32
  %tanh = math.tanh %halved : f32
  %shifted = arith.addf %tanh, %one : f32
  %by_tanh = arith.mulf %shifted, %half : f32
  %b = quant.qcast %by_tanh : f32 to !wide
  %plain = math.tanh %x : f32
  %c = quant.qcast %plain : f32 to !wide
  return %a, %b, %c : !wide, !wide, !wide
}

// CHECK-LABEL: @hard_swish
// CHECK-NEXT: qnn.activation %q {function = "hard_swish"}
func.func @hard_swish(%q: !wide) -> !wide {
  %x = quant.dcast %q : !wide to f32
  %zero = arith.constant 0.0 : f32
  %three = arith.constant 3.0 : f32
  %six = arith.constant 6.0 : f32
  %shifted = arith.addf %x, %three : f32
  %relu = arith.maximumf %shifted, %zero : f32
  %relu6 = arith.minimumf %relu, %six : f32
  %product = arith.mulf %x, %relu6 : f32
  %swish = arith.divf %product, %six : f32
  %y = quant.qcast %swish : f32 to !wide
  return %y : !wide
}

// CHECK-LABEL: @leaky_relu
// CHECK-NEXT: qnn.activation %q {function = "leaky_relu", alpha = {{0.1000000.*}} : f64}
func.func @leaky_relu(%q: !wide) -> !wide {
  %x = quant.dcast %q : !wide to f32
  %zero = arith.constant 0.0 : f32
  %alpha = arith.constant 0.1 : f32
  %is_negative = arith.cmpf olt, %x, %zero : f32
  %leak = arith.mulf %x, %alpha : f32
  %chosen = arith.select %is_negative, %leak, %x : f32
  %y = quant.qcast %chosen : f32 to !wide
  return %y : !wide
}

// CHECK-LABEL: @leaky_relu_in_fixed_point
// CHECK: qnn.weighted_sum {{.*}}rounding = "nearest_even"
func.func @leaky_relu_in_fixed_point(%q: !wide) -> !wide {
  %x = quant.dcast %q : !wide to f32
  %zero = arith.constant 0.0 : f32
  %alpha = arith.constant 0.25 : f32
  %is_negative = arith.cmpf olt, %x, %zero : f32
  %leak = arith.mulf %x, %alpha : f32
  %chosen = arith.select %is_negative, %leak, %x : f32
  %y = quant.qcast %chosen : f32 to !wide
  return %y : !wide
}

// exp(x - max(x)) / sum(exp(x - max(x))), with one op for each step.
// CHECK-LABEL: @softmax
// CHECK-NEXT: qnn.softmax %q {axis = 1 : i64}
// CHECK-NEXT: return
func.func @softmax(%q: tensor<2x4x!x>) -> tensor<2x4x!share> {
  %x = quant.dcast %q : tensor<2x4x!x> to tensor<2x4xf32>
  %empty = tensor.empty() : tensor<2x4xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
  %largest = linalg.reduce ins(%x : tensor<2x4xf32>) outs(%lowest : tensor<2xf32>) dimensions = [1]
    (%element: f32, %so_far: f32) {
      %next = arith.maximumf %element, %so_far : f32
      linalg.yield %next : f32
    }
  %shifts = linalg.broadcast ins(%largest : tensor<2xf32>) outs(%empty : tensor<2x4xf32>) dimensions = [1]
  %shifted = arith.subf %x, %shifts : tensor<2x4xf32>
  %powers = math.exp %shifted : tensor<2x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x4xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x4xf32>) dimensions = [1]
  %shares = arith.divf %powers, %divisors : tensor<2x4xf32>
  %y = quant.qcast %shares : tensor<2x4xf32> to tensor<2x4x!share>
  return %y : tensor<2x4x!share>
}

// The maximum may be left out, and a product with the reciprocal may stand for the division.
// CHECK-LABEL: @softmax_by_a_reciprocal
// CHECK-NEXT: qnn.softmax %q {axis = 0 : i64}
// CHECK-NEXT: return
func.func @softmax_by_a_reciprocal(%q: tensor<4x2x!x>) -> tensor<4x2x!share> {
  %x = quant.dcast %q : tensor<4x2x!x> to tensor<4x2xf32>
  %powers = math.exp %x : tensor<4x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<4x2xf32>) outs(%zeros : tensor<2xf32>) dimensions = [0]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  %reciprocals = arith.divf %ones, %sums : tensor<2xf32>
  %empty = tensor.empty() : tensor<4x2xf32>
  %shares = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%powers, %reciprocals : tensor<4x2xf32>, tensor<2xf32>) outs(%empty : tensor<4x2xf32>) {
  ^bb0(%power: f32, %reciprocal: f32, %unused: f32):
    %share = arith.mulf %reciprocal, %power : f32
    linalg.yield %share : f32
  } -> tensor<4x2xf32>
  %y = quant.qcast %shares : tensor<4x2xf32> to tensor<4x2x!share>
  return %y : tensor<4x2x!share>
}

// Neighbouring axes are merged into the one that the op takes.
// CHECK-LABEL: @softmax_over_two_axes
// CHECK: tensor.collapse_shape
// CHECK: qnn.softmax %{{.*}} {axis = 1 : i64} : (tensor<2x12x
// CHECK: tensor.expand_shape
func.func @softmax_over_two_axes(%q: tensor<2x3x4x!x>) -> tensor<2x3x4x!share> {
  %x = quant.dcast %q : tensor<2x3x4x!x> to tensor<2x3x4xf32>
  %powers = math.exp %x : tensor<2x3x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x3x4xf32>) outs(%zeros : tensor<2xf32>) dimensions = [1, 2]
    (%term: f32, %sum: f32) {
      %next = arith.addf %term, %sum : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x3x4xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x3x4xf32>) dimensions = [1, 2]
  %shares = arith.divf %powers, %divisors : tensor<2x3x4xf32>
  %y = quant.qcast %shares : tensor<2x3x4xf32> to tensor<2x3x4x!share>
  return %y : tensor<2x3x4x!share>
}
