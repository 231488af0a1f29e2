"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<2x32xf32>, tensor<?xf16>, tensor<2xf32>, tensor<2xi8>) -> (tensor<2x32xf32>, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>)}> ({
  ^bb0(%x: tensor<2x32xf32>, %h: tensor<?xf16>, %s: tensor<2xf32>, %z: tensor<2xi8>):
    %0 = "quant.stats"(%x) <{layerStats = dense<[-1.000000e+00, 1.000000e+00]> : tensor<2xf32>}> : (tensor<2x32xf32>) -> tensor<2x32xf32>
    %1 = "quant.const_fake_quant"(%0) <{min = -1.000000e+00 : f32, max = 1.000000e+00 : f32, num_bits = 8 : i64}> : (tensor<2x32xf32>) -> tensor<2x32xf32>
    %2 = "quant.const_fake_quant_per_axis"(%1) <{min = [-1.000000e+00 : f32, -2.000000e+00 : f32], max = [1.000000e+00 : f32, 3.000000e+00 : f32], axis = 0 : i64, num_bits = 5 : i64}> : (tensor<2x32xf32>) -> tensor<2x32xf32>
    %3 = "quant.qcast"(%2) {rounding = "nearest_up"} : (tensor<2x32xf32>) -> tensor<2x32x!quant.uniform<u8:f32, 5.000000e-01:3>>
    %4 = "quant.dcast"(%3) : (tensor<2x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<2x32xf32>
    %5 = "quant.qcast"(%4) {rounding = "away"} : (tensor<2x32xf32>) -> tensor<2x32x!quant.uniform<i8<-127:127>:f32:0, {5.000000e-01,2.500000e-01:1}>>
    %6 = "quant.dcast"(%5) : (tensor<2x32x!quant.uniform<i8<-127:127>:f32:0, {5.000000e-01,2.500000e-01:1}>>) -> tensor<2x32xf32>
    %7 = "quant.qcast"(%6) {rounding = "nearest_away"} : (tensor<2x32xf32>) -> tensor<2x32x!quant.uniform<i4:f32:{0:1, 1:16}, {{5.000000e-01, 2.500000e-01}, {2.000000e+00:1, 3.000000e+00}}>>
    %8 = "quant.dcast"(%7) : (tensor<2x32x!quant.uniform<i4:f32:{0:1, 1:16}, {{5.000000e-01, 2.500000e-01}, {2.000000e+00:1, 3.000000e+00}}>>) -> tensor<2x32xf32>
    %9 = "quant.qcast"(%8) : (tensor<2x32xf32>) -> tensor<2x32x!quant.uniform<f8E4M3FN:f32, 5.000000e-01>>
    %10 = "quant.dcast"(%9) : (tensor<2x32x!quant.uniform<f8E4M3FN:f32, 5.000000e-01>>) -> tensor<2x32xf32>
    %11 = "quant.quantize_and_dequantize"(%10) <{min = -1.000000e+00 : f32, max = 1.000000e+00 : f32, scale = 1.250000e-01 : f32}> : (tensor<2x32xf32>) -> tensor<2x32xf32>
    %12 = "quant.quantize"(%11, %s, %z) <{axes = array<i64: 0>}> {rounding = "toward_zero"} : (tensor<2x32xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<2x32xi8>
    %13 = "quant.dequantize"(%12, %s, %z) <{axes = array<i64: 0>}> : (tensor<2x32xi8>, tensor<2xf32>, tensor<2xi8>) -> tensor<2x32xf32>
    %14 = "quant.pack"(%12) <{num_bits = 8 : i64}> : (tensor<2x32xi8>) -> tensor<2x8xi32>
    %15 = "quant.dequantize_packed"(%14) <{min = 0.000000e+00 : f32, max = 6.000000e+00 : f32, num_bits = 8 : i64}> : (tensor<2x8xi32>) -> tensor<2x32xbf16>
    %16 = "quant.dequantize_packed"(%14) <{min = 0.000000e+00 : f32, max = 6.000000e+00 : f32, num_bits = 8 : i64, transpose_output = true}> : (tensor<2x8xi32>) -> tensor<32x2xf16>
    %17 = "quant.qcast"(%h) : (tensor<?xf16>) -> tensor<?x!quant.uniform<i16:f16, 2.500000e-01:-7>>
    %18 = "quant.scast"(%17) : (tensor<?x!quant.uniform<i16:f16, 2.500000e-01:-7>>) -> tensor<?xi16>
    "func.return"(%13, %18, %15, %16) : (tensor<2x32xf32>, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>) -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "matmul", function_type = (tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>}> ({
  ^bb0(%a: tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>, %b: tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>):
    %x = "quant.dcast"(%a) : (tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<32x32xf32>
    %y = "quant.dcast"(%b) : (tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<32x32xf32>
    %zeros = "arith.constant"() <{value = dense<0.000000e+00> : tensor<32x32xf32>}> : () -> tensor<32x32xf32>
    %0 = "linalg.matmul"(%x, %y, %zeros) <{operandSegmentSizes = array<i32: 2, 1>, indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>]}> ({
    ^bb0(%1: f32, %2: f32, %3: f32):
      %4 = "arith.mulf"(%1, %2) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      %5 = "arith.addf"(%4, %3) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "linalg.yield"(%5) : (f32) -> ()
    }) : (tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
    %6 = "quant.qcast"(%0) : (tensor<32x32xf32>) -> tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>
    "func.return"(%6) : (tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> ()
  }) : () -> ()
}) : () -> ()
