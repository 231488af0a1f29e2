// Every op of the dialect, and every kind of type that can be lowered.
!tensor = !quant.uniform<u8:f32, 0.5:3>
!half = !quant.uniform<i16:f16, 0.25:-7>
!axis = !quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25:1}>
!blocks = !quant.uniform<i4:f32:{0:1, 1:16}, {{0.5, 0.25}, {2.0:1, 3.0}}>
!float8 = !quant.uniform<f8E4M3FN:f32, 0.5>
!real = tensor<2x32xf32>

func.func @main(%x: !real, %h: tensor<?xf16>, %s: tensor<2xf32>, %z: tensor<2xi8>)
    -> (!real, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>) {
  %0 = quant.stats %x {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : !real
  %1 = quant.const_fake_quant %0 {min = -1.0 : f32, max = 1.0 : f32, num_bits = 8} : !real
  %2 = quant.const_fake_quant_per_axis %1
      {min = [-1.0 : f32, -2.0 : f32], max = [1.0 : f32, 3.0 : f32], axis = 0, num_bits = 5} : !real
  %3 = quant.qcast %2 {rounding = "nearest_up"} : !real to tensor<2x32x!tensor>
  %4 = quant.dcast %3 : tensor<2x32x!tensor> to !real
  %5 = quant.qcast %4 {rounding = "away"} : !real to tensor<2x32x!axis>
  %6 = quant.dcast %5 : tensor<2x32x!axis> to !real
  %7 = quant.qcast %6 {rounding = "nearest_away"} : !real to tensor<2x32x!blocks>
  %8 = quant.dcast %7 : tensor<2x32x!blocks> to !real
  %9 = quant.qcast %8 : !real to tensor<2x32x!float8>
  %10 = quant.dcast %9 : tensor<2x32x!float8> to !real
  %11 = quant.quantize_and_dequantize %10 {min = -1.0 : f32, max = 1.0 : f32, scale = 0.125 : f32} : !real
  %12 = quant.quantize %11, %s, %z {axes = array<i64: 0>, rounding = "toward_zero"}
      : (!real, tensor<2xf32>, tensor<2xi8>) -> tensor<2x32xi8>
  %13 = quant.dequantize %12, %s, %z {axes = array<i64: 0>}
      : (tensor<2x32xi8>, tensor<2xf32>, tensor<2xi8>) -> !real
  %14 = quant.pack %12 {num_bits = 8} : tensor<2x32xi8> to tensor<2x8xi32>
  %15 = quant.dequantize_packed %14 {min = 0.0 : f32, max = 6.0 : f32, num_bits = 8}
      : tensor<2x8xi32> to tensor<2x32xbf16>
  %16 = quant.dequantize_packed %14 {min = 0.0 : f32, max = 6.0 : f32, num_bits = 8, transpose_output = true}
      : tensor<2x8xi32> to tensor<32x2xf16>
  %17 = quant.qcast %h : tensor<?xf16> to tensor<?x!half>
  %18 = quant.scast %17 : tensor<?x!half> to tensor<?xi16>
  return %13, %18, %15, %16 : !real, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>
}

func.func @matmul(%a: tensor<32x32x!tensor>, %b: tensor<32x32x!tensor>) -> tensor<32x32x!tensor> {
  %x = quant.dcast %a : tensor<32x32x!tensor> to tensor<32x32xf32>
  %y = quant.dcast %b : tensor<32x32x!tensor> to tensor<32x32xf32>
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %0 = linalg.matmul ins(%x, %y : tensor<32x32xf32>, tensor<32x32xf32>)
      outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
  %1 = quant.qcast %0 : tensor<32x32xf32> to tensor<32x32x!tensor>
  return %1 : tensor<32x32x!tensor>
}
