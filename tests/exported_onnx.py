"""A model that is written as ONNX, and what ONNX Runtime's default session makes of it."""

from collections import Counter

from quantized_graphs import onnx, onnxruntime

import quantdialect

from support import assert_same

FLOAT_LAYERS = {"Conv", "FusedConv", "NhwcFusedConv", "Gemm", "FusedGemm", "MatMul", "FusedMatMul"}


class ExportedOnnx:
    def __init__(self, source, folder, **settings):
        self.source, self.path, self.settings = source, folder / "exported.onnx", settings
        assert quantdialect.compile_model(source, self.path, **settings) is None
        onnx.checker.check_model(self.path, full_check=True)
        self.graph = onnx.load(self.path).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = str(folder / "optimized.onnx")
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(self.path, options)
        self.kernels = Counter(n.op_type for n in onnx.load(folder / "optimized.onnx").graph.node)

    def run(self, inputs):
        names = [input.name for input in self.graph.input]
        return self.session.run(None, dict(zip(names, inputs, strict=True)))

    def ours(self, inputs, source=None):
        settings = {"runtime": "onnxruntime"} | self.settings
        return quantdialect.Program(source or self.source, engine="numpy", **settings).run(inputs)

    def check_bits(self, inputs, context=""):
        """The session, our engine on the source, and our engine on the file all agree."""
        live = self.run(inputs)
        for results in (self.ours(inputs), self.ours(inputs, self.path)):
            for number, (actual, expected) in enumerate(zip(live, results, strict=True)):
                assert actual.dtype == expected.dtype
                assert_same(actual, expected, f"result {number} {context}")
