module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @__inference_every_op_127(%arg0: tensor<?x6x5x4xf32> {tf._user_specified_name = "x"}) -> (tensor<?x3x5x3xf32>, tensor<?x4x3x2xf32>, tensor<?x4x3x6xf32>, tensor<?x3x3x8xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x3xf32>, tensor<?x4x4xf32>, tensor<?x6x5x2xf32>, tensor<?x3x3x4xf32>, tensor<?x3x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x4xf32>, tensor<1x6x5x4xf32>, tensor<?x?x4xf32>, tensor<?x4x6x5xf32>, tensor<?x9x6x8xf32>, tensor<?x120xf32>, tensor<?x2x120xf32>) attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal,identity_1_RetVal,identity_2_RetVal,identity_3_RetVal,identity_4_RetVal,identity_5_RetVal,identity_6_RetVal,identity_7_RetVal,identity_8_RetVal,identity_9_RetVal,identity_10_RetVal,identity_11_RetVal,identity_12_RetVal,identity_13_RetVal,identity_14_RetVal,identity_15_RetVal,identity_16_RetVal,identity_17_RetVal,identity_18_RetVal,identity_19_RetVal,identity_20_RetVal,identity_21_RetVal,identity_22_RetVal,identity_23_RetVal"}} {
    %cst = "tf.Const"() <{value = dense<[1.29691541, -0.345672518, 0.854584217, -0.488969058]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_0 = "tf.Const"() <{value = dense<[1.76066732, 0.19921799, -0.382002294, 2.55242395, -0.324471861, -1.22122335]> : tensor<6xf32>}> : () -> tensor<6xf32>
    %cst_1 = "tf.Const"() <{value = dense<[0, 1, 2, 3]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %cst_2 = "tf.Const"() <{value = dense<[[[[-5.442590e-01, -0.316300154, 0.411630541], [1.04251337, -0.12853466, 1.36646342], [-0.66519469, 0.351510078, 0.903470158], [0.0940122976, -0.743499279, -0.921725392]], [[-0.457725823, 0.22019513, -1.00961816], [-0.209175572, -0.159225017, 0.540845573], [0.214659125, 0.355372697, -0.653828621], [-0.129613638, 0.783975481, 1.49343109]]], [[[-1.25906551, 1.51392376, 1.34587538], [0.781311392, 0.264455616, -0.313922822], [1.45802069, 1.96025836, 1.80163491], [1.31510377, 0.35738042, -1.20831859]], [[-0.0044541331, 0.656474948, -1.28836143], [0.395122051, 0.429863691, 0.696042716], [-1.18411791, -0.661702573, -0.436435252], [-1.16980195, 1.73936784, -0.495910734]]], [[[0.328969628, -0.258572549, 1.58347285], [1.32036102, 0.633352637, -2.20350981], [0.0520289727, 0.683686196, 1.00396156], [-0.617907047, 1.82201135, -1.32043099]], [[-0.66152805, 9.350500e-01, 0.0490546152], [2.00239253, 0.188519195, -0.633194089], [-0.377563506, -1.09114611, -1.27768016], [0.630411506, 0.581165791, 1.29455876]]]]> : tensor<3x2x4x3xf32>}> : () -> tensor<3x2x4x3xf32>
    %cst_3 = "tf.Const"() <{value = dense<[[[[-0.75460577, 1.68910742], [-0.287387699, 1.57440829], [-0.432785839, -0.735483289], [0.249785379, 1.03145313]], [[0.16100958, -0.585528851], [-1.34121966, -1.40152025], [0.502682865, 9.897130e-01], [-0.164294586, -1.0743649]]], [[[0.873042166, -1.28039396], [-0.713068068, 0.621017873], [-2.25014114, 0.386369586], [-0.58164084, 0.1092797]], [[-0.0757015273, 0.202114388], [0.694171965, -0.758369743], [1.420982, 0.726093769], [0.843732655, 1.16486394]]]]> : tensor<2x2x4x2xf32>}> : () -> tensor<2x2x4x2xf32>
    %cst_4 = "tf.Const"() <{value = dense<[[[[0.787588238, 0.84407866, 0.0755936131, -1.42677391, -0.135045096, -0.76951462], [-1.42274177, 0.258452803, -0.568549454, -1.02980447, -1.04300106, 0.26841709]], [[0.358671963, 1.32245743, -0.0139146689, 1.04183972, 1.40226483, 1.15016568], [-2.36530399, 1.22868371, 3.396200e-01, 0.423771352, 0.371227413, 0.382757157]]], [[[0.319414228, -0.358913302, -1.90163529, -0.108914725, -0.803731858, 1.08016336], [-0.288766503, 0.0834753587, -0.849605977, -0.510622442, -0.011533062, -1.48537517]], [[0.300685108, -0.106072254, -1.18571985, -2.39823294, 0.513052106, -0.297584027], [-0.530008435, -0.236154631, 1.81647599, -0.0498009697, 0.0866192653, -1.48707283]]]]> : tensor<2x2x2x6xf32>}> : () -> tensor<2x2x2x6xf32>
    %cst_5 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %cst_6 = "tf.Const"() <{value = dense<[-0.703735232, -1.26542151, -0.623274446, 0.0413259789]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_7 = "tf.Const"() <{value = dense<[-0.535669386, 0.361595064, 1.304000e+00, 0.947080969]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_8 = "tf.Const"() <{value = dense<[0.125730217, -0.132104859, 0.640422642, 0.104900114]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_9 = "tf.Const"() <{value = dense<[2.3250308, 0.218791664, 1.245911, 0.73226738]> : tensor<4xf32>}> : () -> tensor<4xf32>
    %cst_10 = "tf.Const"() <{value = dense<"0x7FC14E3E7D111FBD537D883F33F06BBFEE014E3FB94D5A3F8EED2ABF7029273E29AC54BFB82116407E4234BF60F9E7BE616D88BFCF36B1BEAF8BC0BBD48D443FDA481CBF873B3EBE864FB5BFA2D053BF275F30407547853F680B48BFD52FABBFCCBF79BF08B1B1BCBA3E0E3D6B8E3EBF79AEA4BF8010B63F5143E73E61C7BFBE03F561BE4F8F07BF2BE83BC01CE0EC3D990789BFF65780BF3DE823BF20783B3FF4D395BF8996B7BF58CD233F521E413FAE7C75BF4BF90F3FD95095BEF8429A3E2567A1BF9238553F64049A3F3B17233F5EEF0E3FF56C71C04371853EB272D0BC199316BE8F6D21BF62C6623D0D01D33E3E0F87BED238EDBE93689D3FAB7C8DBF20DC833F540E353EFAE64DBF827894BEB3846BBF07D12C3F2E20B23E328A0EBF7D158DBF887A9A3E3917753F0823E9BD4D32D63EA186C0BEB9618A3D092395BEB18C963E3A40C1BFACE9243F6C736BBE7A9BB73E213DAEBE6206A43EBD4989BF3636983FC00DDABFC70585BF7252713E6A3EBB3F92668E3EB7DB7DBE5B69B6BF08DE43BE1DD5A2BC8E64D83F99431F3F51B9C3BFC0B60140BC3ECABE462461BFFDC6BC3FB2CC4BBD321CBCBE6F09603EA24A583F484B7E3FA206B0BF3ECEFF3F8565723FA426C2BEB19351BF331178BFD6ADFC3D65E425BFC8CE43BF5EAE4F3F92A8BA3E3E05CABEA7F73B3F4306AF3F75188CBF56711ABFAA4F713F7D0C383FBF23683E38CA943F864A8BBF6354BDBF6DD35DBF66F8FA3D58CC4BBFA874F9BE9C9979BF72D41EBFDE9C80BF8824BC3EFB7D4B3F03FDF5BE7C3D54BE8DBE14BF1400083F0363B63D550DCC3F6D388CBFED99B93ED752E33E9D8BB8BE7E62153F8321B8BF789A07401DC8ABBF7D786B3FF3808FBF2350933F1A01C5BE9D39223EFB7E5A3DDBE48C3FDEA1A4BE57E63DC0369342BF151F3C3E0C85E1BEFB12453F3CF6813F7E5117BEB3ACBEBF532CB13F7FA18A3F952F99BE33EE0640CE9FB2BE248D91BF499D1FBE75F6893FF3FC6FBFBEC1F93FBE8265BF0555743FE3610B3F22C11DBEE84E8A3F68F9BFBFEAC4AD3FC66C82BD09DD0ABFDFC93F3FC5AA873F5011453FBEEFFF3F3B558A3FF249A43F86340ABF2329DA3DA01F103F2B5891BCEF6F9A3E672ADA3E5F20583F5218D0BDE218B3BE7F0C54BF924864BFE212963F9A19ADBD3075493F0510A6BFE415F8BF9F4886BFACC4923FC3B6883FF700AA3E065B4DBF21F105BE107498BE59A0B0BE736320C010A15BBFE7AB42BE4E1AC23FD499243E4F50B33FF493C9BE666081BE209079C0A239ED3E760E0C3FDBC2E13FC438F9BEE5D3C03D7B9D34BF978F96BF3E8E36BFA6A3B0BEFE7EAD3F89F0103B25614ABF6C48113E07CB5E3E8B1D2DBF7B55923F6BB5F1BF71AB5ABEC5412A3FC251ABBF40F6B83E857DA53F9A47E83E2957D8BFFD6A3ABF1EBC9D3F66BF983E638721BC0BE5E13EAA96383FFA5D35BF52AF94BEF557123ED0400BBF86A708BEA920A63F0BC377BFE29CF63F5B8EF03FFC51DBBF3F6810BE4575AF3E73C842BF74B73DBF1A1D73BEC63A3D3FC6E602BF1AD1E93F7977943EFE12D2BD5781B93FF753203F2813BD3E3B8BA9BEAE30E83F8AD34F3F104B50BEA9E1C9BF81F3BE3E136692BF1EA4DBBFF2EC8EBEFB1C903E5828A43F879D903E4C574E3FB9E99CBF6795B8BC8162FE3D2ABC5C3F38B1ED3D1ED84D3F341301BFDE45B73E5E69D43EA7F89FBF66C0333E8F06A4BE27B9F3BF245A753F8A45B9BE3C365ABFA92FC1BE61840D3E2E03C13F65EA29BE65DFF13E73D1AF3FC596083FB6C6883F1AF9F3BE7D63453F3E786DBD4F86893FA47480BF199147BFCC65A23F3DCA48BEB1C9B7BE4ADE9E3DE88230BF0E7DAA3F90E49FBF5D361ABECCA3B13E58E8D5BDB7624DBFC14E5EBF4CCDD93EC9E683BF2970253F4B17C3BF5F130EBFA0B5143D8446A0BF2FEA263FB6DE97BC109E84BFEE6AC2BF3C65C8BFF808513D021394BF60B4AEBF7EC66CBE92C21140C5198E3EA64E433FD7D2593E8571483F54EAABBF116CDCBE"> : tensor<3x120xf32>}> : () -> tensor<3x120xf32>
    %cst_11 = "tf.Const"() <{value = dense<[[[0.26135084, -0.0179168154], [-0.191993222, -0.66587609], [-0.258383095, -0.774197817], [-2.42183304, -1.19450843]], [[0.475652933, 1.557078], [1.81358016, 0.096751742], [0.893383622, 0.907977938], [-0.692259192, -1.69793987]], [[0.0308873188, -1.76220095], [-0.3199296, 0.608117104], [-1.42006946, 0.0322953835], [1.24001813, 0.361512482]], [[0.522321701, 0.906740427], [1.73296309, 0.151423082], [1.22950089, -0.0641692132], [-0.546168804, 0.314820975]], [[-0.605812847, -0.573129237], [-0.607740641, -2.29542422], [0.105499476, -1.26383531], [-0.107269123, 1.44996881]], [[-0.521000326, -0.542009175], [1.36390936, 0.546305776], [0.976527094, -0.355291247], [0.748083234, -0.686168611]]]> : tensor<6x4x2xf32>}> : () -> tensor<6x4x2xf32>
    %cst_12 = "tf.Const"() <{value = dense<[0, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_13 = "tf.Const"() <{value = dense<-1> : tensor<i32>}> : () -> tensor<i32>
    %cst_14 = "tf.Const"() <{value = dense<[1, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_15 = "tf.Const"() <{value = dense<[[0, 0], [1, 2], [0, 1], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
    %cst_16 = "tf.Const"() <{value = dense<2.500000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_17 = "tf.Const"() <{value = dense<4> : tensor<i32>}> : () -> tensor<i32>
    %cst_18 = "tf.Const"() <{value = dense<[-1, 120]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %cst_19 = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_20 = "tf.Const"() <{value = dense<[[-0.676001727], [0.596244276], [-0.598373175], [0.767118513], [2.39168453]]> : tensor<5x1xf32>}> : () -> tensor<5x1xf32>
    %cst_21 = "tf.Const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_22 = "tf.Const"() <{value = dense<[[[[1.64733911, 0.917487978], [1.06693482, 0.0476727299], [0.916654765, 0.370946825], [0.613189101, -0.152192965]], [[-1.47388792, 1.02885437], [-1.93495965, -0.239936665], [-0.204522491, -1.04286015], [0.613123118, -0.200329706]], [[-0.43686834, 0.519841731], [-0.47657904, 1.388980e+00], [0.351455063, -4.743330e-01], [-1.94426501, -1.30775321]]], [[[1.08683074, -0.050604064], [-0.283125073, 1.64325166], [-1.28264928, -0.585657775], [-0.472587675, 0.586337268]], [[-0.663535177, -0.613417864], [-1.60514939, 0.729349375], [0.806139349, -0.476376742], [0.163339943, -1.29264617]], [[-0.471813142, 1.37795091], [0.135730729, 2.31036353], [-0.787192761, 0.580284417], [-0.195505828, 0.565817833]]], [[[-0.00721135968, -0.561198115], [-0.867616772, 3.0660367], [-0.0773450583, -2.01666069], [-0.648600578, 0.678039729]], [[-0.500008404, 1.36044621], [1.00239825, -0.152338639], [-0.47221595, -1.00480103], [-0.69996655, -1.4731431]], [[1.20439625, 1.59070075], [-1.25613809, -1.18168294], [-1.76851189, -0.963854253], [-3.10633683, -1.14227891]]]]> : tensor<3x3x4x2xf32>}> : () -> tensor<3x3x4x2xf32>
    %cst_23 = "tf.Const"() <{value = dense<5.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_24 = "tf.Const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_25 = "tf.Const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %cst_26 = "tf.Const"() <{value = dense<9.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %cst_27 = "tf.Const"() <{value = dense<[0, 3, 1, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %0 = "tf.Abs"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %1 = "tf.AddV2"(%0, %cst_21) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<?x6x5x4xf32>
    %2 = "tf.Rsqrt"(%1) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %3 = "tf.Sqrt"(%0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %4 = "tf.AvgPool"(%arg0) <{data_format = "NHWC", ksize = [1, 3, 3, 1], padding = "SAME", strides = [1, 2, 1, 1]}> : (tensor<?x6x5x4xf32>) -> tensor<?x3x5x4xf32>
    %5 = "tf.Identity"(%4) : (tensor<?x3x5x4xf32>) -> tensor<?x3x5x4xf32>
    %6 = "tf.BiasAdd"(%arg0, %cst) <{data_format = "NHWC"}> : (tensor<?x6x5x4xf32>, tensor<4xf32>) -> tensor<?x6x5x4xf32>
    %7 = "tf.Identity"(%6) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %8 = "tf.BiasAdd"(%arg0, %cst_0) <{data_format = "NCHW"}> : (tensor<?x6x5x4xf32>, tensor<6xf32>) -> tensor<?x6x5x4xf32>
    %9 = "tf.Identity"(%8) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %10 = "tf.Conv2D"(%arg0, %cst_2) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 1, 1], use_cudnn_on_gpu = true}> : (tensor<?x6x5x4xf32>, tensor<3x2x4x3xf32>) -> tensor<?x3x5x3xf32>
    %11 = "tf.Identity"(%10) : (tensor<?x3x5x3xf32>) -> tensor<?x3x5x3xf32>
    %12 = "tf.Conv2D"(%arg0, %cst_3) <{data_format = "NHWC", dilations = [1, 2, 2, 1], explicit_paddings = [], padding = "VALID", strides = [1, 1, 1, 1], use_cudnn_on_gpu = true}> : (tensor<?x6x5x4xf32>, tensor<2x2x4x2xf32>) -> tensor<?x4x3x2xf32>
    %13 = "tf.Identity"(%12) : (tensor<?x4x3x2xf32>) -> tensor<?x4x3x2xf32>
    %14 = "tf.Conv2D"(%arg0, %cst_4) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [0, 0, 1, 2, 0, 1, 0, 0], padding = "EXPLICIT", strides = [1, 2, 2, 1], use_cudnn_on_gpu = true}> : (tensor<?x6x5x4xf32>, tensor<2x2x2x6xf32>) -> tensor<?x4x3x6xf32>
    %15 = "tf.Identity"(%14) : (tensor<?x4x3x6xf32>) -> tensor<?x4x3x6xf32>
    %16 = "tf.Erf"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %17 = "tf.Exp"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %18 = "tf.AddV2"(%17, %2) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %y, %batch_mean, %batch_variance, %reserve_space_1, %reserve_space_2, %reserve_space_3 = "tf.FusedBatchNormV3"(%arg0, %cst_8, %cst_7, %cst_6, %cst_9) <{data_format = "NHWC", epsilon = 9.99999974E-5 : f32, exponential_avg_factor = 1.000000e+00 : f32, is_training = false}> : (tensor<?x6x5x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (tensor<?x6x5x4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<*xf32>)
    %19 = "tf.Identity"(%y) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %20 = "tf.LeakyRelu"(%arg0) <{alpha = 1.000000e-01 : f32}> : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %21 = "tf.RealDiv"(%20, %18) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %22 = "tf.Identity"(%21) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %23 = "tf.BatchMatMulV2"(%arg0, %cst_11) <{adj_x = false, adj_y = false, grad_x = false, grad_y = false}> : (tensor<?x6x5x4xf32>, tensor<6x4x2xf32>) -> tensor<?x6x5x2xf32>
    %24 = "tf.Identity"(%23) : (tensor<?x6x5x2xf32>) -> tensor<?x6x5x2xf32>
    %25 = "tf.Max"(%arg0, %cst_12) <{keep_dims = true}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<1x6x1x4xf32>
    %26 = "tf.Mean"(%arg0, %cst_13) <{keep_dims = true}> : (tensor<?x6x5x4xf32>, tensor<i32>) -> tensor<?x6x5x1xf32>
    %27 = "tf.SquaredDifference"(%arg0, %26) : (tensor<?x6x5x4xf32>, tensor<?x6x5x1xf32>) -> tensor<?x6x5x4xf32>
    %28 = "tf.Identity"(%27) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %29 = "tf.Mean"(%arg0, %cst_14) <{keep_dims = false}> : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<?x4xf32>
    %30 = "tf.Identity"(%29) : (tensor<?x4xf32>) -> tensor<?x4xf32>
    %31 = "tf.Min"(%arg0, %cst_1) <{keep_dims = false}> : (tensor<?x6x5x4xf32>, tensor<4xi32>) -> tensor<f32>
    %32 = "tf.Neg"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %33 = "tf.Maximum"(%16, %32) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %34 = "tf.Pad"(%arg0, %cst_15) : (tensor<?x6x5x4xf32>, tensor<4x2xi32>) -> tensor<?x9x6x4xf32>
    %35 = "tf.PadV2"(%arg0, %cst_15, %cst_16) : (tensor<?x6x5x4xf32>, tensor<4x2xi32>, tensor<f32>) -> tensor<?x9x6x4xf32>
    %36 = "tf.ConcatV2"(%34, %35, %cst_13) : (tensor<?x9x6x4xf32>, tensor<?x9x6x4xf32>, tensor<i32>) -> tensor<?x9x6x8xf32>
    %37 = "tf.Identity"(%36) : (tensor<?x9x6x8xf32>) -> tensor<?x9x6x8xf32>
    %38 = "tf.Relu"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %39 = "tf.AddV2"(%38, %cst_20) : (tensor<?x6x5x4xf32>, tensor<5x1xf32>) -> tensor<?x6x5x4xf32>
    %40 = "tf.Identity"(%39) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %41 = "tf.Reshape"(%arg0, %cst_18) : (tensor<?x6x5x4xf32>, tensor<2xi32>) -> tensor<?x120xf32>
    %42 = "tf.ExpandDims"(%41, %cst_5) : (tensor<?x120xf32>, tensor<i32>) -> tensor<?x1x120xf32>
    %43 = "tf.Squeeze"(%42) <{squeeze_dims = [1]}> : (tensor<?x1x120xf32>) -> tensor<?x120xf32>
    %44 = "tf.Identity"(%43) : (tensor<?x120xf32>) -> tensor<?x120xf32>
    %45 = "tf.MatMul"(%41, %cst_10) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = true}> : (tensor<?x120xf32>, tensor<3x120xf32>) -> tensor<?x3xf32>
    %46 = "tf.Identity"(%45) : (tensor<?x3xf32>) -> tensor<?x3xf32>
    %47 = "tf.Neg"(%41) : (tensor<?x120xf32>) -> tensor<?x120xf32>
    %48 = "tf.Pack"(%41, %47) <{axis = 1 : i64}> : (tensor<?x120xf32>, tensor<?x120xf32>) -> tensor<?x2x120xf32>
    %49 = "tf.Identity"(%48) : (tensor<?x2x120xf32>) -> tensor<?x2x120xf32>
    %50 = "tf.Shape"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<4xi32>
    %51 = "tf.StridedSlice"(%50, %cst_24, %cst_25, %cst_25) <{begin_mask = 0 : i64, ellipsis_mask = 0 : i64, end_mask = 0 : i64, new_axis_mask = 0 : i64, shrink_axis_mask = 1 : i64}> : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<i32>
    %52 = "tf.Pack"(%51, %cst_13, %cst_17) <{axis = 0 : i64}> : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<3xi32>
    %53 = "tf.Reshape"(%arg0, %52) : (tensor<?x6x5x4xf32>, tensor<3xi32>) -> tensor<?x?x4xf32>
    %54 = "tf.LogSoftmax"(%53) : (tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
    %55 = "tf.BatchMatMulV2"(%53, %53) <{adj_x = true, adj_y = false, grad_x = false, grad_y = false}> : (tensor<?x?x4xf32>, tensor<?x?x4xf32>) -> tensor<?x4x4xf32>
    %56 = "tf.Identity"(%55) : (tensor<?x4x4xf32>) -> tensor<?x4x4xf32>
    %57 = "tf.Softmax"(%53) : (tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
    %58 = "tf.AddV2"(%57, %54) : (tensor<?x?x4xf32>, tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
    %59 = "tf.Identity"(%58) : (tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
    %60 = "tf.Sigmoid"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %61 = "tf.Square"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %62 = "tf.Minimum"(%61, %3) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %63 = "tf.AddV2"(%33, %62) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %64 = "tf.Identity"(%63) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %65 = "tf.Sum"(%arg0, %cst_19) <{keep_dims = false}> : (tensor<?x6x5x4xf32>, tensor<i32>) -> tensor<6x5x4xf32>
    %66 = "tf.AddV2"(%65, %25) : (tensor<6x5x4xf32>, tensor<1x6x1x4xf32>) -> tensor<1x6x5x4xf32>
    %67 = "tf.Sub"(%66, %31) : (tensor<1x6x5x4xf32>, tensor<f32>) -> tensor<1x6x5x4xf32>
    %68 = "tf.Identity"(%67) : (tensor<1x6x5x4xf32>) -> tensor<1x6x5x4xf32>
    %69 = "tf.Tanh"(%arg0) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %70 = "tf.Mul"(%60, %69) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %71 = "tf.DepthwiseConv2dNative"(%arg0, %cst_22) <{data_format = "NHWC", dilations = [1, 1, 1, 1], explicit_paddings = [], padding = "SAME", strides = [1, 2, 2, 1]}> : (tensor<?x6x5x4xf32>, tensor<3x3x4x2xf32>) -> tensor<?x3x3x8xf32>
    %72 = "tf.Identity"(%71) : (tensor<?x3x3x8xf32>) -> tensor<?x3x3x8xf32>
    %73 = "tf.Mul"(%arg0, %cst_23) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<?x6x5x4xf32>
    %74 = "tf.Relu6"(%73) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %75 = "tf.Sub"(%74, %70) : (tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %76 = "tf.Identity"(%75) : (tensor<?x6x5x4xf32>) -> tensor<?x6x5x4xf32>
    %77 = "tf.Sub"(%arg0, %cst_26) : (tensor<?x6x5x4xf32>, tensor<f32>) -> tensor<?x6x5x4xf32>
    %78 = "tf.MaxPool"(%77) <{data_format = "NHWC", explicit_paddings = [], ksize = [1, 3, 2, 1], padding = "SAME", strides = [1, 2, 2, 1]}> : (tensor<?x6x5x4xf32>) -> tensor<?x3x3x4xf32>
    %79 = "tf.Identity"(%78) : (tensor<?x3x3x4xf32>) -> tensor<?x3x3x4xf32>
    %80 = "tf.Transpose"(%arg0, %cst_27) : (tensor<?x6x5x4xf32>, tensor<4xi32>) -> tensor<?x4x6x5xf32>
    %81 = "tf.Identity"(%80) : (tensor<?x4x6x5xf32>) -> tensor<?x4x6x5xf32>
    return %11, %13, %15, %72, %7, %9, %46, %56, %24, %79, %5, %19, %40, %76, %22, %64, %28, %30, %68, %59, %81, %37, %44, %49 : tensor<?x3x5x3xf32>, tensor<?x4x3x2xf32>, tensor<?x4x3x6xf32>, tensor<?x3x3x8xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x3xf32>, tensor<?x4x4xf32>, tensor<?x6x5x2xf32>, tensor<?x3x3x4xf32>, tensor<?x3x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x6x5x4xf32>, tensor<?x4xf32>, tensor<1x6x5x4xf32>, tensor<?x?x4xf32>, tensor<?x4x6x5xf32>, tensor<?x9x6x8xf32>, tensor<?x120xf32>, tensor<?x2x120xf32>
  }
}
