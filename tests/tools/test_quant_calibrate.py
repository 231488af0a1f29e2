"""The `quant-calibrate` command, and its steps as passes."""

import json
import os
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import quantdialect
from quantdialect.support.array_files import StoredSamples, open_arrays
from quantdialect.tools import arrays, progress, quant_calibrate

from float_models import cast_types, decibels, mlp, mlp_in_numpy, mlp_inputs, outputs
from support import calibrate_command, opt_command, outside, run_command

X = mlp_inputs(6)
SAMPLES = "--samples", "--input", "data.npz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mlp.mlir").write_text(mlp())
    np.savez_compressed("data.npz", inputs=X)


def test_the_file_its_ratio_and_its_report():
    outcome = calibrate_command("mlp.mlir", *SAMPLES, "-o", "q.mlir", "--min-snr", "38")
    ratio = decibels(mlp_in_numpy(X), outputs("q.mlir", X))
    assert (outcome.code, outcome.err) == (0, "")
    *widened, activations, weights, last = outcome.out.splitlines()
    assert (weights, last) == ("weights: 2 of 8 bits", f"output SNR: {ratio:.1f} dB")
    assert activations.endswith(f"{len(widened)} of 16 bits")
    assert ratio >= 38

    arguments = "q.mlir", *SAMPLES, "--reference", "mlp.mlir"
    rows = json.loads(run_command(*arguments, "--json").out)
    wide = {f"widened to 16 bits: {row['layer']}" for row in rows if "<i16" in row["type"]}
    assert wide == set(widened)
    table = run_command(*arguments, "--report")
    assert table.err == ""
    assert table.out.splitlines()[-1].split()[:3] == [
        f"{rows[0]['total_snr_db']:.1f}",
        "in",
        "total,",
    ]
    assert "add --report" in run_command(*arguments).err
    assert "quant-calibrate" in run_command("mlp.mlir", *SAMPLES, "--report").err
    outside("mlir-opt-22", "q.mlir")


def test_the_passes_give_what_the_command_gives():
    assert calibrate_command("mlp.mlir", *SAMPLES, "-o", "q.mlir", "--runtime", "litert").code == 0
    recorded = opt_command("mlp.mlir", '--record-quant-stats=inputs="data.npz"').out
    assert recorded.count("quant.stats") == 5
    assert np.allclose(outputs(quantdialect.parse(recorded), X), mlp_in_numpy(X), atol=1e-4)
    converted = opt_command("--convert-quant-stats=runtime=litert", stdin=recorded).out
    assert (outputs(quantdialect.parse(converted), X) == outputs("q.mlir", X)).all()

    # Ranges that are already recorded need no samples.
    assert calibrate_command("-", "-o", "again.mlir", stdin=recorded).code == 0
    assert (outputs("again.mlir", X) == outputs("q.mlir", X)).all()

    np.save("short.npy", X[:, :3])
    for options, message in (("", "one array for each"), ('=inputs="short.npy"', "shape [3, 64]")):
        assert message in opt_command("mlp.mlir", f"--record-quant-stats{options}").err


def test_ranges_become_types_by_the_nudging_rule():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %a = quant.stats %x {layerStats = dense<[-1.0, 1.0]> : tensor<2xf32>} : tensor<2xf32>
      %b = quant.stats %a {layerStats = dense<[1.0, 2.0]> : tensor<2xf32>, bits = 16}
        : tensor<2xf32>
      return %b : tensor<2xf32>
    }"""
    module = quantdialect.parse(opt_command("--convert-quant-stats", stdin=text).out)
    assert [(t.scale, t.zero_point) for t in cast_types(module, "quant.qcast")] == [
        (np.float32(2 / 255), -1),
        (np.float32(2 / 65535), -32768),
    ]
    backwards = opt_command("--convert-quant-stats", stdin=text.replace("[1.0, 2.0]", "[3.0, 2.0]"))
    assert "[3.0, 2.0] is not a minimum and a maximum" in backwards.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--samples", "--input", "nan.npy"], "sample 4: input 0 has NaN at [0, 0]"),
        (["--input", "data.npz"], "add --samples"),
        (["--samples", "--input", "short.npy"], "cannot read 'short.npy': it ends before"),
        (["--samples"], "--samples needs --input"),
        ([], "needs samples"),
        ([*SAMPLES, "--runtime", "onnxruntime", "--min-snr", "90"], "90 dB cannot be reached"),
        ([*SAMPLES, "-o", "mlp.mlir"], "the model is also named as an output"),
        ([*SAMPLES, "-o", "q.onnx"], "the name promises"),
    ],
)
def test_a_mistake_gives_one_line_and_loses_nothing(arguments, message):
    np.save("nan.npy", np.where(np.arange(6)[:, None, None] == 4, np.nan, X))
    Path("short.npy").write_bytes(Path("nan.npy").read_bytes()[:3000])
    Path("q.mlir").write_text("earlier")
    before = sorted(os.listdir())
    outcome = calibrate_command("mlp.mlir", "-o", "q.mlir", *arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert message in outcome.err
    assert (sorted(os.listdir()), Path("q.mlir").read_text()) == (before, "earlier")


def test_progress_names_the_sample(monkeypatch, capsys):
    class SlowSamples(StoredSamples):
        def __iter__(self):
            for sample in super().__iter__():
                yield sample
                deadline = time.monotonic() + 20
                while "sample 1" not in "".join(shown) and time.monotonic() < deadline:
                    time.sleep(0.02)
                    shown.append(capsys.readouterr().err)

    shown = []
    monkeypatch.setattr(arrays, "StoredSamples", SlowSamples)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert quant_calibrate.main(["mlp.mlir", *SAMPLES, "-o", "q.mlir"]) == 0
    assert "recording ranges, sample 1..." in "".join(shown)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_files_are_read_one_sample_at_a_time(save):
    save("big.npz", inputs=np.arange(200, dtype=np.float32)[:, None].repeat(10_000, 1))
    tracemalloc.start()
    sums = [x.sum() for (x,) in StoredSamples(open_arrays("big.npz", "inputs"))]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sums == list(range(0, 2_000_000, 10_000))
    assert peak < 1_000_000
