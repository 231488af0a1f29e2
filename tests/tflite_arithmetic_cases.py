"""Seeded random functions, divisions, reductions, logic and casts, in each type that they take."""

import numpy as np
from tflite_cases import Cases
from tflite_models import Tensor, constant

INDEX_TYPES = {np.int32: 2, np.int64: 4}


class Numbers(Cases):
    """Operators of several types. `size` bounds the elements of those that try every code."""

    def __init__(self, seed, size=2**16):
        super().__init__(seed, np.float32)
        self.size, self.has_scales = size, False

    def use(self, type):
        """Takes a dtype's name, after `plain_` for narrow integers that have no scale."""
        self.dtype = np.dtype(type.removeprefix("plain_")).type
        self.is_real, self.has_scales = type == "float32", type in ("int8", "uint8", "int16")

    def values(self, shape, dtype=None):
        if np.dtype(dtype := dtype or self.dtype).kind in "iu":
            return super().values(shape, dtype)
        reals = self.rng.normal(size=shape)
        return np.asarray(reals > 0 if dtype == np.bool_ else reals * 3, dtype)

    def grid(self, width=None, dtype=None):
        return super().grid(width, dtype) if self.has_scales else (None, 0)

    def many(self):
        """Every code, or as many as there is room for."""
        if np.dtype(self.dtype).kind not in "iu" or self.dtype in (np.int32, np.int64):
            return self.values(min(self.size, 500))
        return self.rng.permutation(self.every_code())[: self.size]

    def pairs(self):
        """Operands that broadcast: a column and a row, which for 8 bits meet in every pair."""
        side = max(round(self.size**0.5), 2)
        column, row = (self.many()[:side] for _ in range(2))
        return column[:, None], row


def function(m, kind):
    (scale, zero_point), x = m.grid(), m.many()
    if kind in ("SQRT", "RSQRT") or (kind == "LOG" and m.is_real):
        # The kernels stop below zero.
        x = np.abs(x) if m.is_real else np.maximum(x, zero_point)
    options = {"approximate": m.pick(False, True)} if kind == "GELU" else {}
    m.op(kind, [m.input(x, scale, zero_point)], m.result(x.shape), **options)


def binary(m, kind):
    (a, b), first, second = m.pairs(), m.grid(), m.grid()
    if kind != "SQUARED_DIFFERENCE":
        # LiteRT stops at the code 0, whatever the zero point is.
        b = b[(b != 0) & (b != second[1])]
    if m.dtype == np.int32:
        a, b = a >> 17, b >> m.pick(17, 27) | 1
    options = m.fused() if kind == "DIV" else {}
    inputs = [m.input(a, *first), m.input(b, *second)]
    m.op(kind, inputs, m.result([len(a), len(b)], *m.grid(32)), **options)


def comparison(m, kind):
    (a, b), grid = m.pairs(), m.grid()
    b[::2] = a[: len(b) : 2, 0]
    inputs = [m.input(a, *grid), m.input(b, *m.pick(grid, m.grid()))]
    m.op(kind, inputs, Tensor([len(a), len(b)], np.bool_))


