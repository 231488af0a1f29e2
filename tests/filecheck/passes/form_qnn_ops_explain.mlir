// RUN: %verify --form-qnn-ops=explain

// Each reason that `explain` gives for a cast, for arithmetic or for a move. An op behind one that
// stays in floats has nothing to add, so each function has a warning for each of its causes.

!q = !quant.uniform<i8:f32, 0.5>
!wide = !quant.uniform<i16:f32, 0.5>

func.func @quantizers(%q: !q) -> (!q, !q, !quant.uniform<f8E4M3FN:f32, 0.5>, f32) {
  %x = quant.dcast %q : !q to f32
  // expected-warning @below {{the model asks for floats before it}}
  %0 = quant.qcast %x {keeps_floats = true} : f32 to !q
  %wide = quant.qcast %x : f32 to !wide
  %y = quant.dcast %wide : !wide to f32
  // expected-warning @below {{it rounds up, and fixed point rounds to nearest}}
  %1 = quant.qcast %y {rounding = "up", precision = f16} : f32 to !q
  // expected-warning @below {{has no integer grid}}
  %2 = quant.qcast %x : f32 to !quant.uniform<f8E4M3FN:f32, 0.5>
  // expected-warning @below {{its result is not quantized}}
  %3 = arith.addf %x, %x : f32
  return %0, %1, %2, %3 : !q, !q, !quant.uniform<f8E4M3FN:f32, 0.5>, f32
}

!far = !quant.uniform<i8:f32, 0.5:8589934592>
func.func @dequantizers(%a: tensor<*x!q>, %b: !far) -> (tensor<*xf32>, f32) {
  // expected-warning @below {{is not a ranked tensor}}
  %0 = quant.dcast %a : tensor<*x!q> to tensor<*xf32>
  // expected-warning @below {{its zero point is beyond 32 bits}}
  %1 = quant.dcast %b : !far to f32
  return %0, %1 : tensor<*xf32>, f32
}

!blocks = !quant.uniform<i4:f32:{0:512, 1:512}, {{0.5, 0.25}, {0.125, 1.0}}>
func.func @large_weights_in_blocks() -> tensor<1024x1024xf32> {
  %codes = arith.constant dense<1> : tensor<1024x1024xi4>
  %typed = quant.scast %codes : tensor<1024x1024xi4> to tensor<1024x1024x!blocks>
  // expected-warning @below {{its weights have a scale for each block, and stay packed}}
  %w = quant.dcast %typed : tensor<1024x1024x!blocks> to tensor<1024x1024xf32>
  return %w : tensor<1024x1024xf32>
}

func.func @arithmetic(%a: !q, %b: !q, %float: f32) -> (f32, f32, f32, f32, f32, f16) {
  %x = quant.dcast %a : !q to f32
  %y = quant.dcast %b : !q to f32
  %nan = arith.constant 0x7FC00000 : f32
  // expected-warning @below {{it has no integer form}}
  %0 = math.atan2 %x, %y : f32
  %is_equal = arith.cmpf oeq, %x, %y : f32
  // expected-warning @below {{'arith.select' has no integer form}}
  %1 = arith.select %is_equal, %x, %y : f32
  // expected-warning @below {{it has an operand that is neither dequantized nor constant}}
  %2 = arith.addf %x, %float : f32
  // expected-warning @below {{it divides by something other than a non-zero constant}}
  %3 = arith.divf %x, %y : f32
  // expected-warning @below {{it compares with NaN}}
  %4 = arith.maximumf %x, %nan : f32
  // expected-warning @below {{it rounds to f16 on the way}}
  %5 = arith.truncf %x : f32 to f16
  return %0, %1, %2, %3, %4, %5 : f32, f32, f32, f32, f32, f16
}

