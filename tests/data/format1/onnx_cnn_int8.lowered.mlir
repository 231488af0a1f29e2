builtin.module {
  func.func @main(%0: tensor<1x3x8x8xf32> {onnx.name = "x"}) -> (tensor<1x5xf32> {onnx.name = "y"}) {
    %1 = arith.constant dense<[2429, 1070, -249, 3253, -3085]> : tensor<5xi32>
    %2 = arith.constant dense<[1.17898708E-4, 1.52709559E-4, 1.85447527E-4, 9.9637793E-5, 1.45868704E-4]> : tensor<5xf32>
    %3 = tensor.empty() : tensor<5xf32>
    %4 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%1, %2 : tensor<5xi32>, tensor<5xf32>) outs(%3 : tensor<5xf32>) {
    ^bb0(%5: i32, %6: f32, %7: f32):
      %8 = arith.sitofp %5 : i32 to f32
      %9 = arith.mulf %8, %6 : f32
      linalg.yield %9 : f32
    } -> tensor<5xf32>
    %10 = arith.constant dense<[-5016, 1022, -1368, 335]> : tensor<4xi32>
    %11 = arith.constant dense<[1.34576476E-4, 1.13462855E-4, 1.27542648E-4, 9.77682138E-5]> : tensor<4xf32>
    %12 = tensor.empty() : tensor<4xf32>
    %13 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%10, %11 : tensor<4xi32>, tensor<4xf32>) outs(%12 : tensor<4xf32>) {
    ^bb0(%14: i32, %15: f32, %16: f32):
      %17 = arith.sitofp %14 : i32 to f32
      %18 = arith.mulf %17, %15 : f32
      linalg.yield %18 : f32
    } -> tensor<4xf32>
    %19 = arith.constant dense<"0xFC0B25D84B262D3E2A2D04B4F9D7B50EE2C9C90E1346FF374A3D83411216141411ED9BFAD539F104D3E5FFB110FAC1811BF0E4F360FD05B157313903311420F8C42AB1F6F8D519F8EE15ED390EEDB1CB2CFEF443CCE8ED18E5E7BE1E21ED07CBED38065EE018F81700E9DD7DFDAEE51CEC3829FAEDD7E3C43141CDD0B8D981D12CF41DF03B07F356F5D707FF24E11B1DEA05E44FE8F1DCF4001AEBFAD0E45D23E6D3DFFF01E7D5300FF3F9EE9D04DCDEEA19D9D01619E013F60AD61C2915138110FEF7D8031AEFE34DBB410BCEEEC62A16DDBB133CF91AE804EE12A128F216EB14BD4B95BF0F5C11F0A7F4FF6A27A07FE7C95CFDE90E353EAA7D3BE8CDC308D7DF2310EF1F3BD1E6281F0A32D1C1DB05DEEBD6E5D51022EBF7E7170444D11013F119C25BC727D031F007022FF281DF08ED212BFAC03B2EF35AF1CFF92ED854DA"> : tensor<5x64xi8>
    %20 = arith.constant dense<[0.00566511694, 0.00733780349, 0.00891088601, 0.00478766719, 0.00700909551]> : tensor<5xf32>
    %21 = tensor.empty() : tensor<5x64xf32>
    %22 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%19, %20 : tensor<5x64xi8>, tensor<5xf32>) outs(%21 : tensor<5x64xf32>) {
    ^bb0(%23: i8, %24: f32, %25: f32):
      %26 = arith.sitofp %23 : i8 to f32
      %27 = arith.mulf %26, %24 : f32
      linalg.yield %27 : f32
    } -> tensor<5x64xf32>
    %28 = arith.constant dense<"0x07F92306E3144734DABBDE0281F4BCD8E2EF1639F94BDC133105D7C4E20EBFF2F6230E17D6F83361AE62573311EC5E7F755517B2002BB6171928BCDAE7BD64E313F15B4C258103273ADC69B4DA3603730BD0E4AEA02F2C61C77FEA76DFC9134E0CD49B97264AF4AF42A0CA2F"> : tensor<4x3x3x3xi8>
    %29 = arith.constant dense<[0.00549219875, 0.00463053118, 0.00520514138, 0.00399001734]> : tensor<4xf32>
    %30 = tensor.empty() : tensor<4x3x3x3xf32>
    %31 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%28, %29 : tensor<4x3x3x3xi8>, tensor<4xf32>) outs(%30 : tensor<4x3x3x3xf32>) {
    ^bb0(%32: i8, %33: f32, %34: f32):
      %35 = arith.sitofp %32 : i8 to f32
      %36 = arith.mulf %35, %33 : f32
      linalg.yield %36 : f32
    } -> tensor<4x3x3x3xf32>
    %37 = tensor.empty() : tensor<1x3x8x8xf32>
    %38 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%0 : tensor<1x3x8x8xf32>) outs(%37 : tensor<1x3x8x8xf32>) {
    ^bb0(%39: f32, %40: f32):
      %41 = arith.constant 0.024503205 : f32
      %42 = arith.constant -6.000000e+00 : f32
      %43 = arith.divf %39, %41 : f32
      %44 = math.roundeven %43 : f32
      %45 = arith.addf %44, %42 : f32
      %46 = arith.constant -1.280000e+02 : f32
      %47 = arith.maxnumf %45, %46 : f32
      %48 = arith.constant 1.270000e+02 : f32
      %49 = arith.minnumf %47, %48 : f32
      %50 = arith.fptosi %49 : f32 to i8
      %51 = arith.sitofp %50 : i8 to f32
      %52 = arith.subf %51, %42 : f32
      %53 = arith.mulf %52, %41 : f32
      linalg.yield %53 : f32
    } -> tensor<1x3x8x8xf32>
    %54 = arith.constant 0.000000e+00 : f32
    %55 = tensor.pad %38 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%56: index, %57: index, %58: index, %59: index):
      tensor.yield %54 : f32
    } : tensor<1x3x8x8xf32> to tensor<1x3x10x10xf32>
    %60 = arith.constant 0.000000e+00 : f32
    %61 = tensor.empty() : tensor<1x4x8x8xf32>
    %62 = linalg.fill ins(%60 : f32) outs(%61 : tensor<1x4x8x8xf32>) -> tensor<1x4x8x8xf32>
    %63 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, (d2 + d5), (d3 + d6))>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%55, %31 : tensor<1x3x10x10xf32>, tensor<4x3x3x3xf32>) outs(%62 : tensor<1x4x8x8xf32>) {
    ^bb0(%64: f32, %65: f32, %66: f32):
      %67 = arith.mulf %64, %65 : f32
      %68 = arith.addf %66, %67 : f32
      linalg.yield %68 : f32
    } -> tensor<1x4x8x8xf32>
    %69 = tensor.empty() : tensor<1x4x8x8xf32>
    %70 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d1)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%63, %13 : tensor<1x4x8x8xf32>, tensor<4xf32>) outs(%69 : tensor<1x4x8x8xf32>) {
    ^bb0(%71: f32, %72: f32, %73: f32):
      %74 = arith.addf %71, %72 : f32
      linalg.yield %74 : f32
    } -> tensor<1x4x8x8xf32>
    %75 = tensor.empty() : tensor<1x4x8x8xf32>
    %76 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%70 : tensor<1x4x8x8xf32>) outs(%75 : tensor<1x4x8x8xf32>) {
    ^bb0(%77: f32, %78: f32):
      %79 = arith.constant 0.0208113454 : f32
      %80 = arith.constant -1.280000e+02 : f32
      %81 = arith.divf %77, %79 : f32
      %82 = math.roundeven %81 : f32
      %83 = arith.addf %82, %80 : f32
      %84 = arith.constant -1.280000e+02 : f32
      %85 = arith.maxnumf %83, %84 : f32
      %86 = arith.constant 1.270000e+02 : f32
      %87 = arith.minnumf %85, %86 : f32
      %88 = arith.fptosi %87 : f32 to i8
      %89 = arith.sitofp %88 : i8 to f32
      %90 = arith.subf %89, %80 : f32
      %91 = arith.mulf %90, %79 : f32
      linalg.yield %91 : f32
    } -> tensor<1x4x8x8xf32>
    %92 = tensor.empty() : tensor<2x2xf32>
    %93 = arith.constant 0xff800000 : f32
    %94 = tensor.empty() : tensor<1x4x4x4xf32>
    %95 = linalg.fill ins(%93 : f32) outs(%94 : tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
    %96 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, ((d2 * 2) + d4), ((d3 * 2) + d5))>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d4, d5)>, affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%76, %92 : tensor<1x4x8x8xf32>, tensor<2x2xf32>) outs(%95 : tensor<1x4x4x4xf32>) {
    ^bb0(%97: f32, %98: f32, %99: f32):
      %100 = arith.maximumf %99, %97 : f32
      linalg.yield %100 : f32
    } -> tensor<1x4x4x4xf32>
    %101 = tensor.empty() : tensor<1x4x4x4xf32>
    %102 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%96 : tensor<1x4x4x4xf32>) outs(%101 : tensor<1x4x4x4xf32>) {
    ^bb0(%103: f32, %104: f32):
      %105 = arith.constant 0.0208113454 : f32
      %106 = arith.constant -1.280000e+02 : f32
      %107 = arith.divf %103, %105 : f32
      %108 = math.roundeven %107 : f32
      %109 = arith.addf %108, %106 : f32
      %110 = arith.constant -1.280000e+02 : f32
      %111 = arith.maxnumf %109, %110 : f32
      %112 = arith.constant 1.270000e+02 : f32
      %113 = arith.minnumf %111, %112 : f32
      %114 = arith.fptosi %113 : f32 to i8
      %115 = arith.sitofp %114 : i8 to f32
      %116 = arith.subf %115, %106 : f32
      %117 = arith.mulf %116, %105 : f32
      linalg.yield %117 : f32
    } -> tensor<1x4x4x4xf32>
    %118 = tensor.collapse_shape %102 [[0 : i64], [1 : i64, 2 : i64, 3 : i64]] : tensor<1x4x4x4xf32> into tensor<1x64xf32>
    %119 = tensor.empty() : tensor<1x64xf32>
    %120 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%118 : tensor<1x64xf32>) outs(%119 : tensor<1x64xf32>) {
    ^bb0(%121: f32, %122: f32):
      %123 = arith.constant 0.0208113454 : f32
      %124 = arith.constant -1.280000e+02 : f32
      %125 = arith.divf %121, %123 : f32
      %126 = math.roundeven %125 : f32
      %127 = arith.addf %126, %124 : f32
      %128 = arith.constant -1.280000e+02 : f32
      %129 = arith.maxnumf %127, %128 : f32
      %130 = arith.constant 1.270000e+02 : f32
      %131 = arith.minnumf %129, %130 : f32
      %132 = arith.fptosi %131 : f32 to i8
      %133 = arith.sitofp %132 : i8 to f32
      %134 = arith.subf %133, %124 : f32
      %135 = arith.mulf %134, %123 : f32
      linalg.yield %135 : f32
    } -> tensor<1x64xf32>
    %136 = arith.constant 0.000000e+00 : f32
    %137 = tensor.empty() : tensor<1x5xf32>
    %138 = linalg.fill ins(%136 : f32) outs(%137 : tensor<1x5xf32>) -> tensor<1x5xf32>
    %139 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%120, %22 : tensor<1x64xf32>, tensor<5x64xf32>) outs(%138 : tensor<1x5xf32>) {
    ^bb0(%140: f32, %141: f32, %142: f32):
      %143 = arith.mulf %140, %141 : f32
      %144 = arith.addf %142, %143 : f32
      linalg.yield %144 : f32
    } -> tensor<1x5xf32>
    %145 = tensor.empty() : tensor<1x5xf32>
    %146 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%139, %4 : tensor<1x5xf32>, tensor<5xf32>) outs(%145 : tensor<1x5xf32>) {
    ^bb0(%147: f32, %148: f32, %149: f32):
      %150 = arith.addf %147, %148 : f32
      linalg.yield %150 : f32
    } -> tensor<1x5xf32>
    %151 = tensor.empty() : tensor<1x5xf32>
    %152 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%146 : tensor<1x5xf32>) outs(%151 : tensor<1x5xf32>) {
    ^bb0(%153: f32, %154: f32):
      %155 = arith.constant 0.0503083318 : f32
      %156 = arith.constant 4.200000e+01 : f32
      %157 = arith.divf %153, %155 : f32
      %158 = math.roundeven %157 : f32
      %159 = arith.addf %158, %156 : f32
      %160 = arith.constant -1.280000e+02 : f32
      %161 = arith.maxnumf %159, %160 : f32
      %162 = arith.constant 1.270000e+02 : f32
      %163 = arith.minnumf %161, %162 : f32
      %164 = arith.fptosi %163 : f32 to i8
      %165 = arith.sitofp %164 : i8 to f32
      %166 = arith.subf %165, %156 : f32
      %167 = arith.mulf %166, %155 : f32
      linalg.yield %167 : f32
    } -> tensor<1x5xf32>
    func.return %152 : tensor<1x5xf32>
  }
}
