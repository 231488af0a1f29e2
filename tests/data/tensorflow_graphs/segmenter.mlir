module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_segmenter_534(%arg0: tensor<?x8x8x3xf32> {tf._user_specified_name = "x"}) -> tensor<*xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<[-0.0288480967, -0.47347042]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %cst_0 = "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_1 = "tf.Const"() <{value = dense<-3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_2 = "tf.Const"() <{value = dense<"0x769AAEBE0682933D650531BD22A82FBE7B2F8E3E68CF90BE23ED7E3E7323F53E28423C3FE0EDB23E91F224BD765E613E366EB2BEA0DDFFBD5A802BBE9CD29FBE80CF8F3EE10DA93EA232DEBD12B1AA3C5ACBC0BE4F75D8BE2686253F9957843E2876DEBE7976F43D2EC3EEBDFB961FBC6B1C94BE079A3D3ED90B373EFC2221BFC92EE03B1C1187BE41FD383FA1F4073FC250EB3C903906BFDC87A53D1D9D753EAE5796BE452897BD5C7AC9BD11C893BD529F0FBE0890493E6ED0443ED583C93D732D853CA760FABC7E182CBE69592DBFCAA99D3ED5C66ABE6C9CB03E9953A33ED8FFD13DAE889BBE6D173C3D8209BDBDBAE8BABE3A97D0BE4DA7763ED8C7AC3D7FDD4EBE5CC48BBE6764583E75EC5ABEC7290C3EB8C1A33ECBCF0F3C604A793D871FC53D38C8313E6151813ED9FA23BF995ABF3EEE160C3EAE26F53C078BFCBDFCD67F3EC588C5BE9D0083BEFB453F3E277BC7BDAD6CC53E635260BE6B863A3E3DAEA83E569366BEC01F31BEC93B233FF8B7BABE7802003FC8A7E63E4EF09F3EEFCD243E414AEBBDE4CA893E0CDD41BDB556A5BDDECBB93E6AB03A3FEDAF143FB007E93E9711953C9DDADABD0D7B733E"> : tensor<3x3x3x4xf32>}> : () -> tensor<3x3x3x4xf32>
    %cst_3 = "tf.Const"() <{value = dense<[0.735384464, 0.524315834, 0.729254365, 0.67714554]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_4 = "tf.Const"() <{value = dense<[-0.735384464, -0.524315834, -0.729254365, -0.67714554]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %0 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_2, %cst_4, %cst_3) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<3x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
    %cst_5 = "tf.Const"() <{value = dense<[[[[-0.324238539, 0.00534653384], [0.16465345, -0.317091405], [0.386909872, 0.230177954], [0.294693023, -0.0867690891]], [[0.00501816161, 0.13863425], [0.0782451481, -5.237850e-02], [0.112788886, 0.137051359], [0.0464416891, 0.0887588039]], [[0.155204326, 0.335870802], [0.0896691605, -0.16219528], [0.242536753, 0.350085288], [0.0610661581, -0.12520197]]], [[[-0.391311944, 0.227921635], [-0.579272687, 0.670621931], [0.0943854674, -0.436243802], [0.209217787, -0.315785676]], [[0.0124596562, 0.132051393], [0.374941945, 0.28494823], [-0.0281062536, -0.19811669], [0.067364782, -0.596355379]], [[-0.195335388, -0.199624404], [-0.0916604921, 0.233786106], [0.15418607, 0.409529865], [0.527047396, -0.00501209544]]], [[[0.0555108711, -0.147440851], [-0.0018402792, 0.127021953], [0.204212606, -0.153386578], [-0.212691456, -0.161924884]], [[0.0686114132, 0.146307975], [0.307419837, -0.103731036], [0.181177735, -0.237077966], [0.232228667, -0.272394121]], [[-0.362126261, -0.261638761], [0.437640369, 0.110301703], [-0.0348054692, -0.0407738276], [-0.284910917, 0.00531735737]]]]> : tensor<3x3x4x2xf32>}> : () -> tensor<3x3x4x2xf32>
    %cst_6 = "tf.Const"() <{value = dense<[0.579272687, 0.670621931]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %cst_7 = "tf.Const"() <{value = dense<[-0.579272687, -0.670621931]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_5, %cst_7, %cst_6) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<3x3x4x2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
    %cst_8 = "tf.Const"() <{value = dense<[[[[0.309237778, -0.292930633], [0.323873103, 0.498899609], [0.0297762379, -0.161674097], [0.116137668, -0.287635088], [-0.181584075, 0.276261419], [-0.336905211, -0.0129794143], [0.353003621, 0.0933498144], [-0.538241804, 0.919293761], [0.567753732, 0.0630132481]]]]> : tensor<1x1x9x2xf32>}> : () -> tensor<1x1x9x2xf32>
    %cst_9 = "tf.Const"() <{value = dense<[0.567753732, 0.919293761]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %cst_10 = "tf.Const"() <{value = dense<[-0.567753732, -0.919293761]> : tensor<2xf32>}> : () -> tensor<2xf32>
    %2 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_8, %cst_10, %cst_9) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<1x1x9x2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
    %cst_11 = "tf.Const"() <{value = dense<6.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_12 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_13 = "tf.Const"() <{value = dense<7.310000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_14 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_15 = "tf.Const"() <{value = dense<5.270000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_16 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_17 = "tf.Const"() <{value = dense<7.190000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_18 = "tf.Const"() <{value = dense<-3.130000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_19 = "tf.Const"() <{value = dense<5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_20 = "tf.Const"() <{value = dense<-5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_21 = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
    %cst_22 = "tf.Const"() <{value = dense<8> : tensor<i32>}> : () -> tensor<i32>
    %cst_23 = "tf.Const"() <{value = dense<8> : tensor<i32>}> : () -> tensor<i32>
    %cst_24 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_25 = "tf.Const"() <{value = dense<8> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_26 = "tf.Const"() <{value = dense<8> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_27 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_28 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_29 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_30 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_31 = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_32 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_33 = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_34 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_35 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_36 = "tf.Const"() <{value = dense<[0, 1, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_37 = "tf.Const"() <{value = dense<[0, -1, -1]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_38 = "tf.Const"() <{value = dense<1> : tensor<3xi32>}> : () -> tensor<3xi32>
    %cst_39 = "tf.Const"() <{value = dense<[0, 1, 3, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %3 = "tf.Transpose"(%1, %cst_39) : (tensor<*xf32>, tensor<4xi32>) -> tensor<*xf32>
    %4 = "tf.FakeQuantWithMinMaxVars"(%arg0, %cst_1, %cst_0) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<?x8x8x3xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %5 = "tf.Conv2D"(%4, %0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %6 = "tf.Relu"(%5) : (tensor<*xf32>) -> tensor<*xf32>
    %7 = "tf.FakeQuantWithMinMaxVars"(%6, %cst_12, %cst_11) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %8 = "tf.Shape"(%7) : (tensor<*xf32>) -> tensor<*xi32>
    %9 = "tf.StridedSlice"(%8, %cst_27, %cst_28, %cst_29) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> : (tensor<*xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<*xi32>
    %10 = "tf.Pack"(%9, %cst_22, %cst_23, %cst_24) <{axis = 0 : i64}> : (tensor<*xi32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<*xi32>
    %11 = "tf.Conv2DBackpropInput"(%10, %3, %7) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xi32>, tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %12 = "tf.BiasAdd"(%11, %cst) <{data_format = "NHWC"}> : (tensor<*xf32>, tensor<2xf32>) -> tensor<*xf32>
    %13 = "tf.Relu"(%12) : (tensor<*xf32>) -> tensor<*xf32>
    %14 = "tf.FakeQuantWithMinMaxVars"(%13, %cst_14, %cst_13) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %15 = "tf.StridedSlice"(%7, %cst_30, %cst_31, %cst_32) <{begin_mask = 2 : i64, ellipsis_mask = 1 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<*xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %16 = "tf.ResizeBilinear"(%15, %cst_25) <{align_corners = false, half_pixel_centers = true}> : (tensor<*xf32>, tensor<2xi32>) -> tensor<*xf32>
    %17 = "tf.FakeQuantWithMinMaxVars"(%16, %cst_16, %cst_15) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %18 = "tf.StridedSlice"(%7, %cst_33, %cst_34, %cst_35) <{begin_mask = 0 : i64, ellipsis_mask = 1 : i64, end_mask = 2 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<*xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %19 = "tf.ResizeNearestNeighbor"(%18, %cst_26) <{align_corners = false, half_pixel_centers = true}> : (tensor<*xf32>, tensor<2xi32>) -> tensor<*xf32>
    %20 = "tf.ConcatV2"(%14, %17, %19, %4, %cst_21) : (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<i32>) -> tensor<*xf32>
    %21 = "tf.FakeQuantWithMinMaxVars"(%20, %cst_18, %cst_17) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %22 = "tf.StridedSlice"(%21, %cst_36, %cst_37, %cst_38) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 0 : i64}> : (tensor<*xf32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> tensor<*xf32>
    %23 = "tf.Conv2D"(%22, %2) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 1, 1, 1], use_cudnn_on_gpu = true}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %24 = "tf.FakeQuantWithMinMaxVars"(%23, %cst_20, %cst_19) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %25 = "tf.Identity"(%24) : (tensor<*xf32>) -> tensor<*xf32>
    return %25 : tensor<*xf32>
  }
}
