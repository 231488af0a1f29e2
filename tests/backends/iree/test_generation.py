"""A tiny GPT-2 with 4-bit weights and a KV cache, made by `examples/generation.py`."""

import runpy
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from quantdialect import Program, QuantError
from quantdialect.execution import dry_run, specializations

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

example = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[3] / "examples/generation.py"))
)

WORDS, POSITIONS, WIDTH, HEADS = 600, 80, 64, 2


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    random = np.random.default_rng(0)
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        shapes |= {f"{norm}.weight": (WIDTH,), f"{norm}.bias": (WIDTH,)}
    layers = {
        "attn.c_attn": 3 * WIDTH,
        "attn.c_proj": WIDTH,
        "mlp.c_fc": WIDTH,
        "mlp.c_proj": WIDTH,
    }
    for name, columns in layers.items():
        shapes |= {f"h.0.{name}.weight": (WIDTH, columns), f"h.0.{name}.bias": (columns,)}
    weights = {name: np.float32(random.normal(0, 0.4, shape)) for name, shape in shapes.items()}
    path = tmp_path_factory.mktemp("generation") / "model.onnx"
    onnx.save(example.in_four_bits(example.float_model(weights, HEADS)), path)
    return path


@pytest.mark.slow
def test_one_import_writes_the_tokens_of_onnx_runtime(path, engine):
    session = example.session_for(path)

    def step(inputs):
        results = program.run(inputs)
        for result, expected in zip(results, session.run(None, inputs), strict=True):
            np.testing.assert_allclose(result, expected, atol=5e-5, strict=True)
        return results

    with mock.patch.object(specializations, "lowered", wraps=specializations.lowered) as lowered:
        program = Program(path, engine=engine, cache=False)
        # On IREE a dry run would take longer than the step.
        slow = mock.Mock(wraps=dry_run.shape_check)
        with mock.patch.object(dry_run, "shape_check", slow):
            for batch, length, count in ((1, 5, 64), (1, 1, 3), (3, 2, 3), (2, 35, 2), (5, 1, 2)):
                prompt = np.random.default_rng(length).integers(0, WORDS, (batch, length))
                cache = example.empty_cache(session, batch)
                expected = example.generate(partial(session.run, None), prompt, cache, count)
                np.testing.assert_array_equal(
                    example.generate(step, prompt, cache, count), expected
                )
    assert (lowered.call_count, slow.call_count) == (1, 0)

    ids, cache = np.zeros((1, POSITIONS + 1), np.int64), example.empty_cache(session)
    with pytest.raises(QuantError, match=f"outside an axis of size {POSITIONS}"):
        program.run({"ids": ids, "mask": ids, **cache})
    with pytest.raises(QuantError):
        program.run({"ids": ids[:, :4], "mask": ids[:, :3], **cache})
