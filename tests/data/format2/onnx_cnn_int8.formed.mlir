builtin.module {
  func.func @main(%0: tensor<1x3x8x8xf32> {onnx.name = "x"}) -> (tensor<1x5xf32> {onnx.name = "y"}) {
    %1 = quant.qcast %0 {rounding = "nearest_even"} : tensor<1x3x8x8xf32> to tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>>
    %2 = arith.constant dense<"0x07F92306E3144734DABBDE0281F4BCD8E2EF1639F94BDC133105D7C4E20EBFF2F6230E17D6F83361AE62573311EC5E7F755517B2002BB6171928BCDAE7BD64E313F15B4C258103273ADC69B4DA3603730BD0E4AEA02F2C61C77FEA76DFC9134E0CD49B97264AF4AF42A0CA2F"> : tensor<4x3x3x3xi8>
    %3 = quant.scast %2 : tensor<4x3x3x3xi8> to tensor<4x3x3x3x!quant.uniform<i8:f32:0, {0.0054921987466514111,0.0046305311843752861,0.0052051413804292679,0.0039900173433125019}>>
    %4 = arith.constant dense<[-5016, 1022, -1368, 335]> : tensor<4xi32>
    %5 = qnn.conv %1, %3, %4 {layout = "NCHW", padding = array<i64: 1, 1, 1, 1>, filter_layout = "OIHW"} : (tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>>, tensor<4x3x3x3x!quant.uniform<i8:f32:0, {0.0054921987466514111,0.0046305311843752861,0.0052051413804292679,0.0039900173433125019}>>, tensor<4xi32>) -> tensor<1x4x8x8x!qnn.accumulator<i32, [1], {1.3457647163369994E-4,1.134628547379106E-4,1.2754264615056493E-4,9.7768212803233182E-5}>>
    %6 = qnn.requantize %5 {kernel = "conv", runtime = "onnxruntime"} : (tensor<1x4x8x8x!qnn.accumulator<i32, [1], {1.3457647163369994E-4,1.134628547379106E-4,1.2754264615056493E-4,9.7768212803233182E-5}>>) -> tensor<1x4x8x8x!quant.uniform<i8:f32, 0.020811345428228378:-128>>
    %7 = quant.scast %6 : tensor<1x4x8x8x!quant.uniform<i8:f32, 0.020811345428228378:-128>> to tensor<1x4x8x8xi8>
    %8 = tensor.empty() : tensor<2x2xi8>
    %9 = arith.constant -128 : i8
    %10 = tensor.empty() : tensor<1x4x4x4xi8>
    %11 = linalg.fill ins(%9 : i8) outs(%10 : tensor<1x4x4x4xi8>) -> tensor<1x4x4x4xi8>
    %12 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, ((d2 * 2) + d4), ((d3 * 2) + d5))>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%7, %8 : tensor<1x4x8x8xi8>, tensor<2x2xi8>) outs(%11 : tensor<1x4x4x4xi8>) {
    ^bb0(%13: i8, %14: i8, %15: i8):
      %16 = arith.maxsi %15, %13 : i8
      linalg.yield %16 : i8
    } -> tensor<1x4x4x4xi8>
    %17 = tensor.collapse_shape %12 [[0 : i64], [1 : i64, 2 : i64, 3 : i64]] : tensor<1x4x4x4xi8> into tensor<1x64xi8>
    %18 = quant.scast %17 : tensor<1x64xi8> to tensor<1x64x!quant.uniform<i8:f32, 0.020811345428228378:-128>>
    %19 = arith.constant dense<"0xFC0B25D84B262D3E2A2D04B4F9D7B50EE2C9C90E1346FF374A3D83411216141411ED9BFAD539F104D3E5FFB110FAC1811BF0E4F360FD05B157313903311420F8C42AB1F6F8D519F8EE15ED390EEDB1CB2CFEF443CCE8ED18E5E7BE1E21ED07CBED38065EE018F81700E9DD7DFDAEE51CEC3829FAEDD7E3C43141CDD0B8D981D12CF41DF03B07F356F5D707FF24E11B1DEA05E44FE8F1DCF4001AEBFAD0E45D23E6D3DFFF01E7D5300FF3F9EE9D04DCDEEA19D9D01619E013F60AD61C2915138110FEF7D8031AEFE34DBB410BCEEEC62A16DDBB133CF91AE804EE12A128F216EB14BD4B95BF0F5C11F0A7F4FF6A27A07FE7C95CFDE90E353EAA7D3BE8CDC308D7DF2310EF1F3BD1E6281F0A32D1C1DB05DEEBD6E5D51022EBF7E7170444D11013F119C25BC727D031F007022FF281DF08ED212BFAC03B2EF35AF1CFF92ED854DA"> : tensor<5x64xi8>
    %20 = quant.scast %19 : tensor<5x64xi8> to tensor<5x64x!quant.uniform<i8:f32:0, {0.0056651169434189796,0.0073378034867346287,0.0089108860120177269,0.0047876671887934208,0.0070090955123305321}>>
    %21 = arith.constant dense<[2429, 1070, -249, 3253, -3085]> : tensor<5xi32>
    %22 = qnn.matmul %18, %20, %21 {transpose_rhs = true} : (tensor<1x64x!quant.uniform<i8:f32, 0.020811345428228378:-128>>, tensor<5x64x!quant.uniform<i8:f32:0, {0.0056651169434189796,0.0073378034867346287,0.0089108860120177269,0.0047876671887934208,0.0070090955123305321}>>, tensor<5xi32>) -> tensor<1x5x!qnn.accumulator<i32, [1], {1.1789870560080171E-4,1.5270956304689297E-4,1.8544752686766933E-4,9.963779566137497E-5,1.4586870784655606E-4}>>
    %23 = qnn.requantize %22 {kernel = "matmul", runtime = "onnxruntime"} : (tensor<1x5x!qnn.accumulator<i32, [1], {1.1789870560080171E-4,1.5270956304689297E-4,1.8544752686766933E-4,9.963779566137497E-5,1.4586870784655606E-4}>>) -> tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>>
    %24 = quant.dcast %23 : tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>> to tensor<1x5xf32>
    func.return %24 : tensor<1x5xf32>
  }
}