// A quantizer after the first op would let each of these form.
func.func @missing_quantizers(%a: !q, %b: !q) -> (f32, f32, f32, f32, f32) {
  %x = quant.dcast %a : !q to f32
  %y = quant.dcast %b : !q to f32
  %six = arith.constant 6.0 : f32
  %clamped = arith.minimumf %x, %six : f32
  // expected-warning @below {{it adds to a clamped value that is not quantized first}}
  %0 = arith.addf %clamped, %y : f32
  // expected-warning @below {{it scales a clamped value that is not quantized first}}
  %1 = arith.negf %clamped : f32
  // expected-warning @below {{it reads a clamped value that is not quantized first}}
  %2 = arith.mulf %clamped, %y : f32
  %two = arith.addf %x, %y : f32
  // expected-warning @below {{it reads a sum that is not quantized first}}
  %3 = arith.mulf %two, %y : f32
  %d3 = quant.dcast %a : !q to f32
  %sum3 = arith.addf %two, %d3 : f32
  %d4 = quant.dcast %a : !q to f32
  %sum4 = arith.addf %sum3, %d4 : f32
  %d5 = quant.dcast %a : !q to f32
  %sum5 = arith.addf %sum4, %d5 : f32
  %d6 = quant.dcast %a : !q to f32
  %sum6 = arith.addf %sum5, %d6 : f32
  %d7 = quant.dcast %a : !q to f32
  %sum7 = arith.addf %sum6, %d7 : f32
  %d8 = quant.dcast %a : !q to f32
  %sum8 = arith.addf %sum7, %d8 : f32
  %d9 = quant.dcast %a : !q to f32
  // expected-warning @below {{it sums more than 8 quantized tensors}}
  %4 = arith.addf %sum8, %d9 : f32
  return %0, %1, %2, %3, %4 : f32, f32, f32, f32, f32
}

func.func @prelu_with_a_varying_slope(%a: !q, %b: !q) -> f32 {
  %x = quant.dcast %a : !q to f32
  %slope = quant.dcast %b : !q to f32
  %zero = arith.constant 0.0 : f32
  %is_negative = arith.cmpf olt, %x, %zero : f32
  %leak = arith.mulf %x, %slope : f32
  // expected-warning @below {{its slope is not constant}}
  %y = arith.select %is_negative, %leak, %x : f32
  return %y : f32
}

!i32 = !quant.uniform<i32:f32, 1.0>
!fine = !quant.uniform<i16:f32, 1.0e-9>
func.func @ranges(%a: !i32, %b: !q, %c: !wide) -> (f32, !q, f32, !fine) {
  %huge = quant.dcast %a : !i32 to f32
  %x = quant.dcast %b : !q to f32
  %y = quant.dcast %c : !wide to f32
  // expected-warning @below {{its sums could overflow 64 bits}}
  %0 = arith.mulf %huge, %huge : f32
  %infinity = arith.constant 0x7F800000 : f32
  %infinite = arith.addf %y, %infinity : f32
  // expected-warning @below {{its constants are not finite}}
  %1 = quant.qcast %infinite : f32 to !q
  // expected-warning @below {{its operands have no common grid}}
  %2 = arith.maximumf %infinite, %x : f32
  %tenth = arith.constant 0.1 : f32
  %small = arith.mulf %y, %tenth : f32
  %greater = arith.maximumf %x, %small : f32
  // expected-warning @below {{its steps are too fine for values of such different scales}}
  %3 = quant.qcast %greater : f32 to !fine
  return %0, %1, %2, %3 : f32, !q, f32, !fine
}

func.func @constant_result() -> tensor<2x!q> {
  %codes = arith.constant dense<[1, 2]> : tensor<2xi8>
  %typed = quant.scast %codes : tensor<2xi8> to tensor<2x!q>
  %x = quant.dcast %typed : tensor<2x!q> to tensor<2xf32>
  %twice = arith.addf %x, %x : tensor<2xf32>
  // expected-warning @below {{it quantizes a constant}}
  %y = quant.qcast %twice : tensor<2xf32> to tensor<2x!q>
  return %y : tensor<2x!q>
}

