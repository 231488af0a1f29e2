module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_picks_and_sizes_423(%arg0: tensor<?x6x5x4xf32> {tf._user_specified_name = "x"}) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf64>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xi64>, tensor<*xi32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal,identity_6_RetVal,identity_7_RetVal,identity_8_RetVal,identity_9_RetVal,identity_10_RetVal,identity_11_RetVal,identity_12_RetVal,identity_13_RetVal,identity_14_RetVal,identity_15_RetVal,identity_16_RetVal,identity_17_RetVal,identity_18_RetVal,identity_19_RetVal,identity_20_RetVal,identity_21_RetVal,identity_22_RetVal,identity_23_RetVal,identity_24_RetVal,identity_25_RetVal,identity_26_RetVal,identity_27_RetVal,identity_28_RetVal,identity_29_RetVal,identity_30_RetVal,identity_31_RetVal,identity_32_RetVal,identity_33_RetVal,identity_34_RetVal,identity_35_RetVal,identity_36_RetVal,identity_37_RetVal,identity_38_RetVal,identity_39_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_1 = "tf.Const"() <{value = dense<[1, -1, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_2 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_3 = "tf.Const"() <{value = dense<[[-0.440802634, -0.298582673, -0.165691465], [-1.4274168, 1.66517949, 0.405315161], [-1.59167027, 0.609472513, 0.867363691], [1.32831967, -0.208285496, 0.677424728]]> : tensor<4x3xf32>}> : () -> tensor<4x3xf32>
    %cst_4 = "tf.Const"() <{value = dense<-2> : tensor<i32>}> : () -> tensor<i32>
    %cst_5 = "tf.Const"() <{value = dense<[[2, 0], [1, 1]]> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
    %cst_6 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_7 = "tf.Const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %cst_8 = "tf.Const"() <{value = dense<-1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_9 = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %cst_10 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_11 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_12 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_13 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_14 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_15 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_16 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_17 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_18 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_19 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_20 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_21 = "tf.Const"() <{value = dense<[9, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_22 = "tf.Const"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_23 = "tf.Const"() <{value = dense<[0, 1, 2, 0]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_24 = "tf.Const"() <{value = dense<[-1, 2, -1, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_25 = "tf.Const"() <{value = dense<[1, 2, 1, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_26 = "tf.Const"() <{value = dense<[[[[-1.05684793, -0.434623361, 5.392980e-01, 0.887629687], [-5.038650e-01, 0.213293716, 1.13227427, -1.82101953]], [[0.63419336, -0.617467105, -0.0271126535, 0.556071699], [-0.485964358, -1.40452838, -0.30419603, 0.828962266]]], [[[0.138382345, -0.395720452, -1.0306989, 3.665440e-01], [-0.202733576, 0.535080314, -0.405764788, 0.524139881]], [[1.20245457, -0.920528829, 0.946907877, -1.00988281], [0.646680295, -1.60404944, -0.899500132, -1.69101179]]], [[[0.380283177, -0.291680366, -1.94538331, 0.0722667351], [-0.695203781, 1.1481216, -0.621143579, -0.746088922]], [[0.0635129511, -0.853626549, 0.886320233, -1.99401295], [2.38051963, -1.1281997, -0.183099627, 1.39015138]]]]> : tensor<3x2x2x4xf32>}> : () -> tensor<3x2x2x4xf32>
    %cst_27 = "tf.Const"() <{value = dense<12> : tensor<i32>}> : () -> tensor<i32>
    %cst_28 = "tf.Const"() <{value = dense<9> : tensor<i32>}> : () -> tensor<i32>
    %cst_29 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_30 = "tf.Const"() <{value = dense<[[[[0.360408455, 1.98308706, 0.851991832, -1.4465543]], [[2.144130e-01, 1.63257372, 1.36077881, 2.32943225]]], [[[0.419093043, -2.04971695, -0.444646358, -0.243474454]], [[-1.00247848, 0.741060316, -0.528476775, 0.0265445374]]], [[[0.70734024, 0.276021242, -0.759426951, 0.452005088]], [[0.730327785, -0.771276891, 0.461122036, -0.452390045]]]]> : tensor<3x2x1x4xf32>}> : () -> tensor<3x2x1x4xf32>
    %cst_31 = "tf.Const"() <{value = dense<14> : tensor<i32>}> : () -> tensor<i32>
    %cst_32 = "tf.Const"() <{value = dense<16> : tensor<i32>}> : () -> tensor<i32>
    %cst_33 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_34 = "tf.Const"() <{value = dense<[[[[-1.09381151, 0.448377848, 0.481304646, 0.0045947386]]]]> : tensor<1x1x1x4xf32>}> : () -> tensor<1x1x1x4xf32>
    %cst_35 = "tf.Const"() <{value = dense<12> : tensor<i32>}> : () -> tensor<i32>
    %cst_36 = "tf.Const"() <{value = dense<10> : tensor<i32>}> : () -> tensor<i32>
    %cst_37 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_38 = "tf.Const"() <{value = dense<[[[[-1.55890656, 0.143498227, -2.48042893, 1.14741647]], [[1.84852099, 2.4783709, -0.0713255927, -0.0797110572]], [[-0.519716263, 0.974082946, 0.437496156, 0.169778526]]], [[[1.20442295, 0.652234613, 0.362255633, -2.1019814]], [[1.51877296, 0.196007222, 0.250616968, -1.23000646]], [[-0.376354963, -6.899380e-01, -0.141070917, -1.3197397]]], [[[-1.76492572, -0.358277202, 1.17155385, 1.57057488]], [[-0.300519705, 1.27992904, -7.054520e-01, -5.554900e-01]], [[-0.279428929, -0.893573939, -0.24473156, -0.795067549]]], [[[-1.73570311, -0.862853527, -0.0688514858, -0.94882512]], [[0.116984837, 1.55472422, -0.813575387, -0.373065561]], [[-1.46299386, 0.560581505, 0.870933532, -1.14747429]]]]> : tensor<4x3x1x4xf32>}> : () -> tensor<4x3x1x4xf32>
    %cst_39 = "tf.Const"() <{value = dense<11> : tensor<i32>}> : () -> tensor<i32>
    %cst_40 = "tf.Const"() <{value = dense<10> : tensor<i32>}> : () -> tensor<i32>
    %cst_41 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_42 = "tf.Const"() <{value = dense<[[[[1.79474449, -0.657179772, -1.58260572, -1.84889781], [-0.73816216, -0.402423799, -9.432900e-01, -0.0610614233], [1.85107052, 0.308569133, 0.232217461, 0.133384064]], [[-1.05286276, -1.14173925, -0.81390196, -1.25182319], [1.47705758, 0.470263183, 0.305759907, 0.0854100138], [-2.24330711, -0.480716079, -1.47461855, -1.47718728]]], [[[1.45118392, -0.192495421, -0.230780795, -0.314303786], [1.16437221, -1.21422398, -0.150368035, 0.263917118], [-0.115222439, 0.182609797, -0.175462291, 0.795712113]], [[1.06538594, 0.354445934, 0.165695414, 1.0249207], [-0.598462581, 0.0795421898, 2.77756238, 1.1749866], [1.54478419, 0.292332917, 0.708727241, -0.880394339]]]]> : tensor<2x2x3x4xf32>}> : () -> tensor<2x2x3x4xf32>
    %cst_43 = "tf.Const"() <{value = dense<6> : tensor<i32>}> : () -> tensor<i32>
    %cst_44 = "tf.Const"() <{value = dense<5> : tensor<i32>}> : () -> tensor<i32>
    %cst_45 = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %cst_46 = "tf.Const"() <{value = dense<1.100000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_47 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_48 = "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_49 = "tf.Const"() <{value = dense<6.000000e+01> : tensor<f32>}> : () -> tensor<f32>
    %cst_50 = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
    %cst_51 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_52 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_53 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_54 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_55 = "tf.Const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_56 = "tf.Const"() <{value = dense<[0, 3, 1, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_57 = "tf.Const"() <{value = dense<1> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_58 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_59 = "tf.Const"() <{value = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_60 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_61 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_62 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_63 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_64 = "tf.Const"() <{value = dense<[0, 1, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_65 = "tf.Const"() <{value = dense<[0, -1, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_66 = "tf.Const"() <{value = dense<[1, 1, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_67 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_68 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_69 = "tf.Const"() <{value = dense<[1, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_70 = "tf.Const"() <{value = dense<[0, 5, 0, -1]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_71 = "tf.Const"() <{value = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_72 = "tf.Const"() <{value = dense<[1, -2, 1, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_73 = "tf.Const"() <{value = dense<[0, 0, 0, 2, 0]> : tensor<5xi32>}> : () -> tensor<5xi32>
    %cst_74 = "tf.Const"() <{value = dense<[0, 0, 0, 3, 0]> : tensor<5xi32>}> : () -> tensor<5xi32>
    %cst_75 = "tf.Const"() <{value = dense<1> : tensor<5xi32>}> : () -> tensor<5xi32>
    %cst_76 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_77 = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_78 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_79 = "tf.Const"() <{value = dense<0> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_80 = "tf.Const"() <{value = dense<[0, 2, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_81 = "tf.Const"() <{value = dense<1> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_82 = "tf.Const"() <{value = dense<[0, 3, 1, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %0 = "tf.Abs"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %1 = "tf.Mul"(%0, %cst_49) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %2 = "tf.Cast"(%1) <{Truncate = false}> : (tensor<*xf32>) -> tensor<*xui8>
    %3 = "tf.Cast"(%2) <{Truncate = false}> : (tensor<*xui8>) -> tensor<*xf32>
    %4 = "tf.Identity"(%3) : (tensor<*xf32>) -> tensor<*xf32>
    %5 = "tf.ArgMin"(%arg0, %cst_0) : (tensor<?x6x5x4xf32>, tensor<i32>) -> tensor<*xi32>
    %6 = "tf.Identity"(%5) : (tensor<*xi32>) -> tensor<*xi32>
    %7 = "tf.Cast"(%arg0) <{Truncate = false}> : (tensor<?x6x5x4xf32>) -> tensor<*xf16>
    %8 = "tf.Cast"(%7) <{Truncate = false}> : (tensor<*xf16>) -> tensor<*xf64>
    %9 = "tf.Identity"(%8) : (tensor<*xf64>) -> tensor<*xf64>
    %10 = "tf.GatherV2"(%arg0, %cst_5, %cst_4) <{batch_dims = 0 : i64}> : (tensor<?x6x5x4xf32>, tensor<2x2xi32>, tensor<i32>) -> tensor<*xf32>
    %11 = "tf.Identity"(%10) : (tensor<*xf32>) -> tensor<*xf32>
    %12 = "tf.Greater"(%arg0, %cst_7) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<*xi1>
    %13 = "tf.LessEqual"(%arg0, %cst_8) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<*xi1>
    %14 = "tf.Cast"(%13) <{Truncate = false}> : (tensor<*xi1>) -> tensor<*xf32>
    %15 = "tf.SelectV2"(%12, %arg0, %14) : (tensor<*xi1>, tensor<?x6x5x4xf32>, tensor<*xf32>) -> tensor<*xf32>
    %16 = "tf.Identity"(%15) : (tensor<*xf32>) -> tensor<*xf32>
    %17 = "tf.Relu"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %18 = "tf.ArgMax"(%17, %cst) : (tensor<*xf32>, tensor<i32>) -> tensor<*xi64>
    %19 = "tf.Identity"(%18) : (tensor<*xi64>) -> tensor<*xi64>
    %20 = "tf.ResizeBilinear"(%arg0, %cst_11) <{align_corners = false, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %21 = "tf.Identity"(%20) : (tensor<*xf32>) -> tensor<*xf32>
    %22 = "tf.ResizeBilinear"(%arg0, %cst_12) <{align_corners = false, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %23 = "tf.Identity"(%22) : (tensor<*xf32>) -> tensor<*xf32>
    %24 = "tf.ResizeBilinear"(%arg0, %cst_13) <{align_corners = true, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %25 = "tf.Identity"(%24) : (tensor<*xf32>) -> tensor<*xf32>
    %26 = "tf.ResizeBilinear"(%arg0, %cst_14) <{align_corners = true, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %27 = "tf.Identity"(%26) : (tensor<*xf32>) -> tensor<*xf32>
    %28 = "tf.ResizeBilinear"(%arg0, %cst_15) <{align_corners = false, half_pixel_centers = true}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %29 = "tf.Identity"(%28) : (tensor<*xf32>) -> tensor<*xf32>
    %30 = "tf.ResizeBilinear"(%arg0, %cst_16) <{align_corners = false, half_pixel_centers = true}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %31 = "tf.Identity"(%30) : (tensor<*xf32>) -> tensor<*xf32>
    %32 = "tf.ResizeNearestNeighbor"(%arg0, %cst_17) <{align_corners = false, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %33 = "tf.Identity"(%32) : (tensor<*xf32>) -> tensor<*xf32>
    %34 = "tf.ResizeNearestNeighbor"(%arg0, %cst_18) <{align_corners = false, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %35 = "tf.Identity"(%34) : (tensor<*xf32>) -> tensor<*xf32>
    %36 = "tf.ResizeNearestNeighbor"(%arg0, %cst_19) <{align_corners = true, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %37 = "tf.Identity"(%36) : (tensor<*xf32>) -> tensor<*xf32>
    %38 = "tf.ResizeNearestNeighbor"(%arg0, %cst_20) <{align_corners = true, half_pixel_centers = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %39 = "tf.Identity"(%38) : (tensor<*xf32>) -> tensor<*xf32>
    %40 = "tf.ResizeNearestNeighbor"(%arg0, %cst_21) <{align_corners = false, half_pixel_centers = true}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %41 = "tf.Identity"(%40) : (tensor<*xf32>) -> tensor<*xf32>
    %42 = "tf.ResizeNearestNeighbor"(%arg0, %cst_22) <{align_corners = false, half_pixel_centers = true}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<*xf32>
    %43 = "tf.Identity"(%42) : (tensor<*xf32>) -> tensor<*xf32>
    %44 = "tf.Shape"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<*xi32>
    %45 = "tf.StridedSlice"(%44, %cst_52, %cst_53, %cst_54) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> : (tensor<*xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xi32>
    %46 = "tf.Pack"(%45, %cst_27, %cst_28, %cst_29) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %47 = "tf.Conv2DBackpropInput"(%46, %cst_26, %arg0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<3x2x2x4xf32>, tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %48 = "tf.Identity"(%47) : (tensor<*xf32>) -> tensor<*xf32>
    %49 = "tf.Pack"(%45, %cst_31, %cst_32, %cst_33) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %50 = "tf.Conv2DBackpropInput"(%49, %cst_30, %arg0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 2, 3, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<3x2x1x4xf32>, tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %51 = "tf.Identity"(%50) : (tensor<*xf32>) -> tensor<*xf32>
    %52 = "tf.Pack"(%45, %cst_35, %cst_36, %cst_37) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %53 = "tf.Conv2DBackpropInput"(%52, %cst_34, %arg0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<1x1x1x4xf32>, tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %54 = "tf.Identity"(%53) : (tensor<*xf32>) -> tensor<*xf32>
    %55 = "tf.Pack"(%45, %cst_39, %cst_40, %cst_41) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %56 = "tf.Conv2DBackpropInput"(%55, %cst_38, %arg0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [0, 0, 1, 2, 0, 1, 0, 0], padding = "EXPLICIT", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<4x3x1x4xf32>, tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %57 = "tf.Identity"(%56) : (tensor<*xf32>) -> tensor<*xf32>
    %58 = "tf.Pack"(%45, %cst_43, %cst_44, %cst_45) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %59 = "tf.Conv2DBackpropInput"(%58, %cst_42, %arg0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 1, 1, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<2x2x3x4xf32>, tensor<?x6x5x4xf32>) -> tensor<*xf32>
    %60 = "tf.Identity"(%59) : (tensor<*xf32>) -> tensor<*xf32>
    %61 = "tf.Shape"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<*xi32>
    %62 = "tf.StridedSlice"(%61, %cst_58, %cst_59, %cst_60) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<*xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xi32>
    %63 = "tf.Mul"(%62, %cst_47) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %64 = "tf.ResizeBilinear"(%arg0, %63) <{align_corners = false, half_pixel_centers = true}> : (tensor<?x6x5x4xf32>, tensor<*xi32>) -> tensor<*xf32>
    %65 = "tf.StridedSlice"(%64, %cst_61, %cst_62, %cst_63) <{begin_mask = 2 : i64, ellipsis_mask = 1 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<*xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %66 = "tf.Identity"(%65) : (tensor<*xf32>) -> tensor<*xf32>
    %67 = "tf.Slice"(%arg0, %cst_23, %cst_24) : (tensor<?x6x5x4xf32>, tensor<4xi32>, tensor<4xi32>) -> tensor<*xf32>
    %68 = "tf.Identity"(%67) : (tensor<*xf32>) -> tensor<*xf32>
    %69 = "tf.Mul"(%arg0, %cst_48) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<*xf32>
    %70 = "tf.Cast"(%69) <{Truncate = false}> : (tensor<*xf32>) -> tensor<*xi32>
    %71 = "tf.Cast"(%70) <{Truncate = false}> : (tensor<*xi32>) -> tensor<*xf32>
    %72 = "tf.Identity"(%71) : (tensor<*xf32>) -> tensor<*xf32>
    %73:2 = "tf.Split"(%cst_50, %arg0) : (tensor<i32>, tensor<?x6x5x4xf32>) -> (tensor<*xf32>, tensor<*xf32>)
    %74 = "tf.Identity"(%73#0) : (tensor<*xf32>) -> tensor<*xf32>
    %75 = "tf.Identity"(%73#1) : (tensor<*xf32>) -> tensor<*xf32>
    %76:3 = "tf.SplitV"(%arg0, %cst_1, %cst_51) : (tensor<?x6x5x4xf32>, tensor<3xi32>, tensor<i32>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>)
    %77 = "tf.Identity"(%76#0) : (tensor<*xf32>) -> tensor<*xf32>
    %78 = "tf.Identity"(%76#1) : (tensor<*xf32>) -> tensor<*xf32>
    %79 = "tf.Identity"(%76#2) : (tensor<*xf32>) -> tensor<*xf32>
    %80 = "tf.StridedSlice"(%arg0, %cst_55, %cst_56, %cst_57) <{begin_mask = 3 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 12 : i64}> : (tensor<?x6x5x4xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<*xf32>
    %81 = "tf.Abs"(%80) : (tensor<*xf32>) -> tensor<*xf32>
    %82 = "tf.Mul"(%81, %cst_46) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %83 = "tf.Cast"(%82) <{Truncate = false}> : (tensor<*xf32>) -> tensor<*xi32>
    %84 = "tf.Minimum"(%83, %cst_9) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %85 = "tf.Cast"(%84) <{Truncate = false}> : (tensor<*xi32>) -> tensor<*xi64>
    %86 = "tf.Cast"(%84) <{Truncate = false}> : (tensor<*xi32>) -> tensor<*xi1>
    %87 = "tf.Cast"(%86) <{Truncate = false}> : (tensor<*xi1>) -> tensor<*xf32>
    %88 = "tf.GatherV2"(%cst_3, %84, %cst_2) <{batch_dims = 0 : i64}> : (tensor<4x3xf32>, tensor<*xi32>, tensor<i32>) -> tensor<*xf32>
    %89 = "tf.Identity"(%88) : (tensor<*xf32>) -> tensor<*xf32>
    %90 = "tf.NotEqual"(%84, %cst_10) <{incompatible_shape_error = true}> : (tensor<*xi32>, tensor<i32>) -> tensor<*xi1>
    %91 = "tf.Cast"(%90) <{Truncate = false}> : (tensor<*xi1>) -> tensor<*xf32>
    %92 = "tf.AddV2"(%87, %91) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %93 = "tf.Identity"(%92) : (tensor<*xf32>) -> tensor<*xf32>
    %94 = "tf.StridedSlice"(%arg0, %cst_64, %cst_65, %cst_66) <{begin_mask = 5 : i64, ellipsis_mask = 0 : i64, end_mask = 5 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x6x5x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %95 = "tf.Identity"(%94) : (tensor<*xf32>) -> tensor<*xf32>
    %96 = "tf.StridedSlice"(%arg0, %cst_67, %cst_68, %cst_69) <{begin_mask = 2 : i64, ellipsis_mask = 1 : i64, end_mask = 2 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x6x5x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %97 = "tf.StridedSlice"(%96, %cst_70, %cst_71, %cst_72) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 4 : i64, shrink_axis_mask = 8 : i64}> : (tensor<*xf32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<*xf32>
    %98 = "tf.Identity"(%97) : (tensor<*xf32>) -> tensor<*xf32>
    %99 = "tf.StridedSlice"(%arg0, %cst_73, %cst_74, %cst_75) <{begin_mask = 1 : i64, ellipsis_mask = 4 : i64, end_mask = 1 : i64, new_axis_mask = 18 : i64, shrink_axis_mask = 8 : i64}> : (tensor<?x6x5x4xf32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) -> tensor<*xf32>
    %100 = "tf.Identity"(%99) : (tensor<*xf32>) -> tensor<*xf32>
    %101 = "tf.StridedSlice"(%arg0, %cst_76, %cst_77, %cst_78) <{begin_mask = 3 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x6x5x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %102:2 = "tf.Unpack"(%101) <{axis = 1 : i64}> : (tensor<*xf32>) -> (tensor<*xf32>, tensor<*xf32>)
    %103 = "tf.Identity"(%102#0) : (tensor<*xf32>) -> tensor<*xf32>
    %104 = "tf.Identity"(%102#1) : (tensor<*xf32>) -> tensor<*xf32>
    %105 = "tf.StridedSlice"(%arg0, %cst_79, %cst_80, %cst_81) <{begin_mask = 7 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x6x5x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %106 = "tf.Tile"(%105, %cst_25) : (tensor<*xf32>, tensor<4xi32>) -> tensor<*xf32>
    %107 = "tf.Identity"(%106) : (tensor<*xf32>) -> tensor<*xf32>
    %108 = "tf.Transpose"(%arg0, %cst_82) : (tensor<?x6x5x4xf32>, tensor<4xi32>) -> tensor<*xf32>
    %109 = "tf.GatherV2"(%108, %85, %cst_6) <{batch_dims = 1 : i64}> : (tensor<*xf32>, tensor<*xi64>, tensor<i32>) -> tensor<*xf32>
    %110 = "tf.Identity"(%109) : (tensor<*xf32>) -> tensor<*xf32>
    return %48, %51, %54, %57, %60, %21, %23, %25, %27, %29, %31, %33, %35, %37, %39, %41, %43, %66, %95, %98, %100, %68, %74, %75, %77, %78, %79, %103, %104, %107, %89, %11, %110, %72, %9, %4, %93, %16, %19, %6 : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf64>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xi64>, tensor<*xi32>
  }
}
