"""A model that has been written as a .tflite file, and run by the real interpreters."""

from collections import Counter

import numpy as np
import pytest
from tflite_models import run_on

import quantdialect

read_graph = pytest.importorskip("quantdialect.frontends.tflite.reader").read_graph

MICRO, LITERT, XNNPACK = RUNTIMES = ("tflite-micro", "litert", "xnnpack")


class ExportedTflite:
    def __init__(self, source, folder, runtime, **options):
        self.source, self.runtime, self.path = source, runtime, folder / "exported.tflite"
        self.options = {"runtime": runtime, **options}
        quantdialect.compile_model(source, self.path, **self.options)
        self.data = self.path.read_bytes()
        self.graph = read_graph(self.data)
        self.kinds = Counter(operator.kind for operator in self.graph.operators)

    def run(self, arguments):
        return run_on(self.runtime, self.data, arguments, len(self.graph.outputs))

    def check(self, arguments, expected=None, tolerance=0):
        """Compares the interpreter with the source, and with the file as we read it back."""
        if expected is None:
            expected = quantdialect.Program(self.source, **self.options).run(arguments)
        read_back = quantdialect.Program(self.path, runtime=self.runtime).run(arguments)
        for results in (self.run(arguments), read_back):
            for got, wanted in zip(results, expected, strict=True):
                assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
                slack = tolerance if got.dtype.kind == "f" else 0
                np.testing.assert_allclose(got, wanted, slack, slack, err_msg=str(self.kinds))
