"""`quant.quantize_and_dequantize`."""

import numpy as np
import pytest

from quantdialect import QuantWarning

import oracle
from support import FLOATS, Function, opt

pytestmark = pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")


def kernel(f, x, low, high, scale, precision=None):
    numbers = {"min": low, "max": high, "scale": scale}
    attributes = [f"{name} = {np.float32(number):.9e} : f32" for name, number in numbers.items()]
    attributes += [f"precision = {precision}"] * bool(precision)
    return f.op(
        f"quant.quantize_and_dequantize {x.name} {{{', '.join(attributes)}}} : {x.type}", x.type
    )


def test_the_values_that_tflite_publishes(engine):
    f = Function()
    x = f.argument(np.float32([0, 1, 0.25, 0.5, 0.4444444, 0.00001]))
    for levels in (255, 65535):
        f.expect(kernel(f, x, 0, 1, 1 / levels, "f32"))
    eight, sixteen = (" ".join(f"{v:.6g}" for v in result) for result in f.run(engine))
    assert eight == "0 1 0.25098 0.498039 0.443137 0"
    assert sixteen == "0 1 0.250004 0.500008 0.44445 1.5259e-05"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["argument", "constant"])
def test_every_step_is_rounded(engine, source):
    random, f = np.random.default_rng(0), Function()
    for expressed, precision, steps, format in [
        ("f32", "f32", 255, "f32"),
        ("f32", "f16", 255, "f16"),
        ("f32", None, 65535, "f32"),
        ("f16", "f16", 255, "f16"),
        ("f16", "f32", 255, "f32"),
        ("f16", None, 255, "f16"),
        ("f16", None, 65535, "f32"),
        ("bf16", None, 15, "bf16"),
        ("bf16", None, 1023, "f32"),
    ]:
        low, high = np.float32([-1.3, 2.9]).tolist()
        scale = float(np.float32((high - low) / steps))
        x = np.append(random.normal(0, 2, 1000), [np.inf, -np.inf, np.nan]).astype(
            FLOATS[expressed]
        )
        expected = [
            oracle.quantize_and_dequantize(value, low, high, scale, format, expressed)
            for value in x.astype(float).tolist()
        ]
        f.expect(kernel(f, getattr(f, source)(x), low, high, scale, precision), expected)
    assert ("quant" in opt(str(f), "--fold-quant-constants")) == (source == "argument")
    f.check(engine)


def test_f16_keeps_the_faults_of_the_device_and_promotion_does_not(engine):
    f = Function()
    six, ramp = (
        f.argument(np.float16([6])),
        f.argument(np.linspace(0, 0.001, 999, dtype=np.float16)),
    )
    for precision in ("f16", None):
        f.expect(kernel(f, six, 0, 6, 6 / 65535, precision))
        f.expect(kernel(f, ramp, 0, 0.001, 0.001 / 255, precision))
    with pytest.warns(QuantWarning) as caught:
        device_six, device_ramp, promoted_six, promoted_ramp = f.run(engine)
    assert (device_six, len(set(device_ramp))) == (np.inf, 17)
    assert (promoted_six, len(set(promoted_ramp))) == (6, 256)
    too_many, raised = (str(warning.message) for warning in caught)
    assert "65536 levels, which do not fit f16" in too_many
    assert "raised to 6.2e-05" in raised


def test_convert_fake_quant_can_produce_it_nudged():
    f = Function()
    x = f.argument(np.float32([-9, -0.4, 0, 3.6, 20]))
    op = f"quant.const_fake_quant {x.name} {{min = -2.25 : f32, max = 12.75 : f32, num_bits = 4}}"
    f.expect(f.op(f"{op} : {x.type}", x.type), [-2, 0, 0, 4, 13])
    assert "qcast" not in opt(str(f), "--convert-fake-quant=float_only")
    x = f.argument(np.zeros(1, FLOATS["bf16"]))
    op = f"quant.const_fake_quant {x.name} {{min = -1.3 : f32, max = 2.9 : f32, num_bits = 8}}"
    f.expect(f.op(f"{op} : {x.type}", x.type))
    grid, (near_zero,) = f.run("numpy", "--convert-fake-quant=float_only")
    assert grid.tolist() == f.expected[0]
    # One rounding of the minimum in f32.
    assert abs(near_zero) <= 2**-23