func.func @constants_alone() -> tensor<2xf32> {
  %codes = arith.constant dense<[1, 2]> : tensor<2xi8>
  %typed = quant.scast %codes : tensor<2xi8> to tensor<2x!q>
  %x = quant.dcast %typed : tensor<2x!q> to tensor<2xf32>
  %floats = arith.constant dense<[0.25, 3.0]> : tensor<2xf32>
  // The loop reads no element of %x.
  // expected-warning @below {{it has only float constants as operands}}
  %y = linalg.max ins(%floats, %floats : tensor<2xf32>, tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

func.func @functions(%a: tensor<2x!wide>, %b: tensor<2x!i32>) -> (tensor<2x!q>, tensor<2x!q>, tensor<2x!q>) {
  %x = quant.dcast %a : tensor<2x!wide> to tensor<2xf32>
  // expected-warning @below {{it is no named activation, and a table would take more than 8 bits}}
  %sine = math.sin %x : tensor<2xf32>
  %0 = quant.qcast %sine : tensor<2xf32> to tensor<2x!q>
  %y = quant.dcast %b : tensor<2x!i32> to tensor<2xf32>
  // expected-warning @below {{an activation takes at most 16 bits}}
  %tanh = math.tanh %y : tensor<2xf32>
  %1 = quant.qcast %tanh : tensor<2xf32> to tensor<2x!q>
  // expected-warning @below {{a table of more than 8 bits would be too large}}
  %cosine = math.cos %x : tensor<2xf32>
  %2 = quant.qcast %cosine {rounding = "up"} : tensor<2xf32> to tensor<2x!q>
  return %0, %1, %2 : tensor<2x!q>, tensor<2x!q>, tensor<2x!q>
}

#same = affine_map<(i) -> (i)>
func.func @loops(%a: tensor<2x2x!q>, %b: tensor<2x!q>, %float: f32) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %matrix = quant.dcast %a : tensor<2x2x!q> to tensor<2x2xf32>
  %vector = quant.dcast %b : tensor<2x!q> to tensor<2xf32>
  %empty = tensor.empty() : tensor<2xf32>
  // expected-warning @below {{it reads a diagonal}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, #same], iterator_types = ["parallel"]}
    ins(%matrix : tensor<2x2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%x: f32, %unused: f32):
    linalg.yield %x : f32
  } -> tensor<2xf32>
  // expected-warning @below {{its indexing is not a permutation or a broadcast}}
  %1 = linalg.generic {indexing_maps = [affine_map<(i) -> (1 - i)>, #same], iterator_types = ["parallel"]}
    ins(%vector : tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%x: f32, %unused: f32):
    linalg.yield %x : f32
  } -> tensor<2xf32>
  // expected-warning @below {{it uses a float that is only known at run time}}
  %2 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
    ins(%vector : tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%x: f32, %unused: f32):
    %product = arith.mulf %x, %float : f32
    linalg.yield %product : f32
  } -> tensor<2xf32>
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

// The scale would be a table of 21^3 numbers times another.
!cube = tensor<21x21x21xf32>
!six_axes = tensor<21x21x21x21x21x21xf32>
func.func @huge_table(%q: tensor<!q>) -> !six_axes {
  %x = quant.dcast %q : tensor<!q> to tensor<f32>
  %v = arith.constant dense<[1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15., 16., 17., 18., 19., 20., 21.]> : tensor<21xf32>
  %small = tensor.empty() : !cube
  %cube = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i)>, affine_map<(i, j, k) -> (j)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j, k)>],
    iterator_types = ["parallel", "parallel", "parallel"]
  } ins(%v, %v, %v : tensor<21xf32>, tensor<21xf32>, tensor<21xf32>) outs(%small : !cube) {
  ^bb0(%a: f32, %b: f32, %c: f32, %unused: f32):
    %ab = arith.addf %a, %b : f32
    %abc = arith.addf %ab, %c : f32
    linalg.yield %abc : f32
  } -> !cube
  %large = tensor.empty() : !six_axes
  // expected-warning @below {{its constants would be too large}}
  %y = linalg.generic {
    indexing_maps = [affine_map<(i, j, k, l, m, n) -> ()>, affine_map<(i, j, k, l, m, n) -> (i, j, k)>, affine_map<(i, j, k, l, m, n) -> (l, m, n)>, affine_map<(i, j, k, l, m, n) -> (i, j, k, l, m, n)>],
    iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]
  } ins(%x, %cube, %cube : tensor<f32>, !cube, !cube) outs(%large : !six_axes) {
  ^bb0(%element: f32, %a: f32, %b: f32, %unused: f32):
    %once = arith.mulf %element, %a : f32
    %twice = arith.mulf %once, %b : f32
    linalg.yield %twice : f32
  } -> !six_axes
  return %y : !six_axes
}

