"""Small layers in one dispatch, and the entry that small functions are called by."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from kernel_cases import Layers, runnable
from xdsl.dialects.builtin import Float8E4M3FNType, TensorType, bf16, f32, i1, i8, i32
from xdsl.dialects.math import LogOp

import quantdialect
from quantdialect.backends.iree.engine import THREADS, open_device
from quantdialect.backends.iree.input import iree_module
from quantdialect.backends.iree.kernels.processors import processor_with
from quantdialect.backends.iree.target import find_target
from quantdialect.builder.emitter import Indexed, whole
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator

pytest.importorskip("iree.compiler")


def perceptron(rows, widths):
    """Gives the layers, and the same in NumPy. The last layer adds the first one's result."""
    layers = Layers()
    weights = [layers.codes("i1", a, b) for a, b in itertools.pairwise(widths)]
    values = [layers.argument(layers.codes("i1", rows, widths[0]))]
    for matrix in weights:
        total = matmul(layers.emit, values[-1], layers.constant(matrix), Accumulator.products(i32))
        values.append(layers.emit.elementwise(total, i8, lambda e, x: e.convert(x, i8)))
    result = layers.emit.elementwise(values[-1], i8, lambda e, a, b: e.add(a, b), whole(values[1]))

    def reference(x):
        first = x = x @ weights[0]
        for matrix in weights[1:]:
            x = x @ matrix
        return x + first

    layers.expect("the last", result, reference(layers.inputs[0]))
    return layers, reference


@pytest.mark.parametrize(
    ("rows", "widths", "dispatches"),
    [(3, [9, 20, 33, 33, 33, 7, 20], 1), (500, [4, 24, 20, 4, 600, 4, 20, 24], 3)],
)
def test_small_layers_share_a_dispatch(rows, widths, dispatches, monkeypatch):
    layers, _ = perceptron(rows, widths)
    layers.check(monkeypatch, runnable("avx512vnni"), threads=2)
    assert layers.text.count('"flow.dispatch"') == dispatches


def test_equal_weights_are_held_once_and_results_may_be_anything(monkeypatch):
    layers = Layers()
    x, weights = layers.codes("i1", 1, 64), layers.codes("i1", 64, 64)
    value = argument = layers.argument(x)
    for _ in range(8):
        total = matmul(layers.emit, value, layers.constant(weights), Accumulator.products(i32))
        value, x = layers.emit.elementwise(total, i8, lambda e, x: e.convert(x, i8)), x @ weights
    layers.expect("the last", value, x)
    layers.expect("the same", value, x)
    layers.expect("the argument", argument, layers.inputs[0])
    layers.expect("a constant", layers.constant(weights[0]), weights[0])
    layers.check(monkeypatch, runnable("avx512vnni"))
    assert max(map(int, re.findall(r"tensor<(\d+)xi8>", layers.text))) < 2 * weights.size


def test_masks_in_the_workspace_take_a_byte_each(monkeypatch):
    layers = Layers()
    layers.matmul(layers.codes("i1", 32, 8), layers.codes("i1", 8, 32))
    total, sums, _ = layers.results.pop(), layers.expected.pop(), layers.names.pop()
    low, high = (
        layers.emit.elementwise(total, i1, lambda e, x, n=n: e.compare("slt", x, n))
        for n in (0, 5000)
    )

    def choose(emit, x, is_low, is_below_high):
        return emit.select(is_low, x, emit.select(is_below_high, emit.add(x, 1), emit.add(x, 2)))

    result = layers.emit.elementwise(total, i32, choose, *(Indexed(m, [1, 0]) for m in (low, high)))
    layers.expect("chosen", result, sums + (sums.T >= 0) + (sums.T >= 5000))
    layers.check(monkeypatch, runnable("avx2"))
    assert layers.text.count('"flow.dispatch"') == 1


def test_a_small_function_takes_and_gives_narrow_floats():
    layers = Layers()
    layers.matmul(layers.codes("i1", 4, 8) // 16, layers.codes("i1", 8, 8) // 16)
    emit, reals = layers.emit, np.linspace(-3, 3, 32, dtype=np.float32).reshape(4, 8)
    for element, dtype in (bf16, ml_dtypes.bfloat16), (Float8E4M3FNType(), ml_dtypes.float8_e4m3fn):
        argument = layers.block.insert_arg(TensorType(element, reals.shape), len(layers.inputs))
        layers.inputs.append(reals)
        wide = emit.elementwise(argument, f32, lambda e, x: e.convert(x, f32))
        narrow = emit.elementwise(
            layers.results[0], element, lambda e, x, t=element: e.convert(x, t)
        )
        layers.expect("taken", wide, reals.astype(dtype).astype(np.float32))
        layers.expect("given", narrow, layers.expected[0].astype(dtype).astype(np.float32))
    results = quantdialect.Program(layers.module(), engine="iree").run(layers.inputs)
    np.testing.assert_equal(results, layers.expected)


def test_a_small_function_keeps_no_array_of_its_callers():
    layers, reference = perceptron(2, [6, 5, 5])
    program = quantdialect.Program(layers.module(), engine="iree")
    if processor_with(find_target().features):
        assert program._run_one.__self__._device is open_device("cpu", 1)
    inputs = layers.codes("i1", 400, 6, 2).transpose(0, 2, 1)
    inputs.flags.writeable = False
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(program, inputs)]
    np.testing.assert_array_equal(results, reference(inputs))
    np.testing.assert_array_equal(program.run([inputs[1].tolist()]), results[1:2])
    assert results[0].flags.writeable
    with pytest.raises(quantdialect.QuantError, match=r"has shape \[1, 6\]"):
        program(inputs[0, :1])


@pytest.mark.parametrize(
    ("rows", "others", "is_small"), [(2, 100, True), (2, 100_000, False), (100_000, 100, False)]
)
def test_only_small_work_needs_no_threads(rows, others, is_small):
    layers, _ = perceptron(rows, [6, 5, 5])
    reals = layers.argument(np.zeros(others, np.float32))
    layers.expect("logarithms", layers.emit.elementwise(reals, f32, lambda e, x: e.apply(LogOp, x)))
    target = find_target("cpu", "x86_64-unknown-linux-gnu", "haswell")
    text = quantdialect.print_module(iree_module([*layers.module().ops], target, ""))
    assert (THREADS in text) == is_small
