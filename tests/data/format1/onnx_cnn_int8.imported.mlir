builtin.module {
  func.func @main(%0: tensor<1x3x8x8xf32> {onnx.name = "x"}) -> (tensor<1x5xf32> {onnx.name = "y"}) {
    %1 = arith.constant dense<[2429, 1070, -249, 3253, -3085]> : tensor<5xi32>
    %2 = quant.scast %1 : tensor<5xi32> to tensor<5x!quant.uniform<i32:f32:0, {1.1789870768552646E-4,1.5270955918822438E-4,1.854475267464295E-4,9.9637793027795851E-5,1.4586870383936912E-4}>>
    %3 = quant.dcast %2 : tensor<5x!quant.uniform<i32:f32:0, {1.1789870768552646E-4,1.5270955918822438E-4,1.854475267464295E-4,9.9637793027795851E-5,1.4586870383936912E-4}>> to tensor<5xf32>
    %4 = arith.constant dense<[-5016, 1022, -1368, 335]> : tensor<4xi32>
    %5 = quant.scast %4 : tensor<4xi32> to tensor<4x!quant.uniform<i32:f32:0, {1.3457647582981735E-4,1.1346285464242101E-4,1.2754264753311872E-4,9.7768213890958577E-5}>>
    %6 = quant.dcast %5 : tensor<4x!quant.uniform<i32:f32:0, {1.3457647582981735E-4,1.1346285464242101E-4,1.2754264753311872E-4,9.7768213890958577E-5}>> to tensor<4xf32>
    %7 = arith.constant dense<"0xFC0B25D84B262D3E2A2D04B4F9D7B50EE2C9C90E1346FF374A3D83411216141411ED9BFAD539F104D3E5FFB110FAC1811BF0E4F360FD05B157313903311420F8C42AB1F6F8D519F8EE15ED390EEDB1CB2CFEF443CCE8ED18E5E7BE1E21ED07CBED38065EE018F81700E9DD7DFDAEE51CEC3829FAEDD7E3C43141CDD0B8D981D12CF41DF03B07F356F5D707FF24E11B1DEA05E44FE8F1DCF4001AEBFAD0E45D23E6D3DFFF01E7D5300FF3F9EE9D04DCDEEA19D9D01619E013F60AD61C2915138110FEF7D8031AEFE34DBB410BCEEEC62A16DDBB133CF91AE804EE12A128F216EB14BD4B95BF0F5C11F0A7F4FF6A27A07FE7C95CFDE90E353EAA7D3BE8CDC308D7DF2310EF1F3BD1E6281F0A32D1C1DB05DEEBD6E5D51022EBF7E7170444D11013F119C25BC727D031F007022FF281DF08ED212BFAC03B2EF35AF1CFF92ED854DA"> : tensor<5x64xi8>
    %8 = quant.scast %7 : tensor<5x64xi8> to tensor<5x64x!quant.uniform<i8:f32:0, {0.0056651169434189796,0.0073378034867346287,0.0089108860120177269,0.0047876671887934208,0.0070090955123305321}>>
    %9 = quant.dcast %8 : tensor<5x64x!quant.uniform<i8:f32:0, {0.0056651169434189796,0.0073378034867346287,0.0089108860120177269,0.0047876671887934208,0.0070090955123305321}>> to tensor<5x64xf32>
    %10 = arith.constant dense<"0x07F92306E3144734DABBDE0281F4BCD8E2EF1639F94BDC133105D7C4E20EBFF2F6230E17D6F83361AE62573311EC5E7F755517B2002BB6171928BCDAE7BD64E313F15B4C258103273ADC69B4DA3603730BD0E4AEA02F2C61C77FEA76DFC9134E0CD49B97264AF4AF42A0CA2F"> : tensor<4x3x3x3xi8>
    %11 = quant.scast %10 : tensor<4x3x3x3xi8> to tensor<4x3x3x3x!quant.uniform<i8:f32:0, {0.0054921987466514111,0.0046305311843752861,0.0052051413804292679,0.0039900173433125019}>>
    %12 = quant.dcast %11 : tensor<4x3x3x3x!quant.uniform<i8:f32:0, {0.0054921987466514111,0.0046305311843752861,0.0052051413804292679,0.0039900173433125019}>> to tensor<4x3x3x3xf32>
    %13 = quant.qcast %0 : tensor<1x3x8x8xf32> to tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>>
    %14 = quant.dcast %13 : tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>> to tensor<1x3x8x8xf32>
    %15 = arith.constant 0.000000e+00 : f32
    %16 = tensor.pad %14 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%17: index, %18: index, %19: index, %20: index):
      tensor.yield %15 : f32
    } : tensor<1x3x8x8xf32> to tensor<1x3x10x10xf32>
    %21 = arith.constant 0.000000e+00 : f32
    %22 = tensor.empty() : tensor<1x4x8x8xf32>
    %23 = linalg.fill ins(%21 : f32) outs(%22 : tensor<1x4x8x8xf32>) -> tensor<1x4x8x8xf32>
    %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, (d2 + d5), (d3 + d6))>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%16, %12 : tensor<1x3x10x10xf32>, tensor<4x3x3x3xf32>) outs(%23 : tensor<1x4x8x8xf32>) {
    ^bb0(%25: f32, %26: f32, %27: f32):
      %28 = arith.mulf %25, %26 : f32
      %29 = arith.addf %27, %28 : f32
      linalg.yield %29 : f32
    } -> tensor<1x4x8x8xf32>
    %30 = tensor.empty() : tensor<1x4x8x8xf32>
    %31 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%24, %6 : tensor<1x4x8x8xf32>, tensor<4xf32>) outs(%30 : tensor<1x4x8x8xf32>) {
    ^bb0(%32: f32, %33: f32, %34: f32):
      %35 = arith.addf %32, %33 : f32
      linalg.yield %35 : f32
    } -> tensor<1x4x8x8xf32>
    %36 = quant.qcast %31 : tensor<1x4x8x8xf32> to tensor<1x4x8x8x!quant.uniform<i8:f32, 0.020811345428228378:-128>>
    %37 = quant.dcast %36 : tensor<1x4x8x8x!quant.uniform<i8:f32, 0.020811345428228378:-128>> to tensor<1x4x8x8xf32>
    %38 = tensor.empty() : tensor<2x2xf32>
    %39 = arith.constant 0xff800000 : f32
    %40 = tensor.empty() : tensor<1x4x4x4xf32>
    %41 = linalg.fill ins(%39 : f32) outs(%40 : tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
    %42 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, ((d2 * 2) + d4), ((d3 * 2) + d5))>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%37, %38 : tensor<1x4x8x8xf32>, tensor<2x2xf32>) outs(%41 : tensor<1x4x4x4xf32>) {
    ^bb0(%43: f32, %44: f32, %45: f32):
      %46 = arith.maximumf %45, %43 : f32
      linalg.yield %46 : f32
    } -> tensor<1x4x4x4xf32>
    %47 = quant.qcast %42 : tensor<1x4x4x4xf32> to tensor<1x4x4x4x!quant.uniform<i8:f32, 0.020811345428228378:-128>>
    %48 = quant.dcast %47 : tensor<1x4x4x4x!quant.uniform<i8:f32, 0.020811345428228378:-128>> to tensor<1x4x4x4xf32>
    %49 = tensor.collapse_shape %48 [[0 : i64], [1 : i64, 2 : i64, 3 : i64]] : tensor<1x4x4x4xf32> into tensor<1x64xf32>
    %50 = quant.qcast %49 : tensor<1x64xf32> to tensor<1x64x!quant.uniform<i8:f32, 0.020811345428228378:-128>>
    %51 = quant.dcast %50 : tensor<1x64x!quant.uniform<i8:f32, 0.020811345428228378:-128>> to tensor<1x64xf32>
    %52 = arith.constant 0.000000e+00 : f32
    %53 = tensor.empty() : tensor<1x5xf32>
    %54 = linalg.fill ins(%52 : f32) outs(%53 : tensor<1x5xf32>) -> tensor<1x5xf32>
    %55 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%51, %9 : tensor<1x64xf32>, tensor<5x64xf32>) outs(%54 : tensor<1x5xf32>) {
    ^bb0(%56: f32, %57: f32, %58: f32):
      %59 = arith.mulf %56, %57 : f32
      %60 = arith.addf %58, %59 : f32
      linalg.yield %60 : f32
    } -> tensor<1x5xf32>
    %61 = tensor.empty() : tensor<1x5xf32>
    %62 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%55, %3 : tensor<1x5xf32>, tensor<5xf32>) outs(%61 : tensor<1x5xf32>) {
    ^bb0(%63: f32, %64: f32, %65: f32):
      %66 = arith.addf %63, %64 : f32
      linalg.yield %66 : f32
    } -> tensor<1x5xf32>
    %67 = quant.qcast %62 : tensor<1x5xf32> to tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>>
    %68 = quant.dcast %67 : tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>> to tensor<1x5xf32>
    func.return %68 : tensor<1x5xf32>
  }
}
