// The example back end takes ONNX models once their convolutions are channels-last.
// RUN: rm -rf %t && mkdir -p %t && cp -r %S/../../../examples/npu %t/source
// RUN: python -m pip install --quiet --no-index --no-deps --no-build-isolation --target %t/site %t/source
// RUN: env PYTHONPATH=%t/site quant-opt %S/../../data/onnx/onnx_cnn_int8.onnx -p form-qnn-ops,convert-qnn-to-channels-last,convert-qnn-to-npu | filecheck %s --check-prefix INT8
// RUN: env PYTHONPATH=%t/site quant-opt %s -p convert-qnn-to-channels-last,convert-qnn-to-npu | filecheck %s --check-prefix UINT8

// The only transpose is that of the input.
// INT8: linalg.transpose
// INT8-NOT: linalg.transpose
// INT8: "npu.conv"{{.*}} : (tensor<1x8x8x3xi8>) -> tensor<1x8x8x4xi32>
// INT8-NOT: linalg.transpose
// INT8: func.return

// A layer as ONNX Runtime's quantizer writes it with `QUInt8` activations.
!x = tensor<1x2x3x3x!quant.uniform<u8:f32, 0.5:125>>
!w = tensor<1x2x1x1x!quant.uniform<i8:f32, 0.25>>
!sums = tensor<1x1x3x3x!qnn.accumulator<i32, 0.125>>
func.func @main(%x: !x) -> !sums {
  %codes = arith.constant dense<[[[[4]], [[6]]]]> : tensor<1x2x1x1xi8>
  %w = quant.scast %codes : tensor<1x2x1x1xi8> to !w
  %sums = qnn.conv %x, %w {layout = "NCHW", filter_layout = "OIHW"} : (!x, !w) -> !sums
  return %sums : !sums
}

// UINT8: qnn.lookup {{.*}} -> tensor<1x3x3x2x!quant.uniform<i8:f32, 5.000000e-01:-3>>
// UINT8: "npu.conv"
// UINT8-SAME: start = dense<30> : tensor<1xi32>
// UINT8-SAME: padding_code = -3 : i8
