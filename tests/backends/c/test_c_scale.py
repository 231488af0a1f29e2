"""Large models: memory for each weight, and many buffers in use at once."""

import tracemalloc

import numpy as np
import pytest
from c_support import check_in_c

import quantdialect

from support import Function, uniform


@pytest.mark.slow
def test_a_weight_takes_under_20_bytes_to_compile(tmp_path):
    """The dearest kind: floats as text, whose codes need a wider copy without their zero point."""
    function = Function()
    weights = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)

    def rounded(value, storage):
        codes = function.cast("qcast", value, uniform(storage, "f32", 0.03, 5))
        return function.cast("dcast", codes, "f32")

    x, w = rounded(function.argument(weights[:1]), "i16"), rounded(function.constant(weights), "i8")
    y = function.constant(np.zeros((1, 1024), np.float32))
    text = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({y.name} : {y.type}) -> {y.type}"
    function.expect(rounded(function.op(f"linalg.matmul {text}", y.type), "i16"))
    (model := tmp_path / "model.mlir").write_text(str(function))
    # What is imported on first use is no cost of the weights.
    quantdialect.compile_model(model, tmp_path / "net.c")
    tracemalloc.start()
    quantdialect.compile_model(model, tmp_path / "net.c")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * weights.size


def test_hundreds_of_live_buffers_do_not_overlap(tmp_path):
    function, values = Function(), [np.int32([1, -2])]
    chain = [function.argument(values[0])]

    def add(a, b):
        return function.op(f"arith.addi {a.name}, {b.name} : {a.type}", a.type)

    for _ in range(270):
        chain.append(add(chain[-1], chain[0]))
        values.append(values[-1] + values[0])
    total, expected = chain[0], values[0]
    for link, value in zip(chain[::-1], values[::-1], strict=True):
        total, expected = add(add(total, total), link), expected + expected + value
    function.expect(total, expected)
    assert check_in_c(function, tmp_path, "rv32").arena_bytes in range(257 * 8, 280 * 8)
