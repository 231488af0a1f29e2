// RUN: quant-opt %s --convert-fake-quant --verify-diagnostics | filecheck %s
// RUN: quant-opt %s --quant-convert-simulated-quantization | filecheck %s --check-prefix=FULL
// RUN: quant-opt %s --convert-fake-quant=float_only | filecheck %s --check-prefix=FLOAT

func.func @ranges(%x: tensor<2xf32>) -> tensor<2xf32> {
  // CHECK: %[[Q:.*]] = quant.qcast %x : tensor<2xf32> to tensor<2x!quant.uniform<u8:f32, 0.0078431372549019607:128>>
  // CHECK-NEXT: quant.dcast %[[Q]]
  %0 = quant.const_fake_quant %x {min = -1.0 : f32, max = 1.0 : f32, num_bits = 8} : tensor<2xf32>

  // CHECK-NEXT: quant.qcast {{.*}}!quant.uniform<i16<-32767:32767>:f32, 1.000000e+00>
  %1 = quant.const_fake_quant %0 {min = -32767.0 : f32, max = 32767.0 : f32, num_bits = 16, narrow_range = true, is_signed = true} : tensor<2xf32>

  // CHECK: quant.qcast {{.*}}!quant.uniform<u8<0:15>:f32, 1.700000e+01>
  // FULL: quant.qcast {{.*}}!quant.uniform<u8:f32, 1.000000e+00>
  // FLOAT: quant.quantize_and_dequantize %{{.*}} {min = 0.000000e+00 : f32, max = 2.550000e+02 : f32, scale = 1.700000e+01 : f32}
  // expected-warning @below {{has the range [5, 260], which misses zero, so it is slid to [0, 255]}}
  %2 = quant.const_fake_quant %1 {min = 5.0 : f32, max = 260.0 : f32, num_bits = 4} : tensor<2xf32>

  // CHECK: quant.qcast {{.*}}!quant.uniform<u8:f32:0, {1.000000e+00:55,2.000000e+00}>
  // FLOAT: quant.qcast
  %3 = quant.const_fake_quant_per_axis %2 {min = [-55.0 : f32, 0.0 : f32], max = [200.0 : f32, 510.0 : f32], axis = 0, num_bits = 8} : tensor<2xf32>
  return %3 : tensor<2xf32>
}
