"""Activations, softmax and resizing with no runtime, against their real results."""

import re

import numpy as np
import pytest

import quantdialect

from support import opt, tensor, uniform

REAL = {
    "logistic": lambda x: np.exp(-np.logaddexp(0, -x)),
    "tanh": np.tanh,
    "hard_swish": lambda x: np.where(x < -3, 0, np.where(x > 3, x, x * (x + 3) / 6)),
    "leaky_relu": lambda x: np.maximum(x, 0) - 0.3 * np.minimum(x, 0),
}


class Grid:
    def __init__(self, storage, scale, zero_point=0):
        self.element = uniform(storage, "f32", scale, zero_point)
        self.scale, self.zero_point, bits = scale, zero_point, int(storage[1:])
        self.dtype = np.dtype(f"{storage[0]}{max(bits // 8, 1)}")
        self.low = -(2 ** (bits - 1)) if storage[0] == "i" else 0
        self.high = self.low + 2**bits - 1

    def every_code(self):
        return np.arange(self.low, self.high + 1).astype(self.dtype)

    def random(self, shape):
        return np.random.default_rng(0).integers(self.low, self.high, shape, self.dtype, True)

    def real(self, codes):
        return (codes.astype(np.float64) - self.zero_point) * self.scale

    def unrounded(self, reals):
        return np.clip(reals / self.scale + self.zero_point, self.low, self.high)


def check(cases, engine):
    """Each case is an op with its attributes, its (codes, grid) operands, a grid, real results."""
    arguments, parameters, lines, types = [], [], [], []
    for number, (op, attributes, operands, grid, reals) in enumerate(cases):
        names = [f"%x{len(arguments) + n}" for n in range(len(operands))]
        taken = [tensor(codes.shape, source.element) for codes, source in operands]
        arguments += [codes for codes, _ in operands]
        parameters += map(": ".join, zip(names, taken, strict=True))
        types.append(tensor(reals.shape, grid.element))
        signature = f"({', '.join(taken)}) -> {types[-1]}"
        lines.append(f"%y{number} = qnn.{op} {', '.join(names)} {{{attributes}}} : {signature}")
    results, types = ", ".join(f"%y{n}" for n in range(len(cases))), ", ".join(types)
    body = "\n".join([*lines, f"return {results} : {types}"])
    text = f"func.func @main({', '.join(parameters)}) -> ({types}) {{\n{body}\n}}"
    lowered = opt(text, "--quant-to-arith")
    assert not re.search(r"\bf(16|32|64)\b|xf\d", lowered)
    program = quantdialect.Program(quantdialect.parse(text), engine=engine)
    for got, (op, attributes, _, grid, reals) in zip(program.run(arguments), cases, strict=True):
        assert len(np.unique(got)) > 2
        assert np.abs(got - grid.unrounded(reals)).max() < 1, (op, attributes, grid.element)
    return lowered


def activation(name, source, target):
    codes, alpha = source.every_code(), ", alpha = -0.3" * (name == "leaky_relu")
    attributes = f'function = "{name}"{alpha}'
    return "activation", attributes, [(codes, source)], target, REAL[name](source.real(codes))


def test_activations_on_every_code(engine):
    pairs = [
        (Grid("i16", 2e-4, 100), Grid("i16", 3e-5)),
        (Grid("u8", 0.05, 100), Grid("i8", 0.01, -20)),
        (Grid("i4", 0.7, 1), Grid("u16", 1e-4, 30000)),
        (Grid("u16", 0.01, 40000), Grid("u8", 0.01, 128)),
    ]
    pairs = pairs[:1] if engine == "iree" else pairs
    check([activation(name, *pair) for name in REAL for pair in pairs], engine)


def test_a_smooth_function_of_16_bits_needs_a_small_table():
    lowered = check([activation("tanh", Grid("i16", 2**-12), Grid("i16", 2**-15))], "numpy")
    (knots,) = re.findall(r"arith.constant dense<.*> : tensor<(\d+)x", lowered)
    assert int(knots) < 5000


