"""Axes, paddings, bounds and sizes that are not constants of the file."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from c_support import Build
from tflite_cases import Cases
from tflite_models import Tensor, constant

from quantdialect import Program, QuantError, QuantWarning


def late_model():
    m = Cases(0, np.int8)
    x = m.random([2, 5, 1, 6])

    def add(kind, operands, shape, **options):
        inputs = [m.input(np.int32(each)) if isinstance(each, list) else each for each in operands]
        m.op(kind, inputs, m.moved(shape, x), **options)

    add("PAD", [x, [[0, 0], [1, 2], [3, 0], [0, 1]]], [2, 8, 4, 7])
    filler = constant([7], np.int8, x.scale, x.zero_point)
    add("PADV2", [x, [[1, 0], [0, 0], [0, 0], [2, 2]], filler], [3, 5, 1, 10])
    add("STRIDED_SLICE", [x, [0, -4, 0, 9], [2, 5, 1, 0], [1, 2, 1, -2]], [2, 2, 1, 3])
    bounds = [-1, 0, 0, 2], [0, 0, 1, 4], constant([1, -1, 1, 1])
    add("STRIDED_SLICE", [x, *bounds], [5, 1, 2], beginMask=2, endMask=2, shrinkAxisMask=1)
    add("TRANSPOSE", [x, [3, 2, 0, 1]], [6, 1, 2, 5])
    for axes, shape in ([1, 2], [2, 6]), ([-1], [2, 5, 1, 1]), ([2], [2, 5, 6]):
        m.op("MEAN", [x, m.input(np.int32(axes))], m.result(shape), keepDims=len(shape) == 4)
    halves = [m.moved([2, 5, 1, 3], x) for _ in range(2)]
    m.op("SPLIT", [m.input(np.int32([-1])), x], halves, numSplits=2)
    parts = [m.moved([2, size, 1, 6], x) for size in (1, 4)]
    m.op("SPLIT_V", [x, m.input(np.int32([1, -1])), m.input(np.int32([1]))], parts, numSplits=2)
    return m


def assert_all_equal(results, model):
    for result, expected in zip(results, model.run_on("litert"), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_operands_that_are_inputs(engine, tmp_path):
    m = late_model()
    program = Program(m.save(tmp_path / "m.tflite"), runtime="litert", engine=engine)
    assert_all_equal(program.run(m.arguments), m)


def test_what_tflite_micro_lacks_is_named(tmp_path):
    with pytest.warns(QuantWarning, match="no run-time padding in PAD, .* axis in SPLIT_V, so"):
        Program(late_model().save(tmp_path / "m.tflite"))


def test_in_c_no_operand_makes_a_read_leave_its_tensor(tmp_path):
    m, build = late_model(), Build(tmp_path)
    x, *operands = m.arguments
    wild = [[x, *(np.full_like(each, n) for each in operands)] for n in (-(2**31), 2**31 - 1)]
    build.add(m.save(tmp_path / "m.tflite"), [m.arguments, *wild], runtime="litert")
    assert_all_equal(build.run()[0][0], m)


@pytest.mark.parametrize(
    ("kind", "operand", "shape"), [("TRANSPOSE", [1, 0, 2], [3, 3, 2]), ("MEAN", [0], [3, 2])]
)
def test_axes_that_the_shapes_leave_open_are_refused(kind, operand, shape, tmp_path):
    m = Cases(0, np.int8)
    x = m.random([3, 3, 2])
    m.op(kind, [x, m.input(np.int32(operand))], m.moved(shape, x))
    with pytest.raises(QuantError, match=r"must be constant, or follow from the shapes \[3, 3, 2"):
        Program(m.save(tmp_path / "m.tflite"))


def upsampled(m, x, sizes):
    """A converter writes 1 for each size that it does not know."""
    y = Tensor([1, 1, 1, 2], np.int8, x.scale, x.zero_point, signature=[-1, -1, -1, 2], name="y")
    m.op("RESIZE_NEAREST_NEIGHBOR", [x, sizes], y)


def test_sizes_that_follow_from_shapes_are_computed(tmp_path):
    m = Cases(0, np.int8)
    x = m.random([1, 3, 4, 2])
    shape = m.op("SHAPE", [x], Tensor([4], np.int32), outType=2)
    bounds = constant([1]), constant([3]), constant([1])
    sizes = m.op("STRIDED_SLICE", [shape, *bounds], Tensor([2], np.int32))
    upsampled(m, x, m.op("MUL", [sizes, constant([2, 2])], Tensor([2], np.int32)))
    assert_all_equal(Program(m.save(tmp_path / "m.tflite")).run(m.arguments), m)


def test_sizes_that_the_file_leaves_open_are_not_guessed(engine, tmp_path):
    m = Cases(0, np.int8)
    upsampled(m, m.random([1, 3, 4, 2]), m.input(np.int32([6, 8])))
    program = Program(m.save(tmp_path / "m.tflite"), runtime="litert", engine=engine)
    with pytest.raises(QuantError, match=r"NEIGHBOR \('y'\) has the shape \[1, 1, 1, 2\] in the"):
        program.run(m.arguments)


@pytest.mark.parametrize(
    ("kind", "shape", "operands", "result", "options"),
    [
        ("SLICE", [6], [[2], [3]], [3], {}),
        ("STRIDED_SLICE", [6], [[1], [4], [2]], [2], {}),
        ("STRIDED_SLICE", [6], [[4], [-3], [-1]], [3], {"offset": True}),
        ("STRIDED_SLICE", [4], [[1], [0], [2]], [2], {"endMask": 1}),
        ("STRIDED_SLICE", [4], [[0], [2], [1]], [2], {"beginMask": 1}),
        ("RESHAPE", [6], [[2, -1]], [2, 3], {}),
        ("EXPAND_DIMS", [1, 3], [[0]], [1, 1, 3], {}),
        ("PAD", [2], [[[1, 2]]], [5], {}),
        ("TILE", [2], [[3]], [6], {}),
        ("TRANSPOSE", [2, 1, 3], [[2, 0, 1]], [3, 2, 1], {}),
        ("MEAN", [1, 2, 1, 4], [[0, 3]], [2, 1], {}),
        ("MEAN", [2, 1, 4], [[0, 1]], [1, 1, 4], {"keepDims": True}),
        ("RESIZE_NEAREST_NEIGHBOR", [1, 1, 2, 1], [[2, 3]], [1, 2, 3, 1], {}),
    ],
)
def test_a_call_gives_literts_result_or_an_error(kind, shape, operands, result, options, tmp_path):
    """Each number in turn takes every value near the range that makes sense."""
    m = Cases(0, np.float32)
    x = m.input(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
    m.op(kind, [x, *(m.input(np.int32(each)) for each in operands)], m.result(result), **options)
    program = Program(m.save(tmp_path / "m.tflite"), runtime="litert")
    outcomes = set()
    for number, operand in enumerate(m.arguments[1:], 1):
        for place, value in product(range(operand.size), range(-7, 8)):
            arguments = [each.copy() for each in m.arguments]
            arguments[number].flat[place] = value
            try:
                (got,) = program.run(arguments)
            except QuantError as error:
                got, message = None, str(error)
            outcomes.add(got is None)
            if got is not None:
                np.testing.assert_array_equal(got, m.run_on("litert", arguments)[0], strict=True)
                continue
            assert f"{kind} ('t{len(arguments)}') has the shape {result} in the file" in message
            # LiteRT checks too little to be given the other values that are out of range.
            if kind == "STRIDED_SLICE" and arguments[3].all() and "offset" not in options:
                with suppress(ValueError):  # It cannot hand over an empty result.
                    assert list(m.run_on("litert", arguments)[0].shape) != result
    assert outcomes == {False, True}
