// RUN: quant-opt %s --lower-quant-ops | filecheck %s
// RUN: quant-opt %s --lower-quant-ops=rounding=nearest_away | filecheck %s --check-prefix=AWAY
// RUN: quant-opt %s --lower-quant-ops --mlir-print-debuginfo | filecheck %s --check-prefix=LOC

!q = !quant.uniform<i8:f32, 0.5:3>

// CHECK-LABEL: @scalar
// CHECK: arith.divf %x
// CHECK: math.roundeven
// CHECK: arith.addf
// CHECK: arith.maxnumf
// CHECK: arith.minnumf
// CHECK: %[[CODE:.*]] = arith.fptosi
// CHECK-NEXT: quant.scast %[[CODE]] : i8 to !quant.uniform
// AWAY: math.round %
// LOC: arith.divf {{.*}} loc("model.py":7:1)
// LOC: arith.fptosi {{.*}} loc("model.py":7:1)
func.func @scalar(%x: f32) -> !q {
  %q = quant.qcast %x : f32 to !q loc("model.py":7:1)
  return %q : !q
}

// CHECK-LABEL: @f16_with_8_bits_stays
// CHECK-NOT: f32
// CHECK: arith.fptoui %{{.*}} : f16 to i8
func.func @f16_with_8_bits_stays(%x: f16) -> !quant.uniform<u8:f16, 0.5> {
  %q = quant.qcast %x : f16 to !quant.uniform<u8:f16, 0.5>
  return %q : !quant.uniform<u8:f16, 0.5>
}

// CHECK-LABEL: @bf16_with_16_bits_is_promoted
// CHECK: arith.extf %x : bf16 to f32
// CHECK: arith.fptosi %{{.*}} : f32 to i16
// CHECK: arith.mulf %{{.*}} : f32
// CHECK: arith.truncf %{{.*}} : f32 to bf16
func.func @bf16_with_16_bits_is_promoted(%x: bf16) -> bf16 {
  %q = quant.qcast %x : bf16 to !quant.uniform<i16:bf16, 0.5>
  %y = quant.dcast %q : !quant.uniform<i16:bf16, 0.5> to bf16
  return %y : bf16
}

// CHECK-LABEL: @a_bias_subtracts_as_integers
// CHECK: arith.subi %{{.*}} : i64
// CHECK: arith.sitofp %{{.*}} : i64 to f32
func.func @a_bias_subtracts_as_integers(%q: !quant.uniform<i32:f32, 0.5:1>) -> f32 {
  %y = quant.dcast %q : !quant.uniform<i32:f32, 0.5:1> to f32
  return %y : f32
}

!axis = !quant.uniform<i8:f32:1, {0.5, 2.0}>

