"""Comparing runtimes, and reporting costs, on layers that keep variable tensors."""

import numpy as np
import pytest
from tflite_recurrent_cases import Recurrent

import quantdialect


@pytest.mark.parametrize(("steps", "cells"), [(1, "/cell"), (4, " #2")])
def test_the_runtimes_part_inside_an_lstm(tmp_path, steps, cells):
    model = Recurrent(0, np.int8)
    model.lstm(steps=steps, batch=2, cells=20, gain=4)
    calls = model.calls(5)
    ours, theirs = (np.array(model.stream_on(name, calls)) for name in ("tflite-micro", "litert"))
    *layers, result = quantdialect.compare_runtimes(
        model.save(tmp_path / "m.tflite"), calls, "litert"
    )
    assert [layer.differing > 0 for layer in layers if layer.name.endswith(cells)] == [True]
    assert any(layer.parts_here for layer in layers)
    assert result.differing == (ours != theirs).sum() > 0
    assert result.largest == np.abs(ours.astype(int) - theirs).max()


def test_every_quantizer_of_an_lstm_has_an_output_snr(tmp_path):
    model = Recurrent(0, np.int8)
    model.lstm(steps=2, batch=1, cells=8, gain=1)
    worst, *others = quantdialect.report(model.save(tmp_path / "m.tflite"), model.calls(2))
    assert None not in [row.output_snr_db for row in (worst, *others)]
    # Its only step of 8 bits costs most.
    assert worst.type.startswith("!quant.uniform<i8")
