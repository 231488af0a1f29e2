"""A model's inputs and results keep their signedness in saved integer IR."""

import numpy as np
import pytest
from tflite_cases import Cases

from quantdialect import Program, QuantError

from support import opt_command


@pytest.mark.parametrize(("dtype", "other"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_lowered_ir_takes_and_gives_the_files_types(dtype, other, tmp_path):
    m = Cases(0, dtype)
    x = m.input(m.every_code(), 0.5, 3)
    m.op("RELU", [x], m.moved(x.shape, x))
    model, lowered = m.save(tmp_path / "m.tflite"), tmp_path / "m.mlir"
    assert opt_command(model, "--runtime", "litert", "--quant-to-arith", "-o", lowered)[0] == 0
    program, (codes,) = Program(lowered), m.arguments
    np.testing.assert_array_equal(program(codes), m.run_on("litert")[0], strict=True)
    with pytest.raises(QuantError, match=f"has dtype {other.__name__}"):
        program(codes.view(other))