func.func @padding(%q: tensor<2x!q>, %float: f32) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %x = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  // expected-warning @below {{its padding is not constant}}
  %0 = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %float : f32
  } : tensor<2xf32> to tensor<3xf32>
  %one = arith.constant 1.0 : f32
  // expected-warning @below {{it pads with 1, which is neither zero nor the lowest float}}
  %1 = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %one : f32
  } : tensor<2xf32> to tensor<3xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %for_a_maximum = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %lowest : f32
  } : tensor<2xf32> to tensor<3xf32>
  // expected-warning @below {{it reads padding of -infinity}}
  %2 = arith.negf %for_a_maximum : tensor<3xf32>
  return %0, %1, %2 : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}

!per_axis = !quant.uniform<i8:f32:0, {0.5, 0.25}>
func.func @moves_along_the_scales(%q: tensor<2x!per_axis>, %places: tensor<2xindex>) -> (tensor<3xf32>, tensor<1xf32>, tensor<2xf32>) {
  %x = quant.dcast %q : tensor<2x!per_axis> to tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  // expected-warning @below {{it pads an axis along which the scale changes}}
  %0 = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<2xf32> to tensor<3xf32>
  // expected-warning @below {{it slices, or merges with a dynamic axis, an axis whose scale varies}}
  %1 = tensor.extract_slice %x[1] [1] [1] : tensor<2xf32> to tensor<1xf32>
  %empty = tensor.empty() : tensor<2xf32>
  // expected-warning @below {{it gathers elements whose scales differ}}
  %2 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
    ins(%places : tensor<2xindex>) outs(%empty : tensor<2xf32>) {
  ^bb0(%place: index, %unused: f32):
    %element = tensor.extract %x[%place] : tensor<2xf32>
    linalg.yield %element : f32
  } -> tensor<2xf32>
  return %0, %1, %2 : tensor<3xf32>, tensor<1xf32>, tensor<2xf32>
}

func.func @other_moves(%q: tensor<2x!q>, %places: tensor<2xf32>) -> (tensor<*xf32>, tensor<2x2xf32>, tensor<2xf32>) {
  %x = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
  // expected-warning @below {{it forgets the rank}}
  %0 = tensor.cast %x : tensor<2xf32> to tensor<*xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  // expected-warning @below {{it inserts a slice of a lower rank}}
  %1 = tensor.insert_slice %x into %zeros[0, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<2x2xf32>
  %empty = tensor.empty() : tensor<2xf32>
  // expected-warning @below {{it computes its indices from floats}}
  %2 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
    ins(%places : tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%place: f32, %unused: f32):
    %whole = arith.fptosi %place : f32 to i32
    %index = arith.index_cast %whole : i32 to index
    %element = tensor.extract %x[%index] : tensor<2xf32>
    linalg.yield %element : f32
  } -> tensor<2xf32>
  return %0, %1, %2 : tensor<*xf32>, tensor<2x2xf32>, tensor<2xf32>
}
