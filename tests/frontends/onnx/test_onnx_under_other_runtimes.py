"""A node on codes gets the named runtime's kernel, or is refused or approximated by name."""

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, random_codes

from quantdialect import QuantError, QuantWarning

X = random_codes(np.random.default_rng(0), np.uint8, 1, 2, 4, 4)
GRID = np.float32(0.1), np.uint8(100)


def asymmetric_filter(g):
    filter = random_codes(np.random.default_rng(1), np.uint8, 3, 2, 1, 1, bound=20)
    g.output("QLinearConv", g.input(X), *GRID, filter, np.float32(0.01), np.uint8(9), *GRID)


def linear_resize(g):
    g.output("Resize", g.input(X), None, np.float32([1, 1, 2, 2]), mode="linear")


def huge_factor(g):
    g.output("com.microsoft.QLinearLeakyRelu", g.input(X), *GRID, np.float32(1e-11), GRID[1])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (asymmetric_filter, "needs symmetric weights"),
        (linear_resize, "as in ONNX Runtime alone"),
        (huge_factor, "over 2.31"),
    ],
)
def test_what_tflite_micro_has_no_kernel_for(build, cause, tmp_path):
    build(g := QuantizedGraph())
    message = f"{g.outputs[0]}.*{cause}"
    with pytest.raises(QuantError, match=message):
        g.run(tmp_path, runtime="tflite-micro")
    with pytest.warns(QuantWarning, match=message):
        ((_, actual, expected),) = g.compared(tmp_path, runtime="tflite-micro", approximate=True)
    assert np.abs(actual.astype(int) - expected).max() <= 1
