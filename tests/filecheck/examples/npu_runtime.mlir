// The example chip's runtime, installed beside this package.
// RUN: rm -rf %t && mkdir -p %t && cp -r %S/../../../examples/npu %t/source
// RUN: python -m pip install --quiet --no-index --no-deps --no-build-isolation --target %t/site %t/source

// RUN: env PYTHONPATH=%t/site quant-opt %t/source/layer.mlir --runtime npu -o %t/formed.mlir
// RUN: filecheck %s --check-prefix FORMED --input-file %t/formed.mlir

// FORMED: numerics.runtime = "npu"
// FORMED: qnn.requantize {{.*}}runtime = "npu"

// RUN: env PYTHONPATH=%t/site xdsl-opt %t/source/layer.mlir -p 'form-qnn-ops{runtime=npu},convert-qnn-to-npu,quant-to-arith' | filecheck %s

// The factors are 1/6 and 1/12, whose top 15 bits are 21845. Nothing is added before the shift.
// CHECK: "npu.conv"
// CHECK: dense<[17, 18]> : tensor<2xi64>
// CHECK: %[[MULTIPLIER:.*]] = arith.constant 21845 : i64
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %{{.*}}, %[[MULTIPLIER]]
// CHECK-NEXT: arith.shrsi %[[PRODUCT]]

// Without the plug-in, the saved IR says what it needs.
// RUN: not quant-opt %t/formed.mlir 2>&1 | filecheck %s --check-prefix MISSING

// MISSING: formed.mlir:{{[0-9]+}}:{{[0-9]+}}: error: {{.*}}unknown runtime 'npu'; {{.*}} needs its plug-in to be installed
