module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_mobile_219(%arg0: tensor<?x8x8x3xf32> {tf._user_specified_name = "x"}) -> tensor<*xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<[-0.0363703854, -0.0347471237, -0.652378082, -1.05400276]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_0 = "tf.Const"() <{value = dense<[[[[-0.19930689], [0.321461499], [0.11224854], [0.176086605]], [[0.413990378], [-0.353829294], [0.152985722], [-0.322522223]], [[-0.100299783], [0.145271957], [0.484303594], [-0.234649479]]], [[[-0.0284388755], [0.346871048], [-0.446942449], [0.108633876]], [[-0.092483446], [-0.264508486], [0.0439892486], [0.178477764]], [[-0.273629934], [0.113996938], [0.0520109981], [-3.725440e-01]]], [[[0.466023862], [0.326970816], [-0.257978022], [-0.17598927]], [[0.231234074], [-0.148634717], [-0.551915586], [0.314664632]], [[0.00263442681], [0.572107852], [0.10724014], [0.0572977476]]]]> : tensor<3x3x4x1xf32>}> : () -> tensor<3x3x4x1xf32>
    %0 = "tf.FakeQuantWithMinMaxArgs"(%cst_0) <{max = 1.000000e+00 : f32, min = -1.000000e+00 : f32, narrow_range = false, num_bits = 8 : i64}> : (tensor<3x3x4x1xf32>) -> tensor<*xf32>
    %cst_1 = "tf.Const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_2 = "tf.Const"() <{value = dense<-3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_3 = "tf.Const"() <{value = dense<"0xCD8906BF9AF59F3E8516A5BEE39E5ABD943E4D3ED33AB8BDACDEAB3E38DC693E4635F2BEBC2111BE5D4EAD3DBCA330BE5AE184BDA5B1753E64A1C23D37688DBE6A8E563DD8163CBE4FA7BABE9B93ADBE344EB03D3B2F0ABC6096D53AC60EB0BE3C0362BD174F9FBE4A4B8EBE63E84ABD207DD4BE52994D3E1BFE3E3F54F30C3E9F30A0BECB9DA6BD4FEAEEBEEC01E8BDCBD81B3E1B0F353EC7799EBE8BCBB73DD09FB13E81CA063FC14857BEBABD84BE81BB853C98E060BF372223BEAD7CA6BD201C0DBE6E48F3BEDADD96BDFD926EBEE4B2683EE6138DBE0D79ADBD8A1F8FBDA25B2E3E858643BFAB47D1BD915A693EA438DEBD9B89EABE73A9C83D45DCCE3D4D30A6BD0625B2BE108963BEA2C5C0BD5A7B86BE3E7813BF2D536CBEEDBD97BCD4C41BBE52BAB9BC0D99CD3CC8B6893EF240293F6ECD603E72B4D7BEAA0D4CBF7526E8BCB871AF3CB876B2BEF522A73D959A6BBE7966F73D95FFC7BD7633F43D9DE005BF70B206BE439836BD5BDCDABE4790103F272026BEEA7FD53EFD154CBE564B8DBDEBD8B53ED5ABBA3D13FF6B3D4A65A33D83D7D1BE7757EFBDF9E892BEF794723DC11D27BE348F58BC47F4BDBC"> : tensor<3x3x3x4xf32>}> : () -> tensor<3x3x3x4xf32>
    %cst_4 = "tf.Const"() <{value = dense<[0.661147237, 8.784270e-01, 0.746064841, 0.797083497]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_5 = "tf.Const"() <{value = dense<[-0.661147237, -8.784270e-01, -0.746064841, -0.797083497]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_3, %cst_5, %cst_4) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<3x3x3x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
    %cst_6 = "tf.Const"() <{value = dense<[[[[0.862350165, -0.0515602045, -0.285544723, 6.875940e-02], [0.340726465, -0.349536031, -0.272479534, 0.134933129], [-0.9592036, -0.327803612, 0.238645226, -0.176021978], [-0.487944931, 5.776700e-01, -0.423160553, -0.157009661]]]]> : tensor<1x1x4x4xf32>}> : () -> tensor<1x1x4x4xf32>
    %cst_7 = "tf.Const"() <{value = dense<[0.9592036, 5.776700e-01, 0.423160553, 0.176021978]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_8 = "tf.Const"() <{value = dense<[-0.9592036, -5.776700e-01, -0.423160553, -0.176021978]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %2 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_6, %cst_8, %cst_7) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<1x1x4x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<*xf32>
    %cst_9 = "tf.Const"() <{value = dense<[[0.145096436, -0.31446749, 0.11180228, 0.114207745, 0.349334389], [-0.100863963, 0.313974679, 0.51620841, 0.47600469, 0.175823092], [0.134749815, 0.854836463, 0.66965276, -0.229985192, 0.277082711], [0.180587769, 0.0216802377, 0.0459936894, 0.146335527, 0.281207532]]> : tensor<4x5xf32>}> : () -> tensor<4x5xf32>
    %cst_10 = "tf.Const"() <{value = dense<[0.180587769, 0.854836463, 0.66965276, 0.47600469, 0.349334389]> : tensor<5xf32>}> : () -> tensor<5xf32>
    %cst_11 = "tf.Const"() <{value = dense<[-0.180587769, -0.854836463, -0.66965276, -0.47600469, -0.349334389]> : tensor<5xf32>}> : () -> tensor<5xf32>
    %3 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_9, %cst_11, %cst_10) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<4x5xf32>, tensor<5xf32>, tensor<5xf32>) -> tensor<*xf32>
    %cst_12 = "tf.Const"() <{value = dense<6.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_13 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_14 = "tf.Const"() <{value = dense<6.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_15 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_16 = "tf.Const"() <{value = dense<3.700000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_17 = "tf.Const"() <{value = dense<-4.100000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_18 = "tf.Const"() <{value = dense<7.430000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_19 = "tf.Const"() <{value = dense<-3.900000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_20 = "tf.Const"() <{value = dense<6.100000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_21 = "tf.Const"() <{value = dense<-2.030000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_22 = "tf.Const"() <{value = dense<5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_23 = "tf.Const"() <{value = dense<-5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_24 = "tf.Const"() <{value = dense<[0.441064686, -1.40445673, -2.16664553, 1.38134789]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_25 = "tf.Const"() <{value = dense<[0.0574945807, -0.0866764262, 0.0932738408, -2.3789258]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_26 = "tf.Const"() <{value = dense<[-0.372731507, 0.0831443965, -0.369505197, -0.0809650793]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_27 = "tf.Const"() <{value = dense<[2.28551531, 1.17986906, 1.77256155, 1.6784662]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_28 = "tf.Const"() <{value = dense<[1, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_29 = "tf.Const"() <{value = dense<[-1, 4]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_30 = "tf.Const"() <{value = dense<[0.218769863, 0.339793712, 1.39214027, 0.317720234, 0.545022488]> : tensor<5xf32>}> : () -> tensor<5xf32>
    %cst_31 = "tf.Const"() <{value = dense<[3, 3, 4, 1]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_32 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %4 = "tf.FakeQuantWithMinMaxVars"(%arg0, %cst_2, %cst_1) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<?x8x8x3xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %5 = "tf.Conv2D"(%4, %1) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %6 = "tf.BiasAdd"(%5, %cst) <{data_format = "NHWC"}> : (tensor<*xf32>, tensor<4xf32>) -> tensor<*xf32>
    %7 = "tf.Relu6"(%6) : (tensor<*xf32>) -> tensor<*xf32>
    %8 = "tf.FakeQuantWithMinMaxVars"(%7, %cst_13, %cst_12) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %9 = "tf.DepthwiseConv2dNative"(%8, %0) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 1, 1, 1]}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %10 = "tf.Relu"(%9) : (tensor<*xf32>) -> tensor<*xf32>
    %11 = "tf.FakeQuantWithMinMaxVars"(%10, %cst_15, %cst_14) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %12 = "tf.Conv2D"(%11, %2) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "VALID", strides = [1, 1, 1, 1], use_cudnn_on_gpu = true}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %y, %batch_mean, %batch_variance, %reserve_space_1, %reserve_space_2, %reserve_space_3 = "tf.FusedBatchNormV3"(%12, %cst_26, %cst_25, %cst_24, %cst_27) <{data_format = "NHWC", epsilon = 9.99999974E-5 : f32, exponential_avg_factor = 1.000000e+00 : f32, is_training = false}> : (tensor<*xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>, tensor<*xf32>)
    %13 = "tf.FakeQuantWithMinMaxVars"(%y, %cst_17, %cst_16) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %14 = "tf.AddV2"(%13, %8) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %15 = "tf.FakeQuantWithMinMaxVars"(%14, %cst_19, %cst_18) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %16 = "tf.MaxPool"(%15) <{data_format = "NHWC", explicit_paddings = [], ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]}> : (tensor<*xf32>) -> tensor<*xf32>
    %17 = "tf.Mean"(%16, %cst_28) <{keep_dims = false}> : (tensor<*xf32>, tensor<2xi32>) -> tensor<*xf32>
    %18 = "tf.FakeQuantWithMinMaxVars"(%17, %cst_21, %cst_20) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %19 = "tf.Reshape"(%18, %cst_29) : (tensor<*xf32>, tensor<2xi32>) -> tensor<*xf32>
    %20 = "tf.MatMul"(%19, %3) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %21 = "tf.AddV2"(%20, %cst_30) : (tensor<*xf32>, tensor<5xf32>) -> tensor<*xf32>
    %22 = "tf.FakeQuantWithMinMaxVars"(%21, %cst_23, %cst_22) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %23 = "tf.Identity"(%22) : (tensor<*xf32>) -> tensor<*xf32>
    return %23 : tensor<*xf32>
  }
}
