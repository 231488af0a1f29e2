"""Nudging, against MLIR 15 and against TensorFlow's recorded kernels."""

import re

import numpy as np
import pytest

import quantdialect
from quantdialect import QuantWarning, Storage, nudge, nudge_tensorflow

from support import DATA, ROOT, Function, opt, outside, run_command

pytestmark = pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
TYPE = re.compile(r"!quant\.uniform<[iu]\d+(?:<[-\d:]+>)?:[^>]*>")


def random_ranges(random, count):
    spread = 10 ** random.uniform(-6, 6, (count, 1))
    ranges = np.sort(random.normal(0, 1, (count, 2)) * spread)
    ranges[::5, 0] = -np.abs(ranges[::5, 1])
    ranges[::5, 1] *= np.sign(ranges[::5, 1])
    ranges[1::25] = [0, 0]
    ranges[2::25] = ranges[2::25, :1]
    return [[f"{bound:.9e} : f32" for bound in np.float32(bounds)] for bounds in ranges]


@pytest.mark.parametrize(
    ("widths", "flag"),
    [
        ((8, 16, 32), "--convert-fake-quant"),
        (range(2, 33), "--quant-convert-simulated-quantization"),
    ],
)
def test_types_equal_those_of_mlir_15(widths, flag):
    random, f = np.random.default_rng(0), Function()
    x = f.argument(np.zeros((2, 3), np.float32))
    for number in range(500):
        lows, highs = zip(*(ranges := random_ranges(random, 30))[number % 28 :][:3], strict=True)
        narrow, signed = random.choice(["true", "false"], 2)
        grid = f"num_bits = {random.choice(widths)}, narrow_range = {narrow}, is_signed = {signed}"
        if number % 5:
            name, bounds = "const_fake_quant", "min = {}, max = {}".format(*ranges[number % 30])
        else:
            name = "const_fake_quant_per_axis"
            bounds = f"min = [{', '.join(lows)}], max = [{', '.join(highs)}], axis = 1"
        op = f'"quant.{name}"({x.name}) {{{bounds}, {grid}}} : ({x.type}) -> {x.type}'
        f.expect(f.op(op, x.type))
    theirs = outside("mlir-opt-15", "--quant-convert-simulated-quantization", stdin=str(f)).out
    ours, expected = (TYPE.findall(text)[:1000] for text in (opt(str(f), flag), theirs))
    assert len(expected) == 1000
    assert ours == expected


def test_known_grids():
    assert (nudge(-1, 1).zero_point, nudge(-1, 1, is_signed=True).zero_point) == (128, -1)
    assert nudge_tensorflow(-1, 1).zero_point == 127
    assert nudge_tensorflow(-0.5, 2.5, 4).zero_point == 3
    assert nudge(0, 15, 4) == quantdialect.Nudged(Storage.unsigned(8).narrowed(0, 15), 1.0, 0)
    assert (nudge(1, 2).min, nudge(1, 2).max) == (0, 1)
    assert (nudge(-2, -1).min, nudge(-2, -1).max) == (-1, 0)
    assert nudge(3, 3, narrow_range=True) == quantdialect.Nudged(Storage(8, False, 1, 255), 1.0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 1), "min 2 must not be above max 1"),
        ((np.nan, 1), "must be finite"),
        ((0, 1e39), "must be finite"),
        ((0, 1, 0), "num_bits must be"),
        ((0, 1, 33), "num_bits must be"),
    ],
)
@pytest.mark.parametrize("rule", [nudge, nudge_tensorflow])
def test_bad_ranges(rule, arguments, message):
    with pytest.raises(ValueError, match=message):
        rule(*arguments)


def test_a_slid_range_warns_and_clips(engine):
    f = Function()
    x = f.argument(np.float32([-1, 3.4, 14, 20]))
    op = f"quant.const_fake_quant {x.name} {{min = 5.0 : f32, max = 20.0 : f32, num_bits = 4}}"
    f.expect(f.op(f"{op} : {x.type}", x.type), [0, 3, 14, 15])
    with pytest.warns(QuantWarning, match=r"<string>:2:7: .*\[5, 20\].* slid to \[0, 15\]"):
        f.check(engine)


@pytest.mark.parametrize(
    "path",
    [
        ROOT / "examples/tf_fq_perchannel",
        *(
            DATA / f"tensorflow/tf_fq_{n}"
            for n in ("args", "args_nostraddle_4bit", "vars", "qdqv2")
        ),
    ],
    ids=lambda path: path.name,
)
def test_files_give_the_outputs_of_tensorflow(path, engine):
    assert "quant." not in opt(path.with_suffix(".mlir").read_text(), "--quant-to-arith")
    data = f"{path}.npz"
    outcome = run_command(f"{path}.mlir", "--input", data, "--expect", data, "--engine", engine)
    assert (outcome.code, outcome.out) == (0, "result 0: 0 of 4096 values differ\n")
