builtin.module {
  func.func @main(%x: tensor<2x32xf32>, %h: tensor<?xf16>, %s: tensor<2xf32>, %z: tensor<2xi8>) -> (tensor<2x32xf32>, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>) {
    %0 = tensor.empty() : tensor<2x32xf32>
    %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%x : tensor<2x32xf32>) outs(%0 : tensor<2x32xf32>) {
    ^bb0(%2: f32, %3: f32):
      %4 = arith.constant 0.00784313772 : f32
      %5 = arith.constant 1.280000e+02 : f32
      %6 = arith.divf %2, %4 : f32
      %7 = math.roundeven %6 : f32
      %8 = arith.addf %7, %5 : f32
      %9 = arith.constant 0.000000e+00 : f32
      %10 = arith.maxnumf %8, %9 : f32
      %11 = arith.constant 2.550000e+02 : f32
      %12 = arith.minnumf %10, %11 : f32
      %13 = arith.fptoui %12 : f32 to i8
      %14 = arith.uitofp %13 : i8 to f32
      %15 = arith.subf %14, %5 : f32
      %16 = arith.mulf %15, %4 : f32
      linalg.yield %16 : f32
    } -> tensor<2x32xf32>
    %17 = arith.constant dense<[0.0645161271, 0.161290318]> : tensor<2xf32>
    %18 = arith.constant dense<[1.600000e+01, 1.200000e+01]> : tensor<2xf32>
    %19 = tensor.empty() : tensor<2x32xf32>
    %20 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%1, %17, %18 : tensor<2x32xf32>, tensor<2xf32>, tensor<2xf32>) outs(%19 : tensor<2x32xf32>) {
    ^bb0(%21: f32, %22: f32, %23: f32, %24: f32):
      %25 = arith.divf %21, %22 : f32
      %26 = math.roundeven %25 : f32
      %27 = arith.addf %26, %23 : f32
      %28 = arith.constant 0.000000e+00 : f32
      %29 = arith.maxnumf %27, %28 : f32
      %30 = arith.constant 3.100000e+01 : f32
      %31 = arith.minnumf %29, %30 : f32
      %32 = arith.fptoui %31 : f32 to i8
      %33 = arith.uitofp %32 : i8 to f32
      %34 = arith.subf %33, %23 : f32
      %35 = arith.mulf %34, %22 : f32
      linalg.yield %35 : f32
    } -> tensor<2x32xf32>
    %36 = tensor.empty() : tensor<2x32xf32>
    %37 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%20 : tensor<2x32xf32>) outs(%36 : tensor<2x32xf32>) {
    ^bb0(%38: f32, %39: f32):
      %40 = arith.constant 5.000000e-01 : f32
      %41 = arith.constant 3.000000e+00 : f32
      %42 = arith.divf %38, %40 : f32
      %43 = math.roundeven %42 : f32
      %44 = arith.subf %42, %43 : f32
      %45 = arith.constant 5.000000e-01 : f32
      %46 = arith.cmpf oeq, %44, %45 : f32
      %47 = arith.constant 1.000000e+00 : f32
      %48 = arith.addf %43, %47 : f32
      %49 = arith.select %46, %48, %43 : f32
      %50 = arith.addf %49, %41 : f32
      %51 = arith.constant 0.000000e+00 : f32
      %52 = arith.maxnumf %50, %51 : f32
      %53 = arith.constant 2.550000e+02 : f32
      %54 = arith.minnumf %52, %53 : f32
      %55 = arith.fptoui %54 : f32 to i8
      %56 = arith.uitofp %55 : i8 to f32
      %57 = arith.subf %56, %41 : f32
      %58 = arith.mulf %57, %40 : f32
      linalg.yield %58 : f32
    } -> tensor<2x32xf32>
    %59 = arith.constant dense<[5.000000e-01, 2.500000e-01]> : tensor<2xf32>
    %60 = arith.constant dense<[0.000000e+00, 1.000000e+00]> : tensor<2xf32>
    %61 = tensor.empty() : tensor<2x32xf32>
    %62 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%37, %59, %60 : tensor<2x32xf32>, tensor<2xf32>, tensor<2xf32>) outs(%61 : tensor<2x32xf32>) {
    ^bb0(%63: f32, %64: f32, %65: f32, %66: f32):
      %67 = arith.divf %63, %64 : f32
      %68 = math.absf %67 : f32
      %69 = math.ceil %68 : f32
      %70 = math.copysign %69, %67 : f32
      %71 = arith.addf %70, %65 : f32
      %72 = arith.constant -1.270000e+02 : f32
      %73 = arith.maxnumf %71, %72 : f32
      %74 = arith.constant 1.270000e+02 : f32
      %75 = arith.minnumf %73, %74 : f32
      %76 = arith.fptosi %75 : f32 to i8
      %77 = arith.sitofp %76 : i8 to f32
      %78 = arith.subf %77, %65 : f32
      %79 = arith.mulf %78, %64 : f32
      linalg.yield %79 : f32
    } -> tensor<2x32xf32>
    %80 = tensor.expand_shape %62 [[0 : i64], [1 : i64, 2 : i64]] output_shape [2, 2, 16] : tensor<2x32xf32> into tensor<2x2x16xf32>
    %81 = arith.constant dense<[[5.000000e-01, 2.500000e-01], [2.000000e+00, 3.000000e+00]]> : tensor<2x2xf32>
    %82 = arith.constant dense<[[0.000000e+00, 0.000000e+00], [1.000000e+00, 0.000000e+00]]> : tensor<2x2xf32>
    %83 = tensor.empty() : tensor<2x2x16xf32>
    %84 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80, %81, %82 : tensor<2x2x16xf32>, tensor<2x2xf32>, tensor<2x2xf32>) outs(%83 : tensor<2x2x16xf32>) {
    ^bb0(%85: f32, %86: f32, %87: f32, %88: f32):
      %89 = arith.divf %85, %86 : f32
      %90 = math.round %89 : f32
      %91 = arith.addf %90, %87 : f32
      %92 = arith.constant -8.000000e+00 : f32
      %93 = arith.maxnumf %91, %92 : f32
      %94 = arith.constant 7.000000e+00 : f32
      %95 = arith.minnumf %93, %94 : f32
      %96 = arith.fptosi %95 : f32 to i4
      %97 = arith.sitofp %96 : i4 to f32
      %98 = arith.subf %97, %87 : f32
      %99 = arith.mulf %98, %86 : f32
      linalg.yield %99 : f32
    } -> tensor<2x2x16xf32>
    %100 = tensor.collapse_shape %84 [[0 : i64], [1 : i64, 2 : i64]] : tensor<2x2x16xf32> into tensor<2x32xf32>
    %101 = tensor.empty() : tensor<2x32xf32>
    %102 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%100 : tensor<2x32xf32>) outs(%101 : tensor<2x32xf32>) {
    ^bb0(%103: f32, %104: f32):
      %105 = arith.constant 5.000000e-01 : f32
      %106 = arith.divf %103, %105 : f32
      %107 = arith.constant -4.480000e+02 : f32
      %108 = arith.maximumf %106, %107 : f32
      %109 = arith.constant 4.480000e+02 : f32
      %110 = arith.minimumf %108, %109 : f32
      %111 = arith.truncf %110 : f32 to f8E4M3FN
      %112 = arith.extf %111 : f8E4M3FN to f32
      %113 = arith.mulf %112, %105 : f32
      linalg.yield %113 : f32
    } -> tensor<2x32xf32>
    %114 = tensor.empty() : tensor<2x32xf32>
    %115 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%102 : tensor<2x32xf32>) outs(%114 : tensor<2x32xf32>) {
    ^bb0(%116: f32, %117: f32):
      %118 = arith.constant -1.000000e+00 : f32
      %119 = arith.constant 1.250000e-01 : f32
      %120 = arith.maxnumf %116, %118 : f32
      %121 = arith.constant 1.000000e+00 : f32
      %122 = arith.minnumf %120, %121 : f32
      %123 = arith.subf %122, %118 : f32
      %124 = arith.divf %123, %119 : f32
      %125 = math.round %124 : f32
      %126 = arith.mulf %125, %119 : f32
      %127 = arith.addf %126, %118 : f32
      linalg.yield %127 : f32
    } -> tensor<2x32xf32>
    %128 = tensor.empty() : tensor<2x32xi8>
    %129 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%115, %s, %z : tensor<2x32xf32>, tensor<2xf32>, tensor<2xi8>) outs(%128 : tensor<2x32xi8>) {
    ^bb0(%130: f32, %131: f32, %132: i8, %133: i8):
      %134 = arith.uitofp %132 : i8 to f32
      %135 = arith.divf %130, %131 : f32
      %136 = math.ceil %135 : f32
      %137 = math.floor %135 : f32
      %138 = arith.constant 0.000000e+00 : f32
      %139 = arith.cmpf olt, %135, %138 : f32
      %140 = arith.select %139, %136, %137 : f32
      %141 = arith.addf %140, %134 : f32
      %142 = arith.constant 0.000000e+00 : f32
      %143 = arith.maxnumf %141, %142 : f32
      %144 = arith.constant 2.550000e+02 : f32
      %145 = arith.minnumf %143, %144 : f32
      %146 = arith.fptoui %145 : f32 to i8
      linalg.yield %146 : i8
    } -> tensor<2x32xi8>
    %147 = tensor.empty() : tensor<2x32xf32>
    %148 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%129, %s, %z : tensor<2x32xi8>, tensor<2xf32>, tensor<2xi8>) outs(%147 : tensor<2x32xf32>) {
    ^bb0(%149: i8, %150: f32, %151: i8, %152: f32):
      %153 = arith.uitofp %151 : i8 to f32
      %154 = arith.uitofp %149 : i8 to f32
      %155 = arith.subf %154, %153 : f32
      %156 = arith.mulf %155, %150 : f32
      linalg.yield %156 : f32
    } -> tensor<2x32xf32>
    %157 = tensor.expand_shape %129 [[0 : i64], [1 : i64, 2 : i64]] output_shape [2, 8, 4] : tensor<2x32xi8> into tensor<2x8x4xi8>
    %158 = arith.constant 0 : i32
    %159 = tensor.empty() : tensor<2x8xi32>
    %160 = linalg.fill ins(%158 : i32) outs(%159 : tensor<2x8xi32>) -> tensor<2x8xi32>
    %161 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%157 : tensor<2x8x4xi8>) outs(%160 : tensor<2x8xi32>) {
    ^bb0(%162: i8, %163: i32):
      %164 = linalg.index 2 : index
      %165 = arith.extsi %162 : i8 to i32
      %166 = arith.constant 24 : i32
      %167 = arith.shli %165, %166 : i32
      %168 = arith.index_cast %164 : index to i32
      %169 = arith.constant 8 : i32
      %170 = arith.muli %168, %169 : i32
      %171 = arith.shrui %167, %170 : i32
      %172 = arith.ori %163, %171 : i32
      linalg.yield %172 : i32
    } -> tensor<2x8xi32>
    %173 = tensor.expand_shape %161 [[0 : i64], [1 : i64, 2 : i64]] output_shape [2, 2, 4] : tensor<2x8xi32> into tensor<2x2x4xi32>
    %174 = tensor.empty() : tensor<2x2x16xbf16>
    %175 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} outs(%174 : tensor<2x2x16xbf16>) {
    ^bb0(%176: bf16):
      %177 = linalg.index 0 : index
      %178 = linalg.index 1 : index
      %179 = linalg.index 2 : index
      %180 = arith.index_cast %179 : index to i32
      %181 = arith.constant 0 : index
      %182 = tensor.extract %173[%177, %178, %181] : tensor<2x2x4xi32>
      %183 = arith.constant 1 : index
      %184 = tensor.extract %173[%177, %178, %183] : tensor<2x2x4xi32>
      %185 = arith.constant 2 : index
      %186 = tensor.extract %173[%177, %178, %185] : tensor<2x2x4xi32>
      %187 = arith.constant 3 : index
      %188 = tensor.extract %173[%177, %178, %187] : tensor<2x2x4xi32>
      %189 = arith.constant 4 : i32
      %190 = arith.cmpi sge, %180, %189 : i32
      %191 = arith.select %190, %184, %182 : i32
      %192 = arith.constant 8 : i32
      %193 = arith.cmpi sge, %180, %192 : i32
      %194 = arith.select %193, %186, %191 : i32
      %195 = arith.constant 12 : i32
      %196 = arith.cmpi sge, %180, %195 : i32
      %197 = arith.select %196, %188, %194 : i32
      %198 = arith.constant 3 : i32
      %199 = arith.andi %180, %198 : i32
      %200 = arith.constant 8 : i32
      %201 = arith.muli %199, %200 : i32
      %202 = arith.shli %197, %201 : i32
      %203 = arith.constant 24 : i32
      %204 = arith.shrui %202, %203 : i32
      %205 = arith.trunci %204 : i32 to i8
      %206 = arith.uitofp %205 : i8 to bf16
      %207 = arith.constant 2.355960e-02 : bf16
      %208 = arith.mulf %206, %207 : bf16
      %209 = arith.constant 0.000000e+00 : bf16
      %210 = arith.addf %208, %209 : bf16
      linalg.yield %210 : bf16
    } -> tensor<2x2x16xbf16>
    %211 = tensor.collapse_shape %175 [[0 : i64], [1 : i64, 2 : i64]] : tensor<2x2x16xbf16> into tensor<2x32xbf16>
    %212 = tensor.empty() : tensor<8x4x2xf16>
    %213 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%161 : tensor<2x8xi32>) outs(%212 : tensor<8x4x2xf16>) {
    ^bb0(%214: i32, %215: f16):
      %216 = linalg.index 1 : index
      %217 = arith.index_cast %216 : index to i32
      %218 = arith.constant 8 : i32
      %219 = arith.muli %217, %218 : i32
      %220 = arith.shli %214, %219 : i32
      %221 = arith.constant 24 : i32
      %222 = arith.shrui %220, %221 : i32
      %223 = arith.trunci %222 : i32 to i8
      %224 = arith.uitofp %223 : i8 to f16
      %225 = arith.constant 2.352910e-02 : f16
      %226 = arith.mulf %224, %225 : f16
      %227 = arith.constant 0.000000e+00 : f16
      %228 = arith.addf %226, %227 : f16
      linalg.yield %228 : f16
    } -> tensor<8x4x2xf16>
    %229 = tensor.collapse_shape %213 [[0 : i64, 1 : i64], [2 : i64]] : tensor<8x4x2xf16> into tensor<32x2xf16>
    %230 = arith.constant 0 : index
    %231 = tensor.dim %h, %230 : tensor<?xf16>
    %232 = tensor.empty(%231) : tensor<?xi16>
    %233 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%h : tensor<?xf16>) outs(%232 : tensor<?xi16>) {
    ^bb0(%234: f16, %235: i16):
      %236 = arith.constant 2.500000e-01 : f32
      %237 = arith.constant -7.000000e+00 : f32
      %238 = arith.extf %234 : f16 to f32
      %239 = arith.divf %238, %236 : f32
      %240 = math.roundeven %239 : f32
      %241 = arith.addf %240, %237 : f32
      %242 = arith.constant -3.276800e+04 : f32
      %243 = arith.constant 3.276700e+04 : f32
      %244 = arith.cmpf ogt, %241, %242 : f32
      %245 = arith.select %244, %241, %242 : f32
      %246 = arith.cmpf olt, %245, %243 : f32
      %247 = arith.select %246, %245, %243 : f32
      %248 = arith.fptosi %247 : f32 to i16
      linalg.yield %248 : i16
    } -> tensor<?xi16>
    func.return %148, %233, %211, %229 : tensor<2x32xf32>, tensor<?xi16>, tensor<2x32xbf16>, tensor<32x2xf16>
  }
  func.func @matmul(%a: tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>, %b: tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>> {
    %0 = quant.scast %a : tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>> to tensor<32x32xi8>
    %1 = tensor.empty() : tensor<32x32xf32>
    %x = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%0 : tensor<32x32xi8>) outs(%1 : tensor<32x32xf32>) {
    ^bb0(%2: i8, %3: f32):
      %4 = arith.constant 5.000000e-01 : f32
      %5 = arith.constant 3.000000e+00 : f32
      %6 = arith.uitofp %2 : i8 to f32
      %7 = arith.subf %6, %5 : f32
      %8 = arith.mulf %7, %4 : f32
      linalg.yield %8 : f32
    } -> tensor<32x32xf32>
    %9 = quant.scast %b : tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>> to tensor<32x32xi8>
    %10 = tensor.empty() : tensor<32x32xf32>
    %y = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<32x32xi8>) outs(%10 : tensor<32x32xf32>) {
    ^bb0(%11: i8, %12: f32):
      %13 = arith.constant 5.000000e-01 : f32
      %14 = arith.constant 3.000000e+00 : f32
      %15 = arith.uitofp %11 : i8 to f32
      %16 = arith.subf %15, %14 : f32
      %17 = arith.mulf %16, %13 : f32
      linalg.yield %17 : f32
    } -> tensor<32x32xf32>
    %zeros = arith.constant dense<0.000000e+00> : tensor<32x32xf32>
    %18 = linalg.matmul ins(%x, %y : tensor<32x32xf32>, tensor<32x32xf32>) outs(%zeros : tensor<32x32xf32>) -> tensor<32x32xf32>
    %19 = tensor.empty() : tensor<32x32xi8>
    %20 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%18 : tensor<32x32xf32>) outs(%19 : tensor<32x32xi8>) {
    ^bb0(%21: f32, %22: i8):
      %23 = arith.constant 5.000000e-01 : f32
      %24 = arith.constant 3.000000e+00 : f32
      %25 = arith.divf %21, %23 : f32
      %26 = math.roundeven %25 : f32
      %27 = arith.addf %26, %24 : f32
      %28 = arith.constant 0.000000e+00 : f32
      %29 = arith.maxnumf %27, %28 : f32
      %30 = arith.constant 2.550000e+02 : f32
      %31 = arith.minnumf %29, %30 : f32
      %32 = arith.fptoui %31 : f32 to i8
      linalg.yield %32 : i8
    } -> tensor<32x32xi8>
    %33 = quant.scast %20 : tensor<32x32xi8> to tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>
    func.return %33 : tensor<32x32x!quant.uniform<u8:f32, 5.000000e-01:3>>
  }
}
