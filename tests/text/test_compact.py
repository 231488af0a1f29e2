"""To other passes, a constant that is held compactly is xDSL's own."""

import copy
import pickle

import numpy as np
import pytest
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, f4E2M1FN
from xdsl.parser import Parser

import quantdialect
from quantdialect.text.dense import dense_from_nibbles, dense_rows, dense_to_array

from support import opt


def ours(text):
    return quantdialect.parse(f'"s.op"() {{v = {text}}} : () -> ()').ops.first.attributes["v"]


def stock(text):
    return Parser(quantdialect.make_context(), text).parse_attribute()


def assert_ordinary(attr, expected):
    assert isinstance(attr, DenseIntOrFPElementsAttr)
    assert attr == expected
    assert expected == attr
    assert {expected: "found"}[attr] == "found"
    assert len(attr) == len(expected)
    assert attr.shape_is_complete
    assert attr.is_splat() == expected.is_splat()
    assert attr.data.data == expected.data.data
    assert attr.get_values() == tuple(attr.iter_values()) == expected.get_values()
    assert attr.get_attrs()[-1] == expected.get_attrs()[-1]
    assert DenseIntOrFPElementsAttr.new(attr.parameters) == expected
    assert copy.deepcopy(attr) == pickle.loads(pickle.dumps(attr)) == expected


@pytest.mark.parametrize("text", ["dense<2.5> : tensor<50x100xf32>", "dense<-3> : tensor<5000xi4>"])
def test_a_large_splat_is_ordinary(text):
    assert_ordinary(ours(text), stock(text))
    assert ours(text) != ours(text.replace("dense<", "dense<1").replace("1-", ""))


def test_a_splat_that_fits_no_memory_is_counted_and_merged():
    type = "tensor<1000000x1000000xf32>"
    assert len(ours(f"dense<2.0> : {type}")) == 10**12
    constants = "\n".join(f"%{name} = arith.constant dense<2.0> : {type}" for name in "ab")
    text = f"func.func @f() -> ({type}, {type}) {{\n{constants}\nreturn %a, %b : {type}, {type}\n}}"
    assert opt(text, "-p", "cse").count("dense<2.0") == 1


def test_packed_codes_are_ordinary():
    codes = np.random.default_rng(0).integers(-8, 8, (7, 31))
    halves = np.append(codes, 0).reshape(-1, 2) % 16
    packed = bytes((halves[:, 0] + 16 * halves[:, 1]).tolist())
    attr = dense_from_nibbles(packed, codes.shape, IntegerType(4))
    assert_ordinary(attr, stock(f"dense<{codes.tolist()}> : tensor<7x31xi4>"))
    assert ours(str(attr)) == attr
    assert dense_rows(attr, 3, 9).tolist() == codes[3:].tolist()

    floats = dense_from_nibbles(bytes([0x72, 0xF1] * 50), [200], f4E2M1FN)
    assert dense_to_array(ours(str(floats))).astype(float).tolist() == [1, 6, 0.5, -6] * 50
