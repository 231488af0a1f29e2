"builtin.module"() ({
  "func.func"() <{sym_name = "products", function_type = (tensor<?x3x3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<2x2x2x1x!quant.uniform<i8:f32:0, {2.500000e-01,1.250000e-01}>>, tensor<2xi32>, tensor<4x?x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> ()}> ({
  ^bb0(%x: tensor<?x3x3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>, %w: tensor<2x2x2x1x!quant.uniform<i8:f32:0, {2.500000e-01,1.250000e-01}>>, %b: tensor<2xi32>, %m: tensor<4x?x!quant.uniform<u8:f32, 5.000000e-01:3>>):
    %0 = "qnn.conv"(%x, %w, %b) <{layout = "NHWC", filter_layout = "OHWI", groups = 2 : i64, strides = array<i64: 2, 1>, padding = array<i64: 1, 0, 0, 1>}> : (tensor<?x3x3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<2x2x2x1x!quant.uniform<i8:f32:0, {2.500000e-01,1.250000e-01}>>, tensor<2xi32>) -> tensor<?x2x3x2x!qnn.accumulator<i32, [3], {1.250000e-01,6.250000e-02}>>
    %1 = "qnn.requantize"(%0) <{runtime = "litert", kernel = "conv", min = 0.000000e+00 : f64}> : (tensor<?x2x3x2x!qnn.accumulator<i32, [3], {1.250000e-01,6.250000e-02}>>) -> tensor<?x2x3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>
    %2 = "qnn.matmul"(%m, %m) <{transpose_rhs = true}> : (tensor<4x?x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<4x?x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<4x4x!qnn.accumulator<i64<-1099511627776:1099511627775>, 2.500000e-01>>
    %3 = "quant.scast"(%2) : (tensor<4x4x!qnn.accumulator<i64<-1099511627776:1099511627775>, 2.500000e-01>>) -> tensor<4x4xi64>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "elementwise", function_type = (tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<2x!quant.uniform<i2:f32, 7.500000e-01>>, !quant.uniform<u8:f32, 5.000000e-01:3>) -> ()}> ({
  ^bb0(%a: tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>, %b: tensor<2x!quant.uniform<i2:f32, 7.500000e-01>>, %s: !quant.uniform<u8:f32, 5.000000e-01:3>):
    %0 = "qnn.add"(%a, %b) <{double_rounding = true}> : (tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<2x!quant.uniform<i2:f32, 7.500000e-01>>) -> tensor<3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>
    %1 = "qnn.sub"(%s, %s) : (!quant.uniform<u8:f32, 5.000000e-01:3>, !quant.uniform<u8:f32, 5.000000e-01:3>) -> !quant.uniform<i2:f32, 7.500000e-01>
    %2 = "qnn.mul"(%a, %a) <{runtime = "onnxruntime"}> : (tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>, tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>
    %3 = "qnn.weighted_sum"(%a) <{weights = [dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf64>], offset = dense<5.000000e-01> : tensor<f64>}> : (tensor<3x1x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<3x2x!quant.uniform<u8:f32, 5.000000e-01:3>>
    %4 = "qnn.lookup"(%b) <{table = dense<[4, 1, 0, 1]> : tensor<4xi8>}> : (tensor<2x!quant.uniform<i2:f32, 7.500000e-01>>) -> tensor<2x!quant.uniform<u8:f32, 5.000000e-01:3>>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "averages", function_type = (tensor<1x2x5x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> ()}> ({
  ^bb0(%x: tensor<1x2x5x!quant.uniform<u8:f32, 5.000000e-01:3>>):
    %0 = "qnn.average_pool"(%x) <{layout = "NCW", window = array<i64: 2>, padding = array<i64: 1, 0>, counts_padding = true}> : (tensor<1x2x5x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<1x2x5x!quant.uniform<i2:f32, 7.500000e-01>>
    %1 = "qnn.mean"(%x) <{axes = array<i64: 2>, keep_axes = true}> : (tensor<1x2x5x!quant.uniform<u8:f32, 5.000000e-01:3>>) -> tensor<1x2x1x!quant.uniform<i2:f32, 7.500000e-01>>
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()