// CHECK-LABEL: @a_pair_is_one_loop
// CHECK: tensor.dim %x
// CHECK: linalg.generic {{.*}} affine_map<(d0, d1) -> (d1)>
// CHECK-NOT: linalg.generic
// CHECK-NOT: xi8>
// CHECK: return
func.func @a_pair_is_one_loop(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %q = quant.qcast %x : tensor<?x2xf32> to tensor<?x2x!axis>
  %y = quant.dcast %q : tensor<?x2x!axis> to tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

!blocks = !quant.uniform<i4:f32:{0:4}, {0.5, 2.0}>

// CHECK-LABEL: @blocks_are_an_axis_of_their_own
// CHECK: tensor.expand_shape {{.*}} : tensor<8xi4> into tensor<2x4xi4>
// CHECK: linalg.generic {{.*}} affine_map<(d0, d1) -> (d0)>
// CHECK: tensor.collapse_shape
func.func @blocks_are_an_axis_of_their_own(%q: tensor<8x!blocks>) -> tensor<8xf32> {
  %y = quant.dcast %q : tensor<8x!blocks> to tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @a_rank_follows_from_the_producer
// CHECK: linalg.generic {{.*}} ins(%x : tensor<3xf32>)
// CHECK: tensor.cast %{{.*}} : tensor<3xf32> to tensor<*xf32>
func.func @a_rank_follows_from_the_producer(%x: tensor<3xf32>) -> tensor<*xf32> {
  %unranked = tensor.cast %x : tensor<3xf32> to tensor<*xf32>
  %y = quant.const_fake_quant %unranked {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<*xf32>
  return %y : tensor<*xf32>
}

// CHECK-LABEL: @operands_on_two_axes
// CHECK: affine_map<(d0, d1, d2) -> (d0, d2)>{{.*}} ins(%x, %s, %z :
func.func @operands_on_two_axes(%x: tensor<2x3x4xf32>, %s: tensor<2x4xf32>, %z: tensor<2x4xi8>) -> tensor<2x3x4xi8> {
  %q = quant.quantize %x, %s, %z {axes = array<i64: 2, 0>} : (tensor<2x3x4xf32>, tensor<2x4xf32>, tensor<2x4xi8>) -> tensor<2x3x4xi8>
  return %q : tensor<2x3x4xi8>
}

// CHECK-LABEL: @floats_only
// CHECK-NOT: arith.fpto
// CHECK: math.round %{{.*}} : f16
// CHECK-NOT: arith.fpto
// CHECK: return
func.func @floats_only(%x: f32) -> f32 {
  %y = quant.quantize_and_dequantize %x {min = 0.0 : f32, max = 1.0 : f32, scale = 0.25 : f32, precision = f16} : f32
  return %y : f32
}

// CHECK-LABEL: @words_are_unpacked_in_one_pass
// CHECK: linalg.generic {{.*}} ins(%w : tensor<3x2xi32>) outs(%{{.*}} : tensor<2x4x3xbf16>)
// CHECK-NOT: linalg.generic
// CHECK: return
func.func @words_are_unpacked_in_one_pass(%w: tensor<3x2xi32>) -> tensor<8x3xbf16> {
  %y = quant.dequantize_packed %w {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8, transpose_output = true} : tensor<3x2xi32> to tensor<8x3xbf16>
  return %y : tensor<8x3xbf16>
}

// CHECK-LABEL: @a_short_word_is_padded
// CHECK: tensor.pad %c low[0] high[3]
// CHECK: arith.ori
func.func @a_short_word_is_padded(%c: tensor<5xi8>) -> tensor<2xi32> {
  %w = quant.pack %c {num_bits = 8} : tensor<5xi8> to tensor<2xi32>
  return %w : tensor<2xi32>
}

// CHECK-LABEL: @a_dynamic_row_is_padded_too
// CHECK: arith.subi
// CHECK: tensor.pad %c low[0] high[%
func.func @a_dynamic_row_is_padded_too(%c: tensor<?xi8>) -> tensor<?xi32> {
  %w = quant.pack %c {num_bits = 8} : tensor<?xi8> to tensor<?xi32>
  return %w : tensor<?xi32>
}

// The innermost loop spans 16 codes where it can, which is four words here.
// CHECK-LABEL: @words_are_unpacked_in_groups
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<2x16xf32>)
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<3x4xf32>)
func.func @words_are_unpacked_in_groups(%even: tensor<8xi32>, %odd: tensor<3xi32>) -> (tensor<32xf32>, tensor<12xf32>) {
  %a = quant.dequantize_packed %even {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<8xi32> to tensor<32xf32>
  %b = quant.dequantize_packed %odd {min = 0.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<3xi32> to tensor<12xf32>
  return %a, %b : tensor<32xf32>, tensor<12xf32>
}

// CHECK-LABEL: @dequantize_by_operands
// CHECK: arith.subf
// CHECK-NEXT: arith.mulf %{{.*}}, %s
func.func @dequantize_by_operands(%q: i8, %s: f32, %z: i8) -> f32 {
  %y = quant.dequantize %q, %s, %z : (i8, f32, i8) -> f32
  return %y : f32
}

// CHECK-LABEL: @statistics_are_dropped
// CHECK-NEXT: return %x
func.func @statistics_are_dropped(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = quant.stats %x {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : tensor<2xf32>
  return %y : tensor<2xf32>
}

// This is what a tfl.quantize between integer types is imported as. Other qnn ops stay.
// CHECK-LABEL: @tflite_cast
// CHECK-NOT: qnn.requantize
// CHECK: qnn.add
func.func @tflite_cast(%x: !quant.uniform<i8:f32, 0.3>) -> !q {
  %q = qnn.requantize %x {runtime = "tflite-micro"} : (!quant.uniform<i8:f32, 0.3>) -> !q
  %y = qnn.add %q, %q : (!q, !q) -> !q
  return %y : !q
}

!weights = tensor<2x8x!quant.uniform<i4:f32:{0:1, 1:4}, {{0.5, 2.0}, {1.0, 4.0}}>>

// Constant block weights stay packed, two to a byte, and each reader dequantizes what it needs.
// CHECK-LABEL: @block_weights_never_exist_as_floats
// CHECK-NOT: tensor<2x8xf32>
// CHECK: %[[BYTES:.*]] = arith.constant {{.*}} : tensor<2x2x2xi8>
// CHECK-NOT: tensor<2x8xf32>
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %[[BYTES]],
// CHECK: tensor.extract %[[BYTES]]
func.func @block_weights_never_exist_as_floats(%x: tensor<3x7xf32>, %zeros: tensor<3x2xf32>, %i: index) -> (tensor<3x2xf32>, f32) {
  %codes = arith.constant dense<[[0, 1, 2, 3, 4, 5, 6, 7], [-1, -2, -3, -4, -5, -6, -7, -8]]> : tensor<2x8xi4>
  %q = quant.scast %codes : tensor<2x8xi4> to !weights
  %w = quant.dcast %q : !weights to tensor<2x8xf32>
  %cut = "tensor.extract_slice"(%w) <{static_offsets = array<i64: 0, 0>, static_sizes = array<i64: 2, 7>,
      static_strides = array<i64: 1, 1>, operandSegmentSizes = array<i32: 1, 0, 0, 0>}> : (tensor<2x8xf32>) -> tensor<2x7xf32>
  %empty = tensor.empty() : tensor<7x2xf32>
  %turned = linalg.transpose ins(%cut : tensor<2x7xf32>) outs(%empty : tensor<7x2xf32>) permutation = [1, 0]
  %y = linalg.matmul ins(%x, %turned : tensor<3x7xf32>, tensor<7x2xf32>) outs(%zeros : tensor<3x2xf32>) -> tensor<3x2xf32>
  %one = tensor.extract %w[%i, %i] : tensor<2x8xf32>
  return %y, %one : tensor<3x2xf32>, f32
}