def row(m, kind):
    shape, lowest = [m.size // 256 + 1, m.pick(1, 2, 7, 40, 300)], -128 * (m.dtype == np.int8)
    grid = (1 / 16, lowest + 255) if kind == "LOG_SOFTMAX" else (1 / 128, lowest + 128)
    x = m.random(shape, *m.grid(m.pick(1, 8, 40)))
    if m.has_scales:
        # Rows of small steps, and of none.
        steps = (m.feeds[x][::2] >> m.pick(4, 6)) * (np.arange(0, shape[0], 2) > 0)[:, None]
        m.feeds[x][::2] = np.clip(steps + x.zero_point, lowest, lowest + 255)
    m.op(kind, [x], m.result(shape, *(grid if m.has_scales else (None, 0))))


def reduction(m, kind):
    shape, keeps = m.sizes(m.pick(1, 2, 3, 4), 1, 7), m.pick(False, True)
    axes = m.rng.integers(-len(shape), len(shape), m.pick(1, 2, 3))
    x, kept = m.random(shape), np.zeros(shape).sum(tuple({*axes % len(shape)}), keepdims=keeps)
    result = m.result(kept.shape, *m.grid(64)) if kind == "SUM" else m.moved(kept.shape, x)
    m.op(kind, [x, constant(axes)], result, keepDims=keeps)


def place(m, kind):
    shape = m.sizes(m.pick(2, 3, 4), 1, 9)
    axis, x = m.rng.integers(-len(shape), len(shape)), m.random(shape)
    # Few distinct values make ties.
    m.feeds[x] = m.rng.choice(m.values(5), shape)
    index = np.int64 if m.dtype == np.int32 else np.int32
    result = Tensor(np.delete(shape, axis).tolist(), index)
    m.op(kind, [x, constant([axis], index)], result, outputType=INDEX_TYPES[index])


def select(m, kind):
    shape = m.sizes(3, 2, 4)
    if kind == "SELECT":
        shapes = m.pick(shape, shape[:1], []), shape, shape
    else:
        shapes = m.pick(shape, [shape[0], 1, 1], shape[2:]), shape, m.pick(shape[1:], [])
    condition = m.input(m.values(shapes[0], np.bool_))
    m.op(kind, [condition, *map(m.random, shapes[1:])], m.result(shape))


def cast(m, kind):
    x = m.many()[:256]
    x = m.input(x * m.dtype(50) if m.is_real else x, *m.grid())
    is_rare = m.dtype in (np.uint8, np.int64, np.float16)
    targets = [np.float32, np.int8, np.int16, np.int32, np.bool_]
    for dtype in [np.uint8, np.int64, np.float16] * is_rare + targets:
        if dtype != m.dtype:
            m.op(kind, [x], Tensor(x.shape, dtype))


FLOAT, SIGNED, CODES = ["float32"], ["int8", "int16"], ["int8", "uint8", "int16"]
WIDE = ["int32", "int64"]
ALL = [*FLOAT, *CODES, *WIDE, "bool"]
COMPARED = [*FLOAT, "int8", *WIDE]
_TABLE = [
    ("GELU", function, [], FLOAT + CODES),
    ("ELU", function, [*FLOAT, "int8"], [*FLOAT, "int8"]),
    ("EXP LOG SQRT", function, FLOAT, FLOAT + SIGNED),
    ("RSQRT", function, FLOAT + SIGNED, FLOAT + SIGNED),
    ("ABS", function, [*FLOAT, *SIGNED, "plain_int16"], [*FLOAT, *SIGNED, "plain_int16", "int32"]),
    ("NEG", function, FLOAT, FLOAT + SIGNED + WIDE),
    ("SQUARE", function, FLOAT, FLOAT),
    ("LOGICAL_NOT", function, ["bool"], ["bool"]),
    ("SQUARED_DIFFERENCE", binary, [*FLOAT, *SIGNED, "int32"], [*FLOAT, "int8", "int32"]),
    ("DIV", binary, [*FLOAT, "int8", "int32"], [*FLOAT, *CODES, "int32"]),
    ("FLOOR_DIV", binary, FLOAT, [*FLOAT, *SIGNED, "int32"]),
    ("LOG_SOFTMAX L2_NORMALIZATION", row, [*FLOAT, "int8"], [*FLOAT, "int8", "uint8"]),
    ("CAST", cast, [*FLOAT, *SIGNED, "int32", "bool"], ALL),
    ("SUM", reduction, FLOAT + SIGNED, ALL),
    ("REDUCE_MAX REDUCE_MIN", reduction, [*FLOAT, "int8"], [*ALL, "plain_uint8"]),
    ("REDUCE_ALL", reduction, ["bool"], ["bool"]),
    ("REDUCE_ANY", reduction, [], ["bool"]),
    ("ARG_MAX ARG_MIN", place, [*FLOAT, "int8"], [*FLOAT, "int8", "uint8", "int32", "bool"]),
    ("EQUAL NOT_EQUAL", comparison, [*COMPARED, "bool"], ALL),
    ("LESS LESS_EQUAL GREATER GREATER_EQUAL", comparison, COMPARED, FLOAT + CODES + WIDE),
    ("LOGICAL_AND LOGICAL_OR", comparison, ["bool"], ["bool"]),
    ("SELECT", select, [], ALL),
    ("SELECT_V2", select, FLOAT + SIGNED, ALL),
]
FAMILIES = {kind: add for kinds, add, _, _ in _TABLE for kind in kinds.split()}
KERNELS = {kind: types for kinds, _, *types in _TABLE for kind in kinds.split()}
"""The types that TFLite Micro takes, and those that LiteRT takes."""
