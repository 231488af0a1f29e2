// RUN: quant-opt %s --simplify-quant-casts | filecheck %s

!q = !quant.uniform<i8:f32, 0.5:2>
!narrow = !quant.uniform<i8<-7:7>:f32, 0.5>
!rows = !quant.uniform<i8:f32:0, {0.5, 0.25}>

// CHECK-LABEL: @round_trip
// CHECK-NEXT: return %q
func.func @round_trip(%q: tensor<4x!q>) -> tensor<4x!q> {
  %x = quant.dcast %q : tensor<4x!q> to tensor<4xf32>
  %r = quant.qcast %x : tensor<4xf32> to tensor<4x!q>
  return %r : tensor<4x!q>
}

// An argument may hold codes outside its type's bounds, which the qcast clamps.
// CHECK-LABEL: @clamping
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.qcast
func.func @clamping(%q: !narrow) -> !narrow {
  %x = quant.dcast %q : !narrow to f32
  %r = quant.qcast %x : f32 to !narrow
  return %r : !narrow
}

// CHECK-LABEL: @repeated_fake_quant
// CHECK-NEXT: quant.qcast %x
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: return
func.func @repeated_fake_quant(%x: f32) -> f32 {
  %a = quant.const_fake_quant %x {min = 0.0 : f32, max = 15.0 : f32, num_bits = 4} : f32
  %b = quant.const_fake_quant %a {min = 0.0 : f32, max = 15.0 : f32, num_bits = 4} : f32
  return %b : f32
}

// CHECK-LABEL: @moves
// CHECK-NOT: xf32>
// CHECK: tensor.expand_shape %q {{.*}} into tensor<2x2x!quant.uniform<i8:f32, 5.000000e-01:2>>
// CHECK-NOT: xf32>
// CHECK: tensor.pad
// CHECK-NOT: xf32>
// CHECK: %[[JOINED:.*]] = tensor.concat
// CHECK-NEXT: return %[[JOINED]]
func.func @moves(%q: tensor<4x!q>, %p: tensor<1x2x!q>) -> tensor<4x2x!q> {
  %x = quant.dcast %q : tensor<4x!q> to tensor<4xf32>
  %y = quant.dcast %p : tensor<1x2x!q> to tensor<1x2xf32>
  %square = tensor.expand_shape %x [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %square low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<2x2xf32> to tensor<3x2xf32>
  %joined = tensor.concat dim(0) %padded, %y : (tensor<3x2xf32>, tensor<1x2xf32>) -> tensor<4x2xf32>
  %r = quant.qcast %joined : tensor<4x2xf32> to tensor<4x2x!q>
  return %r : tensor<4x2x!q>
}

// CHECK-LABEL: @the_axis_moves_too
// CHECK: linalg.transpose {{.*}}tensor<2x3xi8>
// CHECK: quant.dcast %{{.*}} : tensor<3x2x!quant.uniform<i8:f32:1,
func.func @the_axis_moves_too(%q: tensor<2x3x!rows>) -> tensor<3x2xf32> {
  %x = quant.dcast %q : tensor<2x3x!rows> to tensor<2x3xf32>
  %empty = tensor.empty() : tensor<3x2xf32>
  %y = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%empty : tensor<3x2xf32>) permutation = [1, 0]
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @the_axis_follows_a_reshape
// CHECK: tensor.collapse_shape {{.*}} into tensor<2x6xi8>
// CHECK: quant.dcast %{{.*}} : tensor<2x6x!quant.uniform<i8:f32:0,
func.func @the_axis_follows_a_reshape(%q: tensor<2x2x3x!rows>) -> tensor<2x6xf32> {
  %x = quant.dcast %q : tensor<2x2x3x!rows> to tensor<2x2x3xf32>
  %y = tensor.collapse_shape %x [[0], [1, 2]] : tensor<2x2x3xf32> into tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}

// No type has these scales once their axis is merged with another.
// CHECK-LABEL: @a_merged_axis_stops_the_cast
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: tensor.collapse_shape
func.func @a_merged_axis_stops_the_cast(%q: tensor<2x3x!rows>) -> tensor<6xf32> {
  %x = quant.dcast %q : tensor<2x3x!rows> to tensor<2x3xf32>
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  return %y : tensor<6xf32>
}

// A qcast goes the other way, and quantizes the padding too.
// CHECK-LABEL: @quantize_first
// CHECK-DAG: quant.qcast %x
// CHECK-DAG: quant.qcast %{{.*}} : f32 to
// CHECK: tensor.pad
func.func @quantize_first(%x: tensor<2xf32>) -> tensor<3x!q> {
  %one = arith.constant 1.0 : f32
  %padded = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %one : f32
  } : tensor<2xf32> to tensor<3xf32>
  %q = quant.qcast %padded : tensor<3xf32> to tensor<3x!q>
  return %q : tensor<3x!q>
}

// CHECK-LABEL: @sizes_are_read_from_codes
// CHECK-NOT: quant.dcast
// CHECK: tensor.dim
func.func @sizes_are_read_from_codes(%q: tensor<?x!q>) -> index {
  %axis = arith.constant 0 : index
  %x = quant.dcast %q : tensor<?x!q> to tensor<?xf32>
  %n = tensor.dim %x, %axis : tensor<?xf32>
  return %n : index
}

// These codes are known to lie within the bounds.
// CHECK-LABEL: @constant_within_its_bounds
// CHECK-NEXT: arith.constant
// CHECK-NEXT: quant.scast
// CHECK-NEXT: return
func.func @constant_within_its_bounds() -> tensor<2x!narrow> {
  %codes = arith.constant dense<[-7, 7]> : tensor<2xi8>
  %q = quant.scast %codes : tensor<2xi8> to tensor<2x!narrow>
  %x = quant.dcast %q : tensor<2x!narrow> to tensor<2xf32>
  %r = quant.qcast %x : tensor<2xf32> to tensor<2x!narrow>
  return %r : tensor<2x!narrow>
}

// f16 cannot hold every code of 16 bits.
// CHECK-LABEL: @lossy_round_trip
// CHECK-NEXT: quant.dcast
// CHECK-NEXT: quant.qcast
func.func @lossy_round_trip(%q: !quant.uniform<i16:f16, 0.5>) -> !quant.uniform<i16:f16, 0.5> {
  %x = quant.dcast %q : !quant.uniform<i16:f16, 0.5> to f16
  %r = quant.qcast %x : f16 to !quant.uniform<i16:f16, 0.5>
  return %r : !quant.uniform<i16:f16, 0.5>
}
