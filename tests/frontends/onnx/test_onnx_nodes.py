"""The onnx package's own node tests, for every op that has a converter."""

import copy
import functools
import warnings
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from quantdialect import Program, QuantError

from effort import ROUNDS
from support import side_by_side

onnx = pytest.importorskip("onnx")

from quantdialect.frontends.onnx import import_model  # noqa: E402
from quantdialect.frontends.onnx.ops import CONVERTERS, QUANTIZED  # noqa: E402

# Compiling is slow, so IREE gets one case of each op in a round, spread over all of them.
CASES_PER_OP_ON_IREE = ROUNDS

# Some of the ops that are inlined from their definitions in the standard.
DEFINED = {"DepthToSpace", "Elu", "Mish", "RotaryEmbedding", "Selu", "Swish"}

DISPUTED = {
    # It counts the padding that ceil_mode adds, which ONNX Runtime and PyTorch do not.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # These cast floats that are out of range, which the standard leaves undefined.
    *(
        f"{op}_{source}_to_{target}"
        for op in ("cast", "castlike")
        for source in ("FLOAT", "FLOAT16")
        for target in ("INT2", "UINT2", "INT4", "UINT4")
    ),
}

REFUSALS = {
    "FNUZ are not supported": 24,
    "STRING are not supported": 2,
    "a cast to FLOAT8E8M0 is not supported": 2,
    "training mode is not supported": 8,
    "its output 1 is not supported": 2,
    "'tf_crop_and_resize' is not supported": 4,
    "with dilations; give its pads instead": 2,
    "the oldest supported is 7": 3,
    "a scatter with a reduction is not supported": 15,
}


class Case(NamedTuple):
    name: str
    op: str
    module: ModuleOp
    inputs: list
    outputs: list
    tolerance: tuple
    has_constants: bool


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def imported(test, constant_from):
    """Inputs from `constant_from` on are made initializers, as they are in real models."""
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    inputs, outputs = (list(map(as_array, values)) for values in test.data_sets[0])
    for info, value in list(zip(model.graph.input, inputs, strict=True))[constant_from:]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, info.name))
    # The engines hold integers of fewer than 8 bits in bytes.
    given = [
        a.astype(a.dtype.name[:-1] + "8") if a.dtype.kind == "V" and "int" in a.dtype.name else a
        for a in inputs
    ]
    return Case(
        test.name.removeprefix("test_"),
        model.graph.node[0].op_type,
        import_model(model.SerializeToString(), ""),
        given[:constant_from],
        outputs,
        (0, 0) if model.graph.node[0].op_type in QUANTIZED else (test.rtol, test.atol),
        constant_from < len(inputs),
    )


@functools.cache
def node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    return [
        test
        for test in tests
        if len(test.model.graph.node) == 1
        and test.model.graph.node[0].op_type in {*CONVERTERS, *DEFINED}
        and "_expanded" not in test.name
        and test.name.removeprefix("test_") not in DISPUTED
        and all(
            info.type.HasField("tensor_type")
            for info in (*test.model.graph.input, *test.model.graph.output)
        )
    ]


@functools.cache
def cases_and_refusals():
    """Each test with as few of its inputs constant as will do."""
    cases, refusals = [], []
    for test in node_tests():
        for constant_from in (99, 1, 0):
            try:
                cases.append(imported(test, constant_from))
                break
            except QuantError as error:
                refusal = str(error)
        else:
            refusals.append(refusal)
    return cases, refusals


def check(cases, engine):
    program = Program(side_by_side([case.module for case in cases]), engine=engine)
    results = iter(program.run([array for case in cases for array in case.inputs]))
    for case in cases:
        for expected in case.outputs:
            actual = next(results)
            assert actual.shape == expected.shape, case.name
            assert actual.dtype == expected.dtype or expected.dtype.isbuiltin != 1, case.name
            np.testing.assert_allclose(
                actual.astype(float), expected.astype(float), *case.tolerance, err_msg=case.name
            )


def spread(items, count):
    return [items[i] for i in sorted({*np.linspace(0, len(items) - 1, count).astype(int)})]


def by_op(items, op_of):
    groups = defaultdict(list)
    for item in items:
        groups[op_of(item)].append(item)
    return groups.values()


def test_on_the_numpy_engine():
    cases, refusals = cases_and_refusals()
    check(cases, "numpy")
    reasons = Counter(next((r for r in REFUSALS if r in text), text) for text in refusals)
    assert reasons == REFUSALS
    # docs/onnx.md states these counts.
    assert Counter(case.has_constants for case in cases) == {False: 747, True: 174}


def test_on_the_iree_engine():
    pytest.importorskip("iree.compiler")
    # IREE has no remainder of f64, and refuses it.
    cases = [c for c in cases_and_refusals()[0] if not (c.op == "Mod" and "float64" in c.name)]
    groups = by_op(cases, lambda case: case.op)
    chosen = [case for group in groups for case in spread(group, CASES_PER_OP_ON_IREE)]
    for start in range(0, len(chosen), 100):
        check(chosen[start : start + 100], "iree")


def test_defaults_may_be_written_out():
    """ONNX Runtime saves a model that way, so an attribute that goes unread must be harmless."""
    accepted = {case.name for case in cases_and_refusals()[0]}
    tests = [test for test in node_tests() if test.name.removeprefix("test_") in accepted]
    cases = []
    for group in by_op(tests, lambda test: test.model.graph.node[0].op_type):
        for test in map(copy.deepcopy, spread(group, ROUNDS)):
            (node,), opset = test.model.graph.node, test.model.opset_import[0].version
            given = {attribute.name for attribute in node.attribute}
            formals = onnx.defs.get_schema(node.op_type, opset).attributes.values()
            if more := [a.default_value for a in formals if a.default_value.type]:
                node.attribute.extend(a for a in more if a.name not in given)
                cases.append(imported(test, 0))
    check(cases, "numpy")


def test_evaluated_at_import():
    accepted = {case.name for case in cases_and_refusals()[0]}
    tests = [test for test in node_tests() if test.name.removeprefix("test_") in accepted]
    groups = by_op(tests, lambda test: test.model.graph.node[0].op_type)
    check([imported(test, 0) for group in groups for test in spread(group, 3)], "numpy")