def softmax(codes, source, target, axis, beta=1.0):
    powers = np.exp(beta * (source.real(codes) - source.real(codes.max(axis, keepdims=True))))
    reals = powers / powers.sum(axis, keepdims=True)
    return "softmax", f"axis = {axis}, beta = {beta}", [(codes, source)], target, reals


def test_softmax_along_any_axis(engine):
    small, wide, fine = Grid("u8", 0.04, 7), Grid("i16", 1e-4), Grid("u16", 2**-16)
    cases = [
        softmax(small.random([4, 5, 6]), small, Grid("i8", 2**-8, -128), 1),
        softmax(wide.random([3, 200]), wide, fine, 0, beta=0.7),
    ]
    if engine == "numpy":
        steep, long = Grid("i16", 0.01), np.full([3, 100_000], -1000, np.int16)
        # A long tail of powers that are each far below a step still counts.
        long[:, 0] = [0, 500, 1000]
        cases += [
            softmax(long, steep, fine, 1),
            softmax(steep.random([500, 3]) // 64, steep, fine, 1),
            softmax(small.random([2, 5000]), small, Grid("i16", 1e-7), 1),
            softmax(small.random([500, 2]), small, Grid("u8", 0.003, 9), 1, beta=30.0),
        ]
    check(cases, engine)


def test_softmax_of_a_dynamic_length():
    source, target = Grid("i8", 0.05), Grid("u8", 2**-8)
    x, y = (f"tensor<?x?x{grid.element}>" for grid in (source, target))
    program = quantdialect.Program(
        quantdialect.parse(f"""func.func @main(%x: {x}) -> {y} {{
          %y = qnn.softmax %x {{axis = 1}} : ({x}) -> {y}
          return %y : {y}
        }}""")
    )
    *_, reals = softmax(codes := source.random([7, 9]), source, target, 1)
    assert np.abs(program(codes) - target.unrounded(reals)).max() < 1


def test_prelu_on_every_pair(engine):
    x, alpha = Grid("i8", 0.05, 10), Grid("u8", 0.01, 100)
    codes, slopes = x.every_code()[:, None], alpha.every_code()
    reals = np.maximum(x.real(codes), 0) + np.minimum(x.real(codes), 0) * alpha.real(slopes)
    check([("prelu", "", [(codes, x), (slopes, alpha)], Grid("i16", 3e-4, 5), reals)], engine)


PLACES = {
    "asymmetric": lambda old, new: np.arange(new) * old / new,
    "half_pixel": lambda old, new: (np.arange(new) + 0.5) * old / new - 0.5,
    "align_corners": lambda old, new: np.linspace(0, old - 1, new),
}


@pytest.mark.parametrize("coordinates", PLACES)
def test_resize(coordinates):
    cases = []
    for source, target, sizes in [
        (Grid("i16", 1e-3, -5), Grid("i16", 1e-3, -5), {0: 11, 1: 2, 2: 9}),
        (Grid("u8", 0.1, 3), Grid("i16", 1e-3), {1: 13}),
        (Grid("i8", 0.1), Grid("u8", 0.2, 128), {0: 1, 2: 20}),
    ]:
        reals = source.real(codes := source.random([4, 5, 6]))
        for axis, size in sizes.items():
            old = reals.shape[axis]
            places = PLACES[coordinates](old, size)
            rows = np.stack([np.interp(places, range(old), unit) for unit in np.eye(old)])
            reals = np.moveaxis(np.tensordot(reals, rows, (axis, 0)), -1, axis)
        axes = ", ".join(map(str, sizes))
        attributes = f'axes = array<i64: {axes}>, coordinates = "{coordinates}"'
        cases.append(("resize", attributes, [(codes, source)], target, reals))
    check(cases, "numpy")
