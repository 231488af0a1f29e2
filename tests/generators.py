"""Seeded text for the differential and fuzz tests: mostly valid, with every kind of mistake."""

import re
import struct


def _rarely(random, usual, *mistakes, odds=0.04):
    return random.choice(mistakes) if random.random() < odds else usual


def _entry(random, low, high):
    scale = random.choice(
        [random.uniform(0, 2), 10 ** random.uniform(-9, 6), random.randint(1, 99)]
    )
    spelled = random.choice([f"{scale:.17e}", f"{scale:.3e}", f"{scale:.9f}", f"{scale:.1f}"])
    in_hex = f"0x{struct.pack('>d', scale).hex()}"
    odd = in_hex, "2", "-1.0", "0.0", "1.0e400", "1e-3", "1.", ".5", "1.0e-60", "7.0e4", ""
    spelled = _rarely(random, spelled, *odd, odds=0.02)
    zero_point = _rarely(random, random.randint(low, high), "1.5", "0x10", 2**63, "", odds=0.01)
    return random.choice([spelled, f"{spelled}:{zero_point}", f"{spelled} : {zero_point}"])


def _table(random, shape, low, high):
    if not shape:
        return _entry(random, low, high)
    count = _rarely(random, shape[0], shape[0] + 1, 0, odds=0.02)
    return "{" + ", ".join(_table(random, shape[1:], low, high) for _ in range(count)) + "}"


def quantized_type(random, shape):
    """A type for a tensor of that shape, its storage type, and its expressed type."""
    bits = _rarely(random, random.choice([8, 8, 16, 4, 32, random.randint(1, 32)]), 0, 33, 64)
    sign = random.choice("iu")
    low = -(2**bits // 2) if sign == "i" else 0
    high = low + 2**bits - 1
    storage = _rarely(random, f"{sign}{bits}", "f32", "index", "x8", "i", "u")
    if random.random() < 0.3:
        bounds = sorted(random.randint(low, high) for _ in range(2))
        odd = bounds[::-1], (low - 1, high), (low, high + 1), (low, high)
        storage += "<{}:{}>".format(*_rarely(random, bounds, *odd, odds=0.3))
    expressed = _rarely(random, random.choice(["f32", "f32", "f16", "bf16", "f64"]), "i32", "")
    kind = random.choice(["tensor", "axis", "axis", "blocks", "blocks", "any", "calibrated"])
    if kind == "any":
        body = random.choice([f"any<{storage}:{expressed}>"] * 3 + [f"any<{storage}>"])
    elif kind == "calibrated":
        body = f"calibrated<{expressed}<{random.uniform(-3, 1):.4f}:{random.uniform(0, 3):.9e}>>"
    elif kind == "tensor":
        body = f"uniform<{storage}:{expressed}, {_table(random, [], low - 300, high + 300)}>"
    elif kind == "axis":
        axis = _rarely(random, random.randrange(len(shape) or 1), -1, len(shape), 2**31)
        counts = shape[axis:][:1] if axis >= 0 else []
        body = f"uniform<{storage}:{expressed}:{axis}, {_table(random, counts or [2], low, high)}>"
    else:
        axes = random.sample(range(len(shape)), random.randint(0, len(shape)))
        blocks = {axis: random.choice([1, 2, shape[axis]]) for axis in axes}
        counts = [max(size // blocks.get(axis, size), 1) for axis, size in enumerate(shape)]
        pairs = [
            _rarely(random, f"{a}:{n}", f"{a}:0", f"-1:{n}", f"5:{n}") for a, n in blocks.items()
        ]
        table = _table(random, counts or [1], low, high)
        body = f"uniform<{storage}:{expressed}:{{{', '.join(pairs)}}}, {table}>"
    return f"!quant.{body}", f"i{bits}", expressed or "f32"


def cast_function(random):
    shape = [random.choice([1, 2, 3, 4]) for _ in range(random.randint(0, 3))]
    quantized, storage, expressed = quantized_type(random, shape)
    sizes = "".join(f"{_rarely(random, size, '?', odds=0.15)}x" for size in shape)
    container = _rarely(random, f"tensor<{sizes}{{}}>", "{}", "tensor<*x{}>", odds=0.2)
    other = _rarely(random, container, "{}", "tensor<*x{}>", "tensor<5x{}>", "vector<2x{}>")
    op = random.choice(["qcast", "dcast", "scast", "scast", None])
    if op is None:
        return f"func.func private @f({container.format(quantized)})"
    bare = _rarely(random, storage if op == "scast" else expressed, "f64", "i9", quantized)
    types = [other.format(bare), container.format(quantized)]
    if op == "dcast" or (op == "scast" and random.random() < 0.5):
        types.reverse()
    return "func.func @f(%x: {0}) {{\n%y = quant.{2} %x : {0} to {1}\nreturn\n}}".format(*types, op)


_PIECES = [
    *'<>[]{}():,-."\\#!%@^?*x=\n\t \x00\u00e9\udcff',
    *("0x", "1e999", "9" * 30, "9" * 5000, "true", "dense<", "loc(", "//", "i0", "f16", "1.0", "0"),
]


def mutated(random, text):
    """`text` with a few of its tokens dropped, doubled, swapped or replaced, or cut short."""
    tokens = re.findall(r"\w+|\W", text)
    for _ in range(random.choice([1, 1, 2, 5])):
        here = random.randrange(len(tokens))
        other = random.choice(tokens)
        replacement = ["", tokens[here] * 2, other, random.choice(_PIECES), random.choice(_PIECES)]
        tokens[here] = random.choice(replacement)
    return "".join(tokens[: random.randrange(len(tokens))] if random.random() < 0.05 else tokens)
