// RUN: %verify --form-qnn-ops=explain

// Each reason that `explain` gives for a loop that reduces, and for what is almost a softmax.

!q = !quant.uniform<i8:f32, 0.5>
!per_row = !quant.uniform<i8:f32:0, {0.5, 0.25}>

func.func @products(%a: tensor<2x2x!q>, %b: tensor<2x2x!per_row>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %x = quant.dcast %a : tensor<2x2x!q> to tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %floats = arith.constant dense<[[0.1, 0.2], [0.3, 0.4]]> : tensor<2x2xf32>
  // expected-warning @below {{it has a float constant as an operand, which is not quantized}}
  %0 = linalg.matmul ins(%x, %floats : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  %w = quant.dcast %b : tensor<2x2x!per_row> to tensor<2x2xf32>
  // expected-warning @below {{its scale or zero point changes along an axis that it reduces}}
  %1 = linalg.matmul ins(%x, %w : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0, %1 : tensor<2x2xf32>, tensor<2x2xf32>
}

func.func @reductions(%q: tensor<2x2x!q>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  // expected-warning @below {{it is not a sum, a sum of products or a maximum}}
  %0 = linalg.reduce ins(%x : tensor<2x2xf32>) outs(%ones : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.mulf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %twice = arith.addf %x, %x : tensor<2x2xf32>
  // expected-warning @below {{it takes the maximum of a sum that is not quantized first}}
  %1 = linalg.reduce ins(%twice : tensor<2x2xf32>) outs(%ones : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.maximumf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %starts = arith.constant dense<[0.0, 1.0]> : tensor<2xf32>
  // expected-warning @below {{its maximum does not start from one constant}}
  %2 = linalg.reduce ins(%x : tensor<2x2xf32>) outs(%starts : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.maximumf %term, %so_far : f32
      linalg.yield %next : f32
    }
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

func.func @window_in_the_padding(%q: tensor<1x1x2x2x!q>) -> tensor<1x1x1x2xf32> {
  %x = quant.dcast %q : tensor<1x1x2x2x!q> to tensor<1x1x2x2xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[0, 0, 0, 0] high[0, 0, 0, 2] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %lowest : f32
  } : tensor<1x1x2x2xf32> to tensor<1x1x2x4xf32>
  %window = tensor.empty() : tensor<2x2xf32>
  %start = arith.constant dense<0xFF800000> : tensor<1x1x1x2xf32>
  // expected-warning @below {{one of its windows may lie wholly in the padding}}
  %y = linalg.pooling_nchw_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
    ins(%padded, %window : tensor<1x1x2x4xf32>, tensor<2x2xf32>) outs(%start : tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
  return %y : tensor<1x1x1x2xf32>
}

func.func @scattered_sums(%q: tensor<2x2x!q>) -> tensor<3xf32> {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  // expected-warning @below {{it indexes its result by an expression}}
  %y = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i * 2)>], iterator_types = ["parallel", "reduction"]}
    ins(%x : tensor<2x2xf32>) outs(%zeros : tensor<3xf32>) {
  ^bb0(%term: f32, %so_far: f32):
    %next = arith.addf %term, %so_far : f32
    linalg.yield %next : f32
  } -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// The softmax matcher comes furthest, so its reason stands for all the ops that it has matched.
func.func @sum_from_one(%q: tensor<2x2x!q>) -> tensor<2x2x!q> {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %powers = math.exp %x : tensor<2x2xf32>
  %start = arith.constant dense<1.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x2xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x2xf32>) dimensions = [1]
  // expected-warning @below {{it is almost a softmax, but its sum does not start from 0}}
  %shares = arith.divf %powers, %divisors : tensor<2x2xf32>
  %y = quant.qcast %shares : tensor<2x2xf32> to tensor<2x2x!q>
  return %y : tensor<2x2x!q>
}

func.func @divided_by_the_maximum(%q: tensor<2x2x!q>) -> tensor<2x2x!q> {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %powers = math.exp %x : tensor<2x2xf32>
  %start = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x2xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.maximumf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x2xf32>) dimensions = [1]
  // expected-warning @below {{it is almost a softmax, but it does not divide by a plain sum}}
  %shares = arith.divf %powers, %divisors : tensor<2x2xf32>
  %y = quant.qcast %shares : tensor<2x2xf32> to tensor<2x2x!q>
  return %y : tensor<2x2x!q>
}

func.func @sums_of_the_other_axis(%q: tensor<2x2x!q>) -> tensor<2x2x!q> {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %powers = math.exp %x : tensor<2x2xf32>
  %start = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x2xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x2xf32>) dimensions = [0]
  // expected-warning @below {{it is almost a softmax, but its sum is not that of its exponentials}}
  %shares = arith.divf %powers, %divisors : tensor<2x2xf32>
  %y = quant.qcast %shares : tensor<2x2xf32> to tensor<2x2x!q>
  return %y : tensor<2x2x!q>
}

