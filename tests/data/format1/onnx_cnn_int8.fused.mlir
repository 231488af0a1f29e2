builtin.module {
  func.func @main(%0: tensor<1x3x8x8xf32> {onnx.name = "x"}) -> (tensor<1x5xf32> {onnx.name = "y"}) {
    %1 = quant.qcast %0 : tensor<1x3x8x8xf32> to tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>>
    %2 = quant.scast %1 : tensor<1x3x8x8x!quant.uniform<i8:f32, 0.024503204971551895:-6>> to tensor<1x3x8x8xi8>
    %3 = arith.constant -6 : i8
    %4 = tensor.pad %2 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%5: index, %6: index, %7: index, %8: index):
      tensor.yield %3 : i8
    } : tensor<1x3x8x8xi8> to tensor<1x3x10x10xi8>
    %9 = arith.constant dense<"0x07F92306E3144734DABBDE0281F4BCD8E2EF1639F94BDC133105D7C4E20EBFF2F6230E17D6F83361AE62573311EC5E7F755517B2002BB6171928BCDAE7BD64E313F15B4C258103273ADC69B4DA3603730BD0E4AEA02F2C61C77FEA76DFC9134E0CD49B97264AF4AF42A0CA2F"> : tensor<4x3x3x3xi8>
    %10 = arith.constant 0 : i32
    %11 = tensor.empty() : tensor<1x4x8x8xi32>
    %12 = linalg.fill ins(%10 : i32) outs(%11 : tensor<1x4x8x8xi32>) -> tensor<1x4x8x8xi32>
    %13 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, (d2 + d5), (d3 + d6))>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%4, %9 : tensor<1x3x10x10xi8>, tensor<4x3x3x3xi8>) outs(%12 : tensor<1x4x8x8xi32>) {
    ^bb0(%14: i8, %15: i8, %16: i32):
      %17 = arith.extsi %14 : i8 to i32
      %18 = arith.extsi %15 : i8 to i32
      %19 = arith.muli %17, %18 : i32
      %20 = arith.addi %16, %19 : i32
      linalg.yield %20 : i32
    } -> tensor<1x4x8x8xi32>
    %21 = arith.constant dense<[5826, -4424, 132, 547]> : tensor<4xi32>
    %22 = arith.constant dense<[1777496749, 1498626417, 1684593422, 1291330337]> : tensor<4xi32>
    %23 = tensor.empty() : tensor<1x4x8x8xi8>
    %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%13, %21, %22 : tensor<1x4x8x8xi32>, tensor<4xi32>, tensor<4xi32>) outs(%23 : tensor<1x4x8x8xi8>) {
    ^bb0(%25: i32, %26: i32, %27: i32, %28: i8):
      %29 = arith.constant -128 : i32
      %30 = arith.constant 127 : i32
      %31 = arith.constant 38 : i32
      %32 = arith.subi %25, %26 : i32
      %33 = arith.extsi %32 : i32 to i64
      %34 = arith.extsi %27 : i32 to i64
      %35 = arith.extsi %31 : i32 to i64
      %36 = arith.constant 1 : i64
      %37 = arith.constant 1 : i64
      %38 = arith.subi %35, %37 : i64
      %39 = arith.shli %36, %38 : i64
      %40 = arith.muli %33, %34 : i64
      %41 = arith.addi %40, %39 : i64
      %42 = arith.shrsi %41, %35 : i64
      %43 = arith.trunci %42 : i64 to i32
      %44 = arith.addi %43, %29 : i32
      %45 = arith.maxsi %44, %29 : i32
      %46 = arith.minsi %45, %30 : i32
      %47 = arith.trunci %46 : i32 to i8
      linalg.yield %47 : i8
    } -> tensor<1x4x8x8xi8>
    %48 = tensor.empty() : tensor<2x2xi8>
    %49 = arith.constant -128 : i8
    %50 = tensor.empty() : tensor<1x4x4x4xi8>
    %51 = linalg.fill ins(%49 : i8) outs(%50 : tensor<1x4x4x4xi8>) -> tensor<1x4x4x4xi8>
    %52 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, ((d2 * 2) + d4), ((d3 * 2) + d5))>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%24, %48 : tensor<1x4x8x8xi8>, tensor<2x2xi8>) outs(%51 : tensor<1x4x4x4xi8>) {
    ^bb0(%53: i8, %54: i8, %55: i8):
      %56 = arith.maxsi %55, %53 : i8
      linalg.yield %56 : i8
    } -> tensor<1x4x4x4xi8>
    %57 = tensor.empty() : tensor<1x4x4x4xi8>
    %58 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%52 : tensor<1x4x4x4xi8>) outs(%57 : tensor<1x4x4x4xi8>) {
    ^bb0(%59: i8, %60: i8):
      %61 = arith.constant -128 : i32
      %62 = arith.constant 127 : i32
      %63 = arith.extsi %59 : i8 to i32
      %64 = arith.subi %63, %61 : i32
      %65 = arith.addi %64, %61 : i32
      %66 = arith.maxsi %65, %61 : i32
      %67 = arith.minsi %66, %62 : i32
      %68 = arith.trunci %67 : i32 to i8
      linalg.yield %68 : i8
    } -> tensor<1x4x4x4xi8>
    %69 = tensor.collapse_shape %58 [[0 : i64], [1 : i64, 2 : i64, 3 : i64]] : tensor<1x4x4x4xi8> into tensor<1x64xi8>
    %70 = tensor.empty() : tensor<1x64xi8>
    %71 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%69 : tensor<1x64xi8>) outs(%70 : tensor<1x64xi8>) {
    ^bb0(%72: i8, %73: i8):
      %74 = arith.constant -128 : i32
      %75 = arith.constant 127 : i32
      %76 = arith.extsi %72 : i8 to i32
      %77 = arith.subi %76, %74 : i32
      %78 = arith.addi %77, %74 : i32
      %79 = arith.maxsi %78, %74 : i32
      %80 = arith.minsi %79, %75 : i32
      %81 = arith.trunci %80 : i32 to i8
      linalg.yield %81 : i8
    } -> tensor<1x64xi8>
    %82 = arith.constant dense<"0xFC0B25D84B262D3E2A2D04B4F9D7B50EE2C9C90E1346FF374A3D83411216141411ED9BFAD539F104D3E5FFB110FAC1811BF0E4F360FD05B157313903311420F8C42AB1F6F8D519F8EE15ED390EEDB1CB2CFEF443CCE8ED18E5E7BE1E21ED07CBED38065EE018F81700E9DD7DFDAEE51CEC3829FAEDD7E3C43141CDD0B8D981D12CF41DF03B07F356F5D707FF24E11B1DEA05E44FE8F1DCF4001AEBFAD0E45D23E6D3DFFF01E7D5300FF3F9EE9D04DCDEEA19D9D01619E013F60AD61C2915138110FEF7D8031AEFE34DBB410BCEEEC62A16DDBB133CF91AE804EE12A128F216EB14BD4B95BF0F5C11F0A7F4FF6A27A07FE7C95CFDE90E353EAA7D3BE8CDC308D7DF2310EF1F3BD1E6281F0A32D1C1DB05DEEBD6E5D51022EBF7E7170444D11013F119C25BC727D031F007022FF281DF08ED212BFAC03B2EF35AF1CFF92ED854DA"> : tensor<5x64xi8>
    %83 = arith.constant 0 : i32
    %84 = tensor.empty() : tensor<1x5xi32>
    %85 = linalg.fill ins(%83 : i32) outs(%84 : tensor<1x5xi32>) -> tensor<1x5xi32>
    %86 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%71, %82 : tensor<1x64xi8>, tensor<5x64xi8>) outs(%85 : tensor<1x5xi32>) {
    ^bb0(%87: i8, %88: i8, %89: i32):
      %90 = arith.extsi %87 : i8 to i32
      %91 = arith.extsi %88 : i8 to i32
      %92 = arith.muli %90, %91 : i32
      %93 = arith.addi %89, %92 : i32
      linalg.yield %93 : i32
    } -> tensor<1x5xi32>
    %94 = arith.constant dense<[-20605, 69586, 29049, 2123, 7693]> : tensor<5xi32>
    %95 = arith.constant dense<[1288365097, 1668768712, 2026520306, 1088814823, 1594013700]> : tensor<5xi32>
    %96 = tensor.empty() : tensor<1x5xi8>
    %97 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%86, %94, %95 : tensor<1x5xi32>, tensor<5xi32>, tensor<5xi32>) outs(%96 : tensor<1x5xi8>) {
    ^bb0(%98: i32, %99: i32, %100: i32, %101: i8):
      %102 = arith.constant -128 : i32
      %103 = arith.constant 127 : i32
      %104 = arith.constant 42 : i32
      %105 = arith.constant 39 : i32
      %106 = arith.subi %98, %99 : i32
      %107 = arith.extsi %106 : i32 to i64
      %108 = arith.extsi %100 : i32 to i64
      %109 = arith.extsi %105 : i32 to i64
      %110 = arith.constant 1 : i64
      %111 = arith.constant 1 : i64
      %112 = arith.subi %109, %111 : i64
      %113 = arith.shli %110, %112 : i64
      %114 = arith.muli %107, %108 : i64
      %115 = arith.addi %114, %113 : i64
      %116 = arith.shrsi %115, %109 : i64
      %117 = arith.trunci %116 : i64 to i32
      %118 = arith.addi %117, %104 : i32
      %119 = arith.maxsi %118, %102 : i32
      %120 = arith.minsi %119, %103 : i32
      %121 = arith.trunci %120 : i32 to i8
      linalg.yield %121 : i8
    } -> tensor<1x5xi8>
    %122 = quant.scast %97 : tensor<1x5xi8> to tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>>
    %123 = quant.dcast %122 : tensor<1x5x!quant.uniform<i8:f32, 0.050308331847190857:42>> to tensor<1x5xf32>
    func.return %123 : tensor<1x5xf32>
  }
}
