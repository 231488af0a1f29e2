"""Our own division, squared difference, sums, norms and rarer functions, against real numbers."""

import math

import numpy as np
import pytest

import quantdialect

from effort import ROUNDS


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def l2_normalize(x):
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-300)


def function(name, meaning):
    return f'activation %a {{function = "{name}"}}', meaning, 8


# The op, its meaning, and how wide a range its result needs.
OPS = {
    "div": ("div %a, %b", lambda a, b: np.nan_to_num(a / b), 16),
    "squared_difference": ("squared_difference %a, %b", lambda a, b: (a - b) ** 2, 64),
    "sum": ("sum %a {axes = array<i64: 1>}", lambda x: x.sum(1), 128),
    "log_softmax": ("log_softmax %a {axis = 1}", log_softmax, 32),
    "l2_normalize": ("l2_normalize %a {axis = 1}", l2_normalize, 2),
    "abs": function("abs", np.abs),
    "elu": function("elu", lambda x: np.maximum(x, np.exp(np.minimum(x, 0)) - 1)),
    "exp": function("exp", np.exp),
    "gelu": function("gelu", np.vectorize(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2)),
    "gelu_tanh": function(
        "gelu_tanh", lambda x: x / (1 + np.exp(-1.5957691 * x - 0.0713548 * x**3))
    ),
    "log": function("log", lambda x: np.log(np.maximum(x, 0))),
    "rsqrt": function("rsqrt", lambda x: np.where(x > 0, x, 0) ** -0.5),
    "sqrt": function("sqrt", lambda x: np.maximum(x, 0) ** 0.5),
}


def random_tensor(rng, dtype, width):
    """A type, its scale and zero point, and codes of which some are at or near that."""
    limits = np.iinfo(dtype)
    scale = float(np.float32(width * 2 ** rng.uniform(-2, 2) / 2**limits.bits))
    zero_point = int(rng.integers(limits.min, limits.max))
    codes = rng.integers(limits.min, limits.max, (40, 30), endpoint=True)
    codes[:10] = np.clip(zero_point + rng.integers(-3, 4, (10, 30)), limits.min, limits.max)
    codes[0] = zero_point
    type = f"!quant.uniform<{np.dtype(dtype).kind}{limits.bits}:f32, {scale:.17e}:{zero_point}>"
    return type, scale, zero_point, codes.astype(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("name", OPS)
def test_within_one_code(name, dtype):
    op, meaning, width = OPS[name]
    for seed in range(ROUNDS):
        rng = np.random.default_rng([seed, len(op), np.dtype(dtype).num])
        inputs = [random_tensor(rng, dtype, 8) for _ in range(op.count("%"))]
        type, scale, zero_point, _ = random_tensor(rng, dtype, width)
        with np.errstate(all="ignore"):
            steps = meaning(*((np.float64(codes) - z) * s for _, s, z, codes in inputs)) / scale
        expected = np.clip(steps + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
        types = [f"tensor<40x30x{input[0]}>" for input in inputs]
        result = f"tensor<{'x'.join(map(str, steps.shape))}x{type}>"
        arguments = ", ".join(f"%{n}: {t}" for n, t in zip("ab", types, strict=False))
        module = quantdialect.parse(f"""func.func @main({arguments}) -> {result} {{
          %y = qnn.{op} : ({", ".join(types)}) -> {result}
          return %y : {result}
        }}""")
        got = quantdialect.Program(module)(*(input[3] for input in inputs))
        assert np.abs(got - expected).max() < 1
