"""`quant.pack` and `quant.dequantize_packed`."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantdialect import pack, unpack

import oracle
from support import DATA, Function, opt, tensor


def dequantize(f, words, shape, low, high, bits=8, element="bf16", signed=False, transposed=False):
    """`shape` is that of the words."""
    *leading, last = shape
    sizes = [*leading, last if last == "?" else last * 32 // bits]
    result = tensor(sizes[::-1] if transposed else sizes, element)
    flags = f"is_signed = {signed}, transpose_output = {transposed}".lower()
    grid = f"{{min = {low:.9e} : f32, max = {high:.9e} : f32, num_bits = {bits}, {flags}}}"
    return f.op(f"quant.dequantize_packed {words.name} {grid} : {words.type} to {result}", result)


def packed_by_oracle(codes, bits):
    return np.apply_along_axis(oracle.pack, -1, codes.astype(int), bits).astype(np.uint32)


def expected_values(codes, low, high, bits, element="bf16", signed=False):
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (32 // bits))])
    value = oracle.packed_dequantizer(low, high, bits, signed, element)
    return np.vectorize(value, [float])(padded.astype(object))


def test_the_words_that_xla_publishes():
    assert pack(np.uint8([0xAB, 0x0B, 0x00, 0xF0, 0x01])).tolist() == [0xAB0B00F0, 0x01000000]
    assert pack(np.int8([-127, 0x0B, 0x00, 0x20, 0x01])).tolist() == [0x810B0020, 0x01000000]
    assert pack([3, 2, 1, 0]).tolist() == [0x03020100]
    assert pack([1, -1, 2, 3]).tolist() == [0x01FF0203]


@given(st.data(), st.sampled_from([2, 4, 8, 16]), st.booleans())
def test_unpack_undoes_pack(data, bits, signed):
    low = -(2 ** (bits - 1)) * signed
    codes = data.draw(st.lists(st.integers(low, low + 2**bits - 1), min_size=1, max_size=40))
    words = pack([codes, codes[::-1]], bits)
    assert words[0].tolist() == oracle.pack(codes, bits)
    assert unpack(words, bits, is_signed=signed, count=len(codes)).tolist() == [codes, codes[::-1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pack([16], 4), "code 16 does not fit 4 bits"),
        (lambda: pack([-9], 4), "code -9 does not fit 4 bits"),
        (lambda: pack([1], 3), "num_bits must be 2, 4, 8 or 16"),
        (lambda: pack([1.5]), "codes must be integers"),
        (lambda: pack(1), "at least one axis"),
        (lambda: unpack([2**32]), "word 4294967296 does not fit 32 bits"),
        (lambda: unpack([1], count=5), "count 5 is outside the 4 codes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.long(engine="iree")
@pytest.mark.slow
def test_the_cases_of_xla(engine):
    f = Function()

    def case(codes, high, bits, expected):
        words = packed_by_oracle(codes, bits)
        value = f.argument(words)
        f.expect(dequantize(f, value, words.shape, 0, high, bits), expected)
        if codes.ndim == 2:
            f.expect(dequantize(f, value, words.shape, 0, high, bits, transposed=True), expected.T)

    for bits, high in [(16, 255), (8, 127)]:
        codes = np.arange(2**bits - 1)
        case(codes, high, bits, expected_values(codes, 0, high, bits))
    # Over [0, 255] a code is its own value, and the padding is zero.
    square = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 16, 15]])
    ragged = np.column_stack([square, [16, 17, 18, 19]])
    large = np.random.default_rng(0).integers(0, 256, (500, 3547))
    for codes in (square, ragged, large):
        case(codes, 255, 8, np.pad(codes, [(0, 0), (0, -codes.shape[1] % 4)]))
    f.check(engine)


def test_the_recorded_outputs_of_tensorflow(engine):
    f, data = Function(), np.load(DATA / "tensorflow_kernels.npz")
    cases = [case for case in json.loads(data["cases"].item()) if case["op"] == "XlaDequantize"]
    assert len(cases) == 12
    for case in cases:
        words, (low, high, transposed) = data[f"{case['name']}_in0"], case["attributes"].values()
        result = dequantize(f, f.argument(words), words.shape, low, high, transposed=transposed)
        f.expect(result, data[f"{case['name']}_out"])
    f.check(engine)


@pytest.mark.long(engine="iree", source="dynamic")
@pytest.mark.parametrize("source", ["static", "dynamic", "constant"])
def test_every_width_sign_rank_and_result(engine, source):
    random, f = np.random.default_rng(1), Function()
    shapes = itertools.cycle([(37,), (3, 64), (2, 3, 21), (256,), (5, 7)])
    for bits, signed, element in itertools.product(
        [2, 4, 8, 16], [False, True], ["bf16", "f16", "f32"]
    ):
        shape, transposed = next(shapes), bool(random.integers(3) == 0)
        codes = random.integers(0, 2**bits, shape) - signed * 2 ** (bits - 1)
        held, words = (
            codes.astype(np.int16 if bits == 16 else np.int8),
            packed_by_oracle(codes, bits),
        )
        sizes = ["?"] * len(shape) if source == "dynamic" else words.shape
        type = tensor(sizes, f"i{held.itemsize * 8}") if source == "dynamic" else None
        value = f.constant(held) if source == "constant" else f.argument(held, type)
        packed_type = tensor(sizes, "i32")
        op = f"quant.pack {value.name} {{num_bits = {bits}}} : {value.type} to {packed_type}"
        f.expect(packed := f.op(op, packed_type), words)
        expected = expected_values(codes, -1.7, 3.3, bits, element, signed)
        result = dequantize(f, packed, sizes, -1.7, 3.3, bits, element, signed, transposed)
        f.expect(result, expected.T if transposed else expected)
    if source == "constant":
        assert "quant" not in opt(str(f), "--fold-quant-constants")
        f.expected[::2] = [words.view(np.int32) for words in f.expected[::2]]
    f.check(engine, *["--fold-quant-constants"] * (source == "constant"))
