"""The FileCheck examples of forming, run: each is within a code of the floats that it replaces."""

import numpy as np
import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

import quantdialect
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of

from support import ROOT

TOPICS = ["elementwise", "functions", "moves", "products", "reductions", "stablehlo"]
DYNAMIC_SIZE = 3


def codes_for(type, random):
    shape = [DYNAMIC_SIZE if size == DYNAMIC else size for size in shape_of(type)]
    quantized = element_of(type)
    # Small codes keep most results from saturating, where any two would agree.
    reach = 12 if quantized.storage.bits <= 8 else 12000
    codes = random.integers(-reach, reach, shape) + quantized.zero_point_array.flat[0]
    return np.clip(codes, quantized.storage_min, quantized.storage_max).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("topic", TOPICS)
def test_formed_examples_agree_with_their_floats(topic):
    module = quantdialect.load(ROOT / f"tests/filecheck/passes/form_qnn_ops_{topic}.mlir")
    random = np.random.default_rng(0)
    for example in [op for op in module.ops if isinstance(op, func.FuncOp)]:
        alone = ModuleOp([example.clone()])
        floats, formed = (quantdialect.Program(alone, fuse=fuse) for fuse in (False, True))
        for _ in range(8):
            arguments = [codes_for(argument.type, random) for argument in example.args]
            for actual, expected in zip(formed.run(arguments), floats.run(arguments), strict=True):
                distance = np.abs(actual.astype(np.int64) - expected).max()
                assert distance <= (topic != "stablehlo"), example.sym_name.data
