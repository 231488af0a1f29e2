// RUN: %round_trip | filecheck %s

// CHECK: @per_tensor(!quant.uniform<i8:f32, 5.000000e-01>, !quant.uniform<u8:f16, 2.000000e+00:128>)
func.func private @per_tensor(!quant.uniform<i8:f32, 0.5:0>, !quant.uniform<u8:f16, 2.0:128>)

// CHECK: @widths(!quant.uniform<i1:bf16, 1.000000e+00>, !quant.uniform<u32:f64, 1.000000e+00:4294967295>)
func.func private @widths(!quant.uniform<i1:bf16, 1.0>, !quant.uniform<u32:f64, 1.0:4294967295>)

// CHECK: @bounds(!quant.uniform<i8<-127:127>:f32, 1.000000e+00>, !quant.uniform<u4:f32, 1.000000e+00:300>)
func.func private @bounds(!quant.uniform<i8<-127:127>:f32, 1.0>, !quant.uniform<u4<0:15>:f32, 1.0:300>)

// CHECK: @other_spellings(!quant.uniform<i8:f32, 1.000000e+00>, !quant.uniform<u8:f32, 0.0078431372549019607>)
func.func private @other_spellings(!quant.uniform<si8:f32, 0x3FF0000000000000>, !quant.uniform<ui8:f32, 0.00784313725490196>)

// CHECK: @per_axis(tensor<?x2x!quant.uniform<i8:f32:1, {5.000000e-01:-3,2.500000e-01}>>)
func.func private @per_axis(tensor<?x2x!quant.uniform<i8:f32:1, {0.5:-3, 0.25}>>)

// CHECK: @sub_channel(tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:4}, {
// CHECK-SAME: {5.000000e-01:1}, {2.000000e+00}}>>)
func.func private @sub_channel(tensor<2x4x!quant.uniform<i4:f32:{0:1, 1:4}, {{0.5:1}, {2.0}}>>)

// CHECK: @floats(!quant.uniform<f8E4M3FN:f32, 1.000000e+00>, !quant.uniform<f8E5M2<-448:448>:f16, 1.000000e+00>, !quant.uniform<f4E2M1FN:bf16, 1.000000e+00>)
func.func private @floats(!quant.uniform<f8E4M3FN:f32, 1.0>, !quant.uniform<f8E5M2<-448:448>:f16, 1.0>, !quant.uniform<f4E2M1FN:bf16, 1.0>)

// CHECK: @without_scales(!quant.any<i8<-8:7>:f32>, !quant.any<u16>, !quant.calibrated<f32<-1.000000e+00:2.500000e+00>>)
func.func private @without_scales(!quant.any<i8<-8:7>:f32>, !quant.any<u16>, !quant.calibrated<f32<-1.0:2.5>>)
