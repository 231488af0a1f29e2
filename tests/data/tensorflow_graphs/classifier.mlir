module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_classifier_581(%arg0: tensor<?x6xf32> {tf._user_specified_name = "x"}) -> tensor<*xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<"0xF25B01C09C40B2BE1482923E42D6A43E1430EF3DBB2FA43F8013A3BF66B998BFBA2C1640E895EB3EECC12CBF607C32BF4D08A23FE4E0B43FAA5E1EBEA80B6ABF7F7F0C40310339BFF7BFB0BD61FC1DBFA4237B3E62F4733FC66786BC9D4E543FE3F5F1BF17EC6ABFC836483FAA5E9EBD3FC13A3E9EE08FBFE2C9E43F048DFDBE6A24E53F04C385BF0DD5A5BF0E5E443F97FDC3BE9F5486BD5E93AA3F3CAE98BF081B0540BE5E093F010FE6BD284296BF9D306ABFE02A533F2C2A7C3F4AAC87BDF9EEBA3F061C8E3E4B0487BE618F32BF71B30C4021B10ABF3072BBBF8CBAA8BF4DFB9A3F351DF13F3C5B053FE7E036BFAC4D28BF60C8833EB6182F3E7DF042C0367BF4BE221200BF2F3B95BF1B09803ECB994BBF04249EBFE91B803FC847413F7EFBDDBF9163B63E8A97923F43981D3F771B10BFA8874A3E4AA123BFCC026C3EC32981BDF67EACBF9A6FFABE9571893F5AD508BFE14093BEBC0D7EBF7B0AEBBF8F1A8DBFDEB8CD3EED89C73F2E24113F0D2A9ABECADA9FBEFCF3E1BE340567BF08690D3F0ABA30BD7567ACBFE3A91A3FFC50853F9E87313EE6D28FBFB8E48D3F800B81BF6FFD02BFFF2711BFB88C6ABFBD1D6BBF280B67BF022ED8BF14D818BEB4F1D0BCF3CB993FA3F584BD08CE21BF8B07BF3E3E333EBEA5F6DDBFE33ED1BEF8468C3F36C9DDBE799F873F00FFE53C906B11BF227FE63F7C5E20BF6D6C5DBE4294B43F4002A4BFF360ACBE2CA2303F9E81C9BE17C0C13F39F49CBF15B95BBF25D85D3E332C963E769C0EBE1E631EBFD3BA7CBC1C47B0BFE18DDB3E5AD286BF052817BF0D1CD5BFC7CDCB3F0AE2F9BE548EA33F456A3EBF0004803F3C590D40A607533FAD0B9C3FBD41283E892212BFAF7005BEDA8AF8BF24DA77BFACBD86BE"> : tensor<20x8xf32>}> : () -> tensor<20x8xf32>
    %0 = "tf.FakeQuantWithMinMaxArgs"(%cst) <{max = 3.000000e+00 : f32, min = -3.000000e+00 : f32, narrow_range = false, num_bits = 8 : i64}> : (tensor<20x8xf32>) -> tensor<*xf32>
    %cst_0 = "tf.Const"() <{value = dense<3.700000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_1 = "tf.Const"() <{value = dense<-4.100000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_2 = "tf.Const"() <{value = dense<[[-0.937108397, 0.102050498, 0.0993130579, -5.174830e-01, 0.202109724, -0.151759461, 0.0439931415, -0.284566611], [0.360506356, 0.232189357, -0.292506129, -0.0193900429, -0.0421905071, 0.220036387, 0.111751683, 0.114228375], [0.136924654, 0.432496846, -0.215434313, -0.0469353944, 0.211525083, 0.0587973967, 0.377363354, 0.679687262], [-0.584418058, -0.430810034, -0.028098857, 0.282159716, -0.354147851, 0.00786660146, -0.150841266, 0.0346321389], [-0.126673594, 0.0242848191, 0.298970878, -0.0919513404, -0.622909307, 0.164417431, -0.509407103, 0.685806572], [-0.177694455, -0.232650414, -0.270677894, -0.076125145, -0.268555582, 0.267723739, -0.354136616, -0.12431886]]> : tensor<6x8xf32>}> : () -> tensor<6x8xf32>
    %cst_3 = "tf.Const"() <{value = dense<[0.937108397, 0.432496846, 0.298970878, 5.174830e-01, 0.622909307, 0.267723739, 0.509407103, 0.685806572]> : tensor<8xf32>}> : () -> tensor<8xf32>
    %cst_4 = "tf.Const"() <{value = dense<[-0.937108397, -0.432496846, -0.298970878, -5.174830e-01, -0.622909307, -0.267723739, -0.509407103, -0.685806572]> : tensor<8xf32>}> : () -> tensor<8xf32>
    %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_2, %cst_4, %cst_3) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<6x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<*xf32>
    %cst_5 = "tf.Const"() <{value = dense<[[0.327427745, -0.0638735518, 0.457127631, 0.232710451, 0.0668180659, -5.722410e-01, -0.0975622907, 0.115364663], [-0.115473948, -0.066555731, 0.0747747868, 4.163140e-01, -0.311627388, -0.2265919, 0.216829672, -0.365947723], [-0.242186412, 0.0435988083, 0.225072667, -0.310549587, 0.481874079, -0.387320369, -0.431491345, 0.426754922], [0.305541933, -0.154189497, 0.0242183879, -0.276651204, 0.393653333, -0.134180605, -0.21781902, 0.313451171], [0.263834625, 0.17975609, -0.357129872, 0.036831446, -0.223405451, -1.524620e-01, -0.103215285, 0.0556206293], [0.25398159, 0.204228789, 0.0674124807, 0.45555833, -0.252948374, -0.0506946631, -0.269240975, 0.206617981], [-0.398127347, -0.352926522, -0.916353523, 0.0560630448, -0.239740908, 0.00401155138, 0.0634553879, 0.274886876], [0.352437347, 0.273187637, -0.155438587, -0.261067271, 0.418362856, 0.158837035, 0.112972505, 0.160969123]]> : tensor<8x8xf32>}> : () -> tensor<8x8xf32>
    %cst_6 = "tf.Const"() <{value = dense<[0.398127347, 0.352926522, 0.916353523, 0.45555833, 0.481874079, 5.722410e-01, 0.431491345, 0.426754922]> : tensor<8xf32>}> : () -> tensor<8xf32>
    %cst_7 = "tf.Const"() <{value = dense<[-0.398127347, -0.352926522, -0.916353523, -0.45555833, -0.481874079, -5.722410e-01, -0.431491345, -0.426754922]> : tensor<8xf32>}> : () -> tensor<8xf32>
    %2 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_5, %cst_7, %cst_6) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<8x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<*xf32>
    %cst_8 = "tf.Const"() <{value = dense<[[-0.178095326, -0.160410285, 0.00439356593], [-0.0599275082, 0.295060217, -0.147622272], [-0.157983512, -0.299518079, -0.0112816114], [-0.345681965, -0.195247531, -0.48311922], [0.258095503, -0.35864374, -0.0510655046], [-0.53941077, 0.40964213, -0.271774203], [-0.528616428, -0.239595145, -0.122556657], [0.638460755, -0.252797067, 0.400879443]]> : tensor<8x3xf32>}> : () -> tensor<8x3xf32>
    %cst_9 = "tf.Const"() <{value = dense<[0.638460755, 0.40964213, 0.48311922]> : tensor<3xf32>}> : () -> tensor<3xf32>
    %cst_10 = "tf.Const"() <{value = dense<[-0.638460755, -0.40964213, -0.48311922]> : tensor<3xf32>}> : () -> tensor<3xf32>
    %3 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%cst_8, %cst_10, %cst_9) <{narrow_range = true, num_bits = 8 : i64}> : (tensor<8x3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
    %cst_11 = "tf.Const"() <{value = dense<6.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_12 = "tf.Const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_13 = "tf.Const"() <{value = dense<5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_14 = "tf.Const"() <{value = dense<-5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_15 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_16 = "tf.Const"() <{value = dense<1.900000e+01> : tensor<f32>}> : () -> tensor<f32>
    %cst_17 = "tf.Const"() <{value = dense<[-8.148210e-01, 0.522713542, -0.229293287, -2.18860102, -0.350025028, 1.23724866, 1.7030828, 1.01109755]> : tensor<8xf32>}> : () -> tensor<8xf32>
    %cst_18 = "tf.Const"() <{value = dense<8.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_19 = "tf.Const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_20 = "tf.Const"() <{value = dense<[0, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_21 = "tf.Const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %4 = "tf.Abs"(%arg0) : (tensor<?x6xf32>) -> tensor<*xf32>
    %5 = "tf.Mul"(%4, %cst_18) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %6 = "tf.Minimum"(%5, %cst_16) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
    %7 = "tf.Cast"(%6) <{Truncate = false}> : (tensor<*xf32>) -> tensor<*xi32>
    %8 = "tf.GatherV2"(%0, %7, %cst_15) <{batch_dims = 0 : i64}> : (tensor<*xf32>, tensor<*xi32>, tensor<i32>) -> tensor<*xf32>
    %9 = "tf.AddV2"(%8, %1) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %10 = "tf.FakeQuantWithMinMaxVars"(%9, %cst_1, %cst_0) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %11 = "tf.BatchMatMulV2"(%10, %2) <{adj_x = false, adj_y = false, grad_x = false, grad_y = false}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %12 = "tf.AddV2"(%11, %cst_17) : (tensor<*xf32>, tensor<8xf32>) -> tensor<*xf32>
    %13 = "tf.Relu"(%12) : (tensor<*xf32>) -> tensor<*xf32>
    %14 = "tf.FakeQuantWithMinMaxVars"(%13, %cst_12, %cst_11) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %15 = "tf.StridedSlice"(%14, %cst_19, %cst_20, %cst_21) <{begin_mask = 1 : i64, ellipsis_mask = 0 : i64, end_mask = 1 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 2 : i64}> : (tensor<*xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<*xf32>
    %16 = "tf.MatMul"(%15, %3) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    %17 = "tf.FakeQuantWithMinMaxVars"(%16, %cst_14, %cst_13) <{narrow_range = false, num_bits = 8 : i64}> : (tensor<*xf32>, tensor<f32>, tensor<f32>) -> tensor<*xf32>
    %18 = "tf.Identity"(%17) : (tensor<*xf32>) -> tensor<*xf32>
    return %18 : tensor<*xf32>
  }
}
