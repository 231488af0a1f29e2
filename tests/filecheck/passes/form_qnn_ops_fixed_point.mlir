// RUN: quant-opt %s --form-qnn-ops | filecheck %s
// RUN: quant-opt %s --form-qnn-ops --lower-qnn-ops | filecheck %s --check-prefix=LOWERED
// RUN: quant-opt %s --form-qnn-ops=double_rounding | filecheck %s --check-prefix=DOUBLE

// On powers of two, an op takes its cast's mode. tests/passes/test_fixed_point.py runs such ops.
// DOUBLE-NOT: qnn.{{.*}} rounding =
// DOUBLE: quant.qcast %{{.*}} {rounding = "down"}

!fine = !quant.uniform<i16:f32, 0.125>
!coarse = !quant.uniform<i8:f32, 0.5:3>
!ordinary = !quant.uniform<i8:f32, 0.3>

// CHECK-LABEL: @floor
// CHECK-NEXT: qnn.requantize %q {rounding = "down"} :
// LOWERED-LABEL: @floor
// LOWERED-NOT: {{i64|arith.muli}}
// LOWERED: arith.shrsi %{{.*}} : i32
func.func @floor(%q: !fine) -> !coarse {
  %x = quant.dcast %q : !fine to f32
  %y = quant.qcast %x {rounding = "down"} : f32 to !coarse
  return %y : !coarse
}

// CHECK-LABEL: @zero_point_first
// CHECK-NEXT: qnn.add %a, %b {rounding = "nearest_away", add_before_rounding = true} :
func.func @zero_point_first(%a: !fine, %b: !coarse) -> !coarse {
  %x = quant.dcast %a : !fine to f32
  %y = quant.dcast %b : !coarse to f32
  %sum = arith.addf %x, %y : f32
  %q = quant.qcast %sum {rounding = "nearest_away", kernel = "qonnx"} : f32 to !coarse
  return %q : !coarse
}

// CHECK-LABEL: @nothing_to_round
// CHECK-NEXT: qnn.requantize %q :
func.func @nothing_to_round(%q: !coarse) -> !fine {
  %x = quant.dcast %q : !coarse to f32
  %y = quant.qcast %x {rounding = "up"} : f32 to !fine
  return %y : !fine
}

// CHECK-LABEL: @ordinary_scales
// CHECK-NEXT: qnn.requantize %a :
// CHECK-NEXT: qnn.requantize %b :
func.func @ordinary_scales(%a: !fine, %b: !ordinary) -> (!ordinary, !coarse) {
  %x = quant.dcast %a : !fine to f32
  %0 = quant.qcast %x : f32 to !ordinary
  %y = quant.dcast %b : !ordinary to f32
  %1 = quant.qcast %y : f32 to !coarse
  return %0, %1 : !ordinary, !coarse
}
