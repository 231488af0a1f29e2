"""The types from Python, and their syntax beside mlir-opt-22's."""

import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xdsl.dialects.builtin import f16, f32, f64, i8
from xdsl.utils.exceptions import VerifyException

import quantdialect
from quantdialect import (
    AnyQuantizedType,
    CalibratedQuantizedType,
    Storage,
    UniformQuantizedPerAxisType,
    UniformQuantizedSubChannelType,
    UniformQuantizedType,
)

from effort import ROUNDS
from generators import cast_function
from support import opt_command, outside


def parse_type(text):
    module = quantdialect.parse(f"func.func private @f({text})")
    return module.ops.first.function_type.inputs.data[0]


def test_types_take_and_give_plain_numbers():
    type = UniformQuantizedType(Storage.signed(8).narrowed(-127, 127), f32, 0.5, -3)
    assert str(type) == "!quant.uniform<i8<-127:127>:f32, 5.000000e-01:-3>"
    assert (
        repr((type.scale, type.zero_point, type.storage_min, type.storage_max))
        == "(0.5, -3, -127, 127)"
    )
    assert (type.storage_type, type.expressed_type, type.is_signed) == (i8, f32, True)
    axis = parse_type("!quant.uniform<u4:f16:1, {2.0:3, 0.25}>")
    assert isinstance(axis, UniformQuantizedPerAxisType)
    assert (
        repr((axis.scales, axis.zero_points, axis.quantized_dimension))
        == "((2.0, 0.25), (3, 0), 1)"
    )
    blocks = parse_type("!quant.uniform<u8:f32:{1:2}, {{2.0:200, 0.25}}>")
    assert isinstance(blocks, UniformQuantizedSubChannelType)
    assert (blocks.scales, blocks.zero_points, blocks.block_sizes) == (
        [[2, 0.25]],
        [[200, 0]],
        {1: 2},
    )


def test_every_parameter_counts_in_equality():
    def build():
        return [
            UniformQuantizedType(i8, f32, 0.5),
            UniformQuantizedType(i8, f32, 0.25),
            UniformQuantizedType(i8, f32, 0.5, 1),
            UniformQuantizedType(i8, f16, 0.5),
            UniformQuantizedType(Storage.unsigned(8), f32, 0.5),
            UniformQuantizedType(Storage.floating("f8E5M2"), f32, 0.5),
            UniformQuantizedPerAxisType(i8, f32, [0.5], [0], 0),
            UniformQuantizedPerAxisType(i8, f32, [0.5], [0], 1),
            UniformQuantizedPerAxisType(i8, f32, [0.25], [0], 1),
            UniformQuantizedSubChannelType(i8, f32, [0.5], [0], {0: 1}),
            UniformQuantizedSubChannelType(i8, f32, [0.5], [0], {0: 2}),
            UniformQuantizedSubChannelType(i8, f32, [[0.5]], [[0]], {0: 2}),
            AnyQuantizedType(i8),
            AnyQuantizedType(i8, f32),
            AnyQuantizedType(Storage.signed(4), f32),
            CalibratedQuantizedType(f32, -1, 1),
            CalibratedQuantizedType(f32, -1, 2),
        ]

    types = build()
    assert types == build() == [parse_type(type) for type in types]
    assert len({*types, *build()}) == len(types)


def test_constructors_verify():
    with pytest.raises(VerifyException, match="fit 64 bits"):
        UniformQuantizedType(i8, f32, 1, 2**63)
    with pytest.raises(VerifyException, match="scale 0 must be finite and positive"):
        UniformQuantizedType(i8, f32, 0)
    with pytest.raises(VerifyException, match="2 scales and 3 zero points"):
        UniformQuantizedPerAxisType(i8, f32, [1, 2], [0, 0, 0], 0)


@given(st.lists(st.floats(min_value=5e-324, allow_infinity=False), min_size=1, max_size=30))
def test_scales_survive_printing(scales):
    type = UniformQuantizedPerAxisType(i8, f64, scales, 0, 0)
    assert parse_type(type).scales == tuple(scales)


def verdicts(outcome, count):
    """For each chunk, its quantized types, or None if it was refused."""
    chunks = re.split(r"(?m)^// -----\n", outcome.out)
    assert len(chunks) == count
    found = (re.findall(r"!quant\.\w+<(?:[^<>]|<[^<>]*>)*>", chunk) for chunk in chunks)
    return [types or None for types in found]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_accepts_refuses_and_prints_as_mlir_22_does(seed):
    random = Random(seed)
    cases = [cast_function(random) for _ in range(1000)]
    text = "\n// -----\n".join(cases)
    theirs = outside("mlir-opt-22", "--split-input-file", stdin=text, check=False)
    ours = opt_command("--split-input-file", stdin=text)
    expected, actual = verdicts(theirs, len(cases)), verdicts(ours, len(cases))
    assert 300 < expected.count(None) < 700
    assert [row for row in zip(cases, actual, expected, strict=True) if row[1] != row[2]] == []
