module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_any_length_782(%arg0: tensor<?x?x4xf32> {tf._user_specified_name = "x"}) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xi64>, tensor<*xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal,identity_6_RetVal,identity_7_RetVal,identity_8_RetVal,identity_9_RetVal,identity_10_RetVal,identity_11_RetVal,identity_12_RetVal,identity_13_RetVal,identity_14_RetVal,identity_15_RetVal,identity_16_RetVal,identity_17_RetVal,identity_18_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<[[1.47902465, -0.854727208, -1.72445583, 1.40733969], [-0.115994148, -0.100647897, 0.0962967351, -0.119514421], [1.03517187, -0.111121565, 0.300098628, 0.0330127217], [-0.0650379583, -0.681265116, 0.684163033, -1.18040419], [-1.35404539, -1.17713785, -0.0197782516, 0.520518601], [-0.34538871, 2.05251741, 0.238025427, 0.347912163], [0.496784538, 1.19101763, 0.42461279, 1.29167974], [0.818455874, 1.32976639, -0.808573663, -1.86675107], [1.55656314, -0.637823164, 0.575700581, 1.04712045]]> : tensor<9x4xf32>}> : () -> tensor<9x4xf32>
    %cst_0 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %0 = "tf.Pack"(%cst_0) <{axis = 0 : i64}> : (tensor<i32>) -> tensor<*xi32>
    %cst_1 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %1 = "tf.Pack"(%cst_1) <{axis = 0 : i64}> : (tensor<i32>) -> tensor<*xi32>
    %cst_2 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_3 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_4 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_5 = "tf.Const"() <{value = dense<1.500000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_6 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_7 = "tf.Const"() <{value = dense<[[-0.634071886, 0.50015974, 0.71193254, 1.22523558], [0.212015122, -1.54231048, 1.30401349, -0.8967247], [-1.06155944, -1.1646986, 0.21526359, -0.99322319], [-0.929028391, 0.212296426, 0.447822064, 0.992683649], [0.117193028, 0.919061064, 0.17232731, -0.949842095], [-1.42639184, -0.81974256, -0.180887893, 1.46945417], [-1.27073133, -0.331831962, -0.550980389, -0.316984475], [-0.186277419, 0.72194308, -0.642867565, 0.737342298], [0.635545611, 1.95618641, -0.231389776, 1.07308102]]> : tensor<9x4xf32>}> : () -> tensor<9x4xf32>
    %cst_8 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_9 = "tf.Const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_10 = "tf.Const"() <{value = dense<0.707106769> : tensor<f32>}> : () -> tensor<f32>
    %cst_11 = "tf.Const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %cst_12 = "tf.Const"() <{value = dense<4.471500e-02> : tensor<f32>}> : () -> tensor<f32>
    %cst_13 = "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_14 = "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_15 = "tf.Const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %cst_16 = "tf.Const"() <{value = dense<0.797884583> : tensor<f32>}> : () -> tensor<f32>
    %cst_17 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_18 = "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_19 = "tf.Const"() <{value = dense<2.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_20 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_21 = "tf.Const"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
    %cst_22 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_23 = "tf.Const"() <{value = dense<[0, 2, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_24 = "tf.Const"() <{value = dense<[-1, -1, 2]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_25 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_26 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_27 = "tf.Const"() <{value = dense<3> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_28 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_29 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_30 = "tf.Const"() <{value = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_31 = "tf.Const"() <{value = dense<[[-0.347374409, -0.559752762, -0.456844956], [-0.762736499, -1.3407557, -0.215430707], [1.79111063, -0.213992983, 0.4375678], [1.48563206, -0.442758501, 0.0749566256]]> : tensor<4x3xf32>}> : () -> tensor<4x3xf32>
    %cst_32 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_33 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_34 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %2 = "tf.ConcatV2"(%cst_34, %cst_30, %cst_32) : (tensor<2xi32>, tensor<1xi32>, tensor<i32>) -> tensor<*xi32>
    %cst_35 = "tf.Const"() <{value = dense<[[[1.23361111, 1.01445341, 0.208363697, -1.8867197]]]> : tensor<1x1x4xf32>}> : () -> tensor<1x1x4xf32>
    %cst_36 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_37 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_38 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_39 = "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_40 = "tf.Const"() <{value = dense<[[[-0.865106821, -1.35295248, 1.12020206], [-1.46322489, -1.41607022, -0.669520437]], [[-1.41803956, -1.57298517, -1.19680893], [0.681644559, 1.52705753, -0.571069241]], [[1.25444102, -0.506271362, 0.415996909], [-1.08117509, 0.99741429, -0.371293694]], [[0.385840267, 0.0877541229, -0.726287543], [0.828082442, 2.13727212, -0.683450937]]]> : tensor<4x2x3xf32>}> : () -> tensor<4x2x3xf32>
    %cst_41 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_42 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_43 = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %cst_44 = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %cst_45 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_46 = "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_47 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_48 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_49 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_50 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_51 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_52 = "tf.Const"() <{value = dense<[0, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_53 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_54 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_55 = "tf.Const"() <{value = dense<[0, 1, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_56 = "tf.Const"() <{value = dense<[0, -2, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_57 = "tf.Const"() <{value = dense<[1, 2, -1]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_58 = "tf.Const"() <{value = dense<[0, -3, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_59 = "tf.Const"() <{value = dense<0> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_60 = "tf.Const"() <{value = dense<1> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_61 = "tf.Const"() <{value = dense<[0, 9]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_62 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_63 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_64 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_65 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_66 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_67 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %3 = "tf.Pack"(%cst_67, %cst_2) <{axis = 0 : i64}> : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %cst_68 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_69 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %4 = "tf.Pack"(%cst_69, %cst_3) <{axis = 0 : i64}> : (tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %cst_70 = "tf.Const"() <{value = dense<0> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_71 = "tf.Const"() <{value = dense<[0, 1, 0]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_72 = "tf.Const"() <{value = dense<1> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_73 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_74 = "tf.Const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %cst_75 = "tf.Const"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
    %5 = "tf.GatherV2"(%arg0, %cst_9, %cst_8) <{batch_dims = 0 : i64}> : (tensor<?x?x4xf32>, tensor<2xi32>, tensor<i32>) -> tensor<*xf32>
    %6 = "tf.Identity"(%5) : (tensor<*xf32>) -> tensor<*xf32>
    %7 = "tf.Neg"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xf32>
    %8 = "tf.Mul"(%7, %cst_10) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %9 = "tf.Erfc"(%8) : (tensor<*xf32>) -> tensor<*xf32>
    %10 = "tf.Mul"(%cst_11, %arg0) : (tensor<f32>, tensor<?x?x4xf32>) -> tensor<*xf32>
    %11 = "tf.Mul"(%10, %9) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %12 = "tf.Pow"(%arg0, %cst_13) : (tensor<?x?x4xf32>, tensor<f32>) -> tensor<*xf32>
    %13 = "tf.Mul"(%cst_12, %12) : (tensor<f32>, tensor<*xf32>) -> tensor<*xf32>
    %14 = "tf.AddV2"(%arg0, %13) : (tensor<?x?x4xf32>, tensor<*xf32>) -> tensor<*xf32>
    %15 = "tf.Mul"(%cst_16, %14) : (tensor<f32>, tensor<*xf32>) -> tensor<*xf32>
    %16 = "tf.Tanh"(%15) : (tensor<*xf32>) -> tensor<*xf32>
    %17 = "tf.AddV2"(%cst_14, %16) : (tensor<f32>, tensor<*xf32>) -> tensor<*xf32>
    %18 = "tf.Mul"(%cst_15, %arg0) : (tensor<f32>, tensor<?x?x4xf32>) -> tensor<*xf32>
    %19 = "tf.Mul"(%18, %17) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %20 = "tf.AddV2"(%11, %19) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %21 = "tf.Greater"(%arg0, %cst_17) : (tensor<?x?x4xf32>, tensor<f32>) -> tensor<*xi1>
    %22 = "tf.LogicalNot"(%21) : (tensor<*xi1>) -> tensor<*xi1>
    %23 = "tf.GreaterEqual"(%arg0, %cst_18) : (tensor<?x?x4xf32>, tensor<f32>) -> tensor<*xi1>
    %24 = "tf.Less"(%arg0, %cst_19) : (tensor<?x?x4xf32>, tensor<f32>) -> tensor<*xi1>
    %25 = "tf.LogicalAnd"(%23, %24) : (tensor<*xi1>, tensor<*xi1>) -> tensor<*xi1>
    %26 = "tf.LogicalOr"(%22, %25) : (tensor<*xi1>, tensor<*xi1>) -> tensor<*xi1>
    %27 = "tf.Cast"(%26) <{Truncate = false}> : (tensor<*xi1>) -> tensor<*xi64>
    %28 = "tf.Identity"(%27) : (tensor<*xi64>) -> tensor<*xi64>
    %29 = "tf.OnesLike"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xf32>
    %30 = "tf.Shape"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xi32>
    %31:3 = "tf.Unpack"(%30) <{axis = 0 : i64}> : (tensor<*xi32>) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>)
    %32 = "tf.Cast"(%31#1) <{Truncate = false}> : (tensor<*xi32>) -> tensor<*xf32>
    %33 = "tf.Pack"(%31#0, %cst_36, %cst_37) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %34 = "tf.Tile"(%cst_35, %33) : (tensor<1x1x4xf32>, tensor<*xi32>) -> tensor<*xf32>
    %35 = "tf.Identity"(%34) : (tensor<*xf32>) -> tensor<*xf32>
    %36 = "tf.FloorDiv"(%31#1, %cst_42) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %37 = "tf.Pack"(%cst_68, %36) <{axis = 0 : i64}> : (tensor<i32>, tensor<*xi32>) -> tensor<*xi32>
    %38 = "tf.StridedSlice"(%arg0, %3, %37, %4) <{begin_mask = 3 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x?x4xf32>, tensor<*xi32>, tensor<*xi32>, tensor<*xi32>) -> tensor<*xf32>
    %39 = "tf.Identity"(%38) : (tensor<*xf32>) -> tensor<*xf32>
    %40 = "tf.Mul"(%31#0, %31#1) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
    %41 = "tf.Pack"(%cst_20, %40, %cst_21, %cst_22) <{axis = 0 : i64}> : (tensor<i32>, tensor<*xi32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %42 = "tf.Reshape"(%arg0, %41) : (tensor<?x?x4xf32>, tensor<*xi32>) -> tensor<*xf32>
    %43 = "tf.Mul"(%31#0, %31#1) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
    %44 = "tf.Pack"(%43) <{axis = 0 : i64}> : (tensor<*xi32>) -> tensor<*xi32>
    %45 = "tf.Fill"(%44, %cst_5) : (tensor<*xi32>, tensor<f32>) -> tensor<*xf32>
    %46 = "tf.Range"(%cst_48, %31#1, %cst_47) : (tensor<i32>, tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %47 = "tf.Equal"(%46, %cst_4) <{incompatible_shape_error = true}> : (tensor<*xi32>, tensor<i32>) -> tensor<*xi1>
    %48 = "tf.Cast"(%47) <{Truncate = false}> : (tensor<*xi1>) -> tensor<*xf32>
    %49 = "tf.RealDiv"(%48, %32) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %50 = "tf.Identity"(%49) : (tensor<*xf32>) -> tensor<*xf32>
    %51 = "tf.GatherV2"(%cst_7, %46, %cst_6) <{batch_dims = 0 : i64}> : (tensor<9x4xf32>, tensor<*xi32>, tensor<i32>) -> tensor<*xf32>
    %52 = "tf.AddV2"(%arg0, %51) : (tensor<?x?x4xf32>, tensor<*xf32>) -> tensor<*xf32>
    %53 = "tf.Identity"(%52) : (tensor<*xf32>) -> tensor<*xf32>
    %54 = "tf.Sub"(%46, %cst_74) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %55 = "tf.FloorDiv"(%54, %cst_41) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %56 = "tf.Sub"(%46, %cst_75) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %57 = "tf.FloorMod"(%56, %cst_43) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %58 = "tf.AddV2"(%55, %57) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
    %59 = "tf.OneHot"(%58, %cst_44, %cst_46, %cst_45) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %60 = "tf.Identity"(%59) : (tensor<*xf32>) -> tensor<*xf32>
    %61 = "tf.Pack"(%31#1) <{axis = 0 : i64}> : (tensor<*xi32>) -> tensor<*xi32>
    %62 = "tf.StridedSlice"(%cst, %0, %61, %1) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<9x4xf32>, tensor<*xi32>, tensor<*xi32>, tensor<*xi32>) -> tensor<*xf32>
    %63 = "tf.AddV2"(%arg0, %62) : (tensor<?x?x4xf32>, tensor<*xf32>) -> tensor<*xf32>
    %64 = "tf.Identity"(%63) : (tensor<*xf32>) -> tensor<*xf32>
    %65 = "tf.Sub"(%31#1, %cst_73) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %66 = "tf.AddV2"(%65, %cst_38) : (tensor<*xi32>, tensor<i32>) -> tensor<*xi32>
    %67 = "tf.Pack"(%cst_65, %66) <{axis = 0 : i64}> : (tensor<i32>, tensor<*xi32>) -> tensor<*xi32>
    %68 = "tf.Pack"(%cst_64, %65) <{axis = 0 : i64}> : (tensor<i32>, tensor<*xi32>) -> tensor<*xi32>
    %69 = "tf.StridedSlice"(%arg0, %68, %67, %cst_66) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x?x4xf32>, tensor<*xi32>, tensor<*xi32>, tensor<2xi32>) -> tensor<*xf32>
    %70 = "tf.Identity"(%69) : (tensor<*xf32>) -> tensor<*xf32>
    %71 = "tf.Shape"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xi32>
    %72 = "tf.Slice"(%arg0, %cst_23, %cst_24) : (tensor<?x?x4xf32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %73 = "tf.Identity"(%72) : (tensor<*xf32>) -> tensor<*xf32>
    %74 = "tf.Shape"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xi32>
    %75 = "tf.GatherV2"(%74, %cst_34, %cst_28) <{batch_dims = 0 : i64}> : (tensor<*xi32>, tensor<2xi32>, tensor<i32>) -> tensor<*xi32>
    %76 = "tf.Prod"(%75, %cst_25) <{keep_dims = false}> : (tensor<*xi32>, tensor<1xi32>) -> tensor<*xi32>
    %77 = "tf.ConcatV2"(%75, %cst_27, %cst_33) : (tensor<*xi32>, tensor<1xi32>, tensor<i32>) -> tensor<*xi32>
    %78 = "tf.GatherV2"(%74, %cst_30, %cst_29) <{batch_dims = 0 : i64}> : (tensor<*xi32>, tensor<1xi32>, tensor<i32>) -> tensor<*xi32>
    %79 = "tf.Prod"(%78, %cst_26) <{keep_dims = false}> : (tensor<*xi32>, tensor<1xi32>) -> tensor<*xi32>
    %80 = "tf.Pack"(%76, %79) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
    %81 = "tf.Transpose"(%arg0, %2) : (tensor<?x?x4xf32>, tensor<*xi32>) -> tensor<*xf32>
    %82 = "tf.Reshape"(%81, %80) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    %83 = "tf.MatMul"(%82, %cst_31) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> : (tensor<*xf32>, tensor<4x3xf32>) -> tensor<*xf32>
    %84 = "tf.Reshape"(%83, %77) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    %85 = "tf.Identity"(%84) : (tensor<*xf32>) -> tensor<*xf32>
    %86 = "tf.Einsum"(%arg0, %cst_40) <{equation = "abc,cde->abde"}> : (tensor<?x?x4xf32>, tensor<4x2x3xf32>) -> tensor<*xf32>
    %87 = "tf.Identity"(%86) : (tensor<*xf32>) -> tensor<*xf32>
    %88 = "tf.Mul"(%arg0, %arg0) : (tensor<?x?x4xf32>, tensor<?x?x4xf32>) -> tensor<*xf32>
    %89 = "tf.AddV2"(%88, %cst_39) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %90 = "tf.Log"(%89) : (tensor<*xf32>) -> tensor<*xf32>
    %91 = "tf.AddV2"(%20, %90) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %92 = "tf.Identity"(%91) : (tensor<*xf32>) -> tensor<*xf32>
    %93 = "tf.StridedSlice"(%arg0, %cst_49, %cst_50, %cst_51) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x?x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %94 = "tf.StridedSlice"(%arg0, %cst_52, %cst_53, %cst_54) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x?x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %95 = "tf.AddV2"(%93, %94) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %96 = "tf.Identity"(%95) : (tensor<*xf32>) -> tensor<*xf32>
    %97 = "tf.StridedSlice"(%arg0, %cst_55, %cst_56, %cst_57) <{begin_mask = 5 : i64, ellipsis_mask = 0 : i64, end_mask = 5 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x?x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %98 = "tf.Identity"(%97) : (tensor<*xf32>) -> tensor<*xf32>
    %99 = "tf.StridedSlice"(%arg0, %cst_58, %cst_59, %cst_60) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 3 : i64, new_axis_mask = 4 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x?x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %100 = "tf.Identity"(%99) : (tensor<*xf32>) -> tensor<*xf32>
    %101 = "tf.StridedSlice"(%arg0, %cst_61, %cst_62, %cst_63) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 3 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<?x?x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %102 = "tf.Identity"(%101) : (tensor<*xf32>) -> tensor<*xf32>
    %103 = "tf.StridedSlice"(%arg0, %cst_70, %cst_71, %cst_72) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 4 : i64, shrink_axis_mask = 2 : i64}> : (tensor<?x?x4xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %104 = "tf.BroadcastTo"(%103, %71) : (tensor<*xf32>, tensor<*xi32>) -> tensor<*xf32>
    %105 = "tf.Mul"(%104, %29) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %106 = "tf.ZerosLike"(%arg0) : (tensor<?x?x4xf32>) -> tensor<*xf32>
    %107 = "tf.AddV2"(%105, %106) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %108 = "tf.Identity"(%107) : (tensor<*xf32>) -> tensor<*xf32>
    %cst_76 = "tf.Const"() <{value = dense<> : tensor<0xf32>}> : () -> tensor<0xf32>
    %y, %batch_mean, %batch_variance, %reserve_space_1, %reserve_space_2, %reserve_space_3 = "tf.FusedBatchNormV3"(%42, %45, %45, %cst_76, %cst_76) <{data_format = "NCHW", epsilon = 9.99999974E-5 : f32, exponential_avg_factor = 1.000000e+00 : f32, is_training = true}> : (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<0xf32>, tensor<0xf32>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>)
    %109 = "tf.Identity"(%y) : (tensor<*xf32>) -> tensor<*xf32>
    return %96, %98, %100, %102, %70, %73, %64, %53, %6, %60, %39, %108, %35, %85, %87, %109, %92, %28, %50 : tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xi64>, tensor<*xf32>
  }
}