func.func @axes_apart(%q: tensor<2x2x2x!q>) -> tensor<2x2x2x!q> {
  %x = quant.dcast %q : tensor<2x2x2x!q> to tensor<2x2x2xf32>
  %powers = math.exp %x : tensor<2x2x2xf32>
  %start = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x2x2xf32>) outs(%start : tensor<2xf32>) dimensions = [0, 2]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x2x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x2x2xf32>) dimensions = [0, 2]
  // expected-warning @below {{its softmax is over several axes that cannot be merged}}
  %shares = arith.divf %powers, %divisors : tensor<2x2x2xf32>
  %y = quant.qcast %shares : tensor<2x2x2xf32> to tensor<2x2x2x!q>
  return %y : tensor<2x2x2x!q>
}

func.func @softmax_of_a_sum(%q: tensor<2x2x!q>) -> tensor<2x2x!q> {
  %x = quant.dcast %q : tensor<2x2x!q> to tensor<2x2xf32>
  %twice = arith.addf %x, %x : tensor<2x2xf32>
  %powers = math.exp %twice : tensor<2x2xf32>
  %start = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.reduce ins(%powers : tensor<2x2xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%empty : tensor<2x2xf32>) dimensions = [1]
  // expected-warning @below {{it reads a sum that is not quantized first}}
  %shares = arith.divf %powers, %divisors : tensor<2x2xf32>
  %y = quant.qcast %shares : tensor<2x2xf32> to tensor<2x2x!q>
  return %y : tensor<2x2x!q>
}

func.func @reshaped_softmax(%q: tensor<2x!q>) -> tensor<1x2x!q> {
  %x = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  %row = tensor.expand_shape %x [[0, 1]] output_shape [1, 2] : tensor<2xf32> into tensor<1x2xf32>
  %powers = math.exp %row : tensor<1x2xf32>
  %start = arith.constant dense<0.0> : tensor<1xf32>
  %sums = linalg.reduce ins(%powers : tensor<1x2xf32>) outs(%start : tensor<1xf32>) dimensions = [1]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<1x2xf32>
  %divisors = linalg.broadcast ins(%sums : tensor<1xf32>) outs(%empty : tensor<1x2xf32>) dimensions = [1]
  // expected-warning @below {{it is almost a softmax, but its exponent is not one tensor of the result's shape}}
  %shares = arith.divf %powers, %divisors : tensor<1x2xf32>
  %y = quant.qcast %shares : tensor<1x2xf32> to tensor<1x2x!q>
  return %y : tensor<1x2x!q>
}

func.func @softmax_of_a_dynamic_size(%q: tensor<?x!q>) -> tensor<2x!q> {
  %x = quant.dcast %q : tensor<?x!q> to tensor<?xf32>
  %powers = math.exp %x : tensor<?xf32>
  %start = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce ins(%powers : tensor<?xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%term: f32, %so_far: f32) {
      %next = arith.addf %term, %so_far : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : tensor<2xf32>
  // expected-warning @below {{its softmax changes which sizes are dynamic}}
  %shares = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    ins(%powers, %sum : tensor<?xf32>, tensor<f32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%power: f32, %divisor: f32, %unused: f32):
    %share = arith.divf %power, %divisor : f32
    linalg.yield %share : f32
  } -> tensor<2xf32>
  %y = quant.qcast %shares : tensor<2xf32> to tensor<2x!q>
  return %y : tensor<2x!q>
}

func.func @reversed_sum(%q: tensor<2x!q>) -> tensor<2x!q> {
  %x = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  %powers = math.exp %x : tensor<2xf32>
  %start = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.generic {indexing_maps = [affine_map<(i) -> (1 - i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
    ins(%powers, %powers : tensor<2xf32>, tensor<2xf32>) outs(%start : tensor<f32>) {
  ^bb0(%term: f32, %unused: f32, %so_far: f32):
    %next = arith.addf %term, %so_far : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  %empty = tensor.empty() : tensor<2xf32>
  %divisors = linalg.broadcast ins(%sum : tensor<f32>) outs(%empty : tensor<2xf32>) dimensions = [0]
  // expected-warning @below {{it indexes a tensor by an expression}}
  %shares = arith.divf %powers, %divisors : tensor<2xf32>
  %y = quant.qcast %shares : tensor<2xf32> to tensor<2x!q>
  return %y : tensor<2x!q>
}
