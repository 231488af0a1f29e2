builtin.module attributes {tf.versions = {bad_consumers = [], min_consumer = 0 : i32, producer = 2474 : i32}} {
  func.func @"__inference_<lambda>_1797"(%arg0: tensor<?x8xf32> {tf._user_specified_name = "x"}) -> tensor<?x4xf32> attributes {allow_soft_placement = false, tf.entry_function = {control_outputs = "", inputs = "x", outputs = "identity_RetVal"}} {
    %cst = arith.constant dense<[[-1.27363181, -2.01496863, -8.717280e-01, -0.263427138], [-0.176349029, 2.58485866, 1.55928814, 0.197570354], [0.724990427, -0.38671115, -0.417447209, 5.021580e-01], [-0.117566019, 1.60790431, 0.748949409, -1.03724432], [-1.48916948, 0.162825748, 1.20323026, -1.04547644], [-0.920933783, 2.40167975, 0.0245557185, -0.329283923], [2.48848057, -0.284945071, -1.12956309, 0.0823209807], [-1.2540375, -1.587551, 0.969950854, -0.559782684]]> : tensor<8x4xf32>
    %0 = quant.qcast %arg0 {rounding = "nearest_up"} : tensor<?x8xf32> to tensor<?x8x!quant.uniform<u8:f32, 0.023529412224888802:128>>
    %1 = quant.dcast %0 : tensor<?x8x!quant.uniform<u8:f32, 0.023529412224888802:128>> to tensor<?x8xf32>
    %2 = "tf.MatMul"(%1, %cst) <{grad_a = false, grad_b = false, transpose_a = false, transpose_b = false}> {device = ""} : (tensor<?x8xf32>, tensor<8x4xf32>) -> tensor<?x4xf32>
    %3 = "tf.Relu"(%2) {device = ""} : (tensor<?x4xf32>) -> tensor<?x4xf32>
    %4 = quant.qcast %3 {rounding = "nearest_up"} : tensor<?x4xf32> to tensor<?x4x!quant.uniform<u8:f32, 0.023529412224888802>>
    %5 = quant.dcast %4 : tensor<?x4x!quant.uniform<u8:f32, 0.023529412224888802>> to tensor<?x4xf32>
    func.return %5 : tensor<?x4xf32>
  }
}
