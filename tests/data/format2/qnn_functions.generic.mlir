"builtin.module"() ({
  "func.func"() <{sym_name = "table", function_type = (tensor<?x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x!quant.uniform<i8:f32, 3.906250e-03:-128>>}> ({
  ^bb0(%x: tensor<?x!quant.uniform<i8:f32, 1.250000e-01:3>>):
    %0 = "qnn.activation"(%x) <{function = "logistic", runtime = "tflite-micro"}> : (tensor<?x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x!quant.uniform<i8:f32, 3.906250e-03:-128>>
    "func.return"(%0) : (tensor<?x!quant.uniform<i8:f32, 3.906250e-03:-128>>) -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "slopes", function_type = (!quant.uniform<i16:f32, 1.000000e-03>, tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>, tensor<3x!quant.uniform<i8:f32, 3.906250e-03:-128>>) -> (!quant.uniform<i16:f32, 1.000000e-03>, tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>)}> ({
  ^bb0(%s: !quant.uniform<i16:f32, 1.000000e-03>, %x: tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>, %alpha: tensor<3x!quant.uniform<i8:f32, 3.906250e-03:-128>>):
    %0 = "qnn.activation"(%s) <{function = "leaky_relu", alpha = 2.500000e-01 : f64}> : (!quant.uniform<i16:f32, 1.000000e-03>) -> !quant.uniform<i16:f32, 1.000000e-03>
    %1 = "qnn.prelu"(%x, %alpha) <{runtime = "litert"}> : (tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>, tensor<3x!quant.uniform<i8:f32, 3.906250e-03:-128>>) -> tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>
    "func.return"(%0, %1) : (!quant.uniform<i16:f32, 1.000000e-03>, tensor<4x3x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "softmax", function_type = (tensor<?x5x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x5x!quant.uniform<i8:f32, 3.906250e-03:-128>>}> ({
  ^bb0(%x: tensor<?x5x!quant.uniform<i8:f32, 1.250000e-01:3>>):
    %0 = "qnn.softmax"(%x) <{axis = 0 : i64, beta = 5.000000e-01 : f64}> : (tensor<?x5x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x5x!quant.uniform<i8:f32, 3.906250e-03:-128>>
    "func.return"(%0) : (tensor<?x5x!quant.uniform<i8:f32, 3.906250e-03:-128>>) -> ()
  }) : () -> ()
  "func.func"() <{sym_name = "resize", function_type = (tensor<?x3x2x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x7x2x!quant.uniform<i8:f32, 1.250000e-01:3>>}> ({
  ^bb0(%x: tensor<?x3x2x!quant.uniform<i8:f32, 1.250000e-01:3>>):
    %0 = "qnn.resize"(%x) <{axes = array<i64: 1>, coordinates = "align_corners"}> : (tensor<?x3x2x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> tensor<?x7x2x!quant.uniform<i8:f32, 1.250000e-01:3>>
    "func.return"(%0) : (tensor<?x7x2x!quant.uniform<i8:f32, 1.250000e-01:3>>) -> ()
  }) : () -> ()
}) : () -> ()
