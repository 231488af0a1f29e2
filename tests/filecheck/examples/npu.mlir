// The example back end, installed beside this package and found by stock xdsl-opt.
// RUN: rm -rf %t && mkdir -p %t && cp -r %S/../../../examples/npu %t/source
// RUN: python -m pip install --quiet --no-index --no-deps --no-build-isolation --target %t/site %t/source
// RUN: env PYTHONPATH=%t/site xdsl-opt %t/source/layer.mlir -p form-qnn-ops,convert-qnn-to-npu,quant-to-arith | filecheck %s

// The bias is [8, 32] steps, and the zero point adds 3 times each filter's sum, [10, -5].
// CHECK: func.func @main(%q: tensor<1x3x3x1xi8>) -> tensor<1x2x2x2xi8>
// CHECK-NEXT: %[[SUMS:.*]] = "npu.conv"(%q)
// CHECK-SAME: start = dense<[38, 17]> : tensor<2xi32>
// CHECK-SAME: padding_code = -3 : i8
// CHECK-NOT: qnn.
// CHECK: linalg.generic {{.*}} ins(%[[SUMS]]
// CHECK: arith.shrsi
// CHECK-NOT: quant.
// CHECK: func.return

// RUN: env PYTHONPATH=%t/site xdsl-opt %t/source/layer.mlir -p form-qnn-ops,convert-qnn-to-npu,convert-npu-to-calls | filecheck %s --check-prefix CALLS

// CALLS-NOT: npu.conv
// CALLS: %[[OPEN:.*]] = func.call @npu_conv(
// CALLS-NEXT: tensor.cast %[[OPEN]] : tensor<?x?x?x?xi32> to tensor<1x2x2x2xi32>
// CALLS: func.func private @npu_conv(
