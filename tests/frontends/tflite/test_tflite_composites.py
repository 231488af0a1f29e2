"""STABLEHLO_COMPOSITE runs as its decomposition does in LiteRT."""

import numpy as np
import pytest
from tflite_cases import Cases
from tflite_models import constant, pack, run_on
from tflite_moves import assert_results, composite, outcomes

from quantdialect import QuantError, QuantWarning, print_module

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

COMPOSITE = "STABLEHLO_COMPOSITE"


def nested(dtype):
    """Two composites share a graph that runs another. No scale is the same inside as outside."""
    outer, middle, inner = (Cases(seed, dtype) for seed in range(3))

    def grid(scale, zero_point=0):
        return (None, 0) if outer.is_real else (scale, zero_point)

    operands = [constant(outer.values([3, 3]), dtype, *grid(0.5)), constant([1, 0])]
    y = outer.op(COMPOSITE, [outer.random([2, 3]), *operands], outer.result([3, 2]), body=1)
    y = outer.op("RESHAPE", [y, constant([2, 3])], outer.moved([2, 3], y))
    outer.op(COMPOSITE, [y, *operands], outer.result([3, 2]), body=1)

    x, weights = middle.random([2, 3], *grid(0.1, 3)), middle.random([3, 3], *grid(0.005))
    order = middle.input(np.int32([0, 0]))
    y = middle.op("FULLY_CONNECTED", [x, weights, None], middle.result([2, 3], *grid(0.1, -2)))
    y = middle.op(COMPOSITE, [y], middle.result([2, 3]), body=2)
    middle.op("TRANSPOSE", [y, order], middle.moved([3, 2], y))

    addends = [inner.random([2, 3], *grid(0.3, 5)), constant(inner.values([3]), dtype, *grid(0.07))]
    inner.op("ADD", addends, inner.result([2, 3], *grid(0.4, 1)))
    return outer, composite(outer, middle, inner)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_nested_and_shared_decompositions(dtype):
    m, tables = nested(dtype)
    expected = run_on("litert", pack(tables), m.arguments)
    assert np.unique(expected).size > 2
    assert_results(*outcomes(tables, [m.arguments], "litert"), expected, 1e-5)


def test_micro_has_none():
    m, tables = nested(np.int8)
    with pytest.warns(QuantWarning, match="TFLite Micro has no composite FULLY_CONNECTED"):
        (results,) = outcomes(tables, [m.arguments], None)
    assert_results(results, run_on("litert", pack(tables), m.arguments))
    with pytest.raises(QuantError, match="TFLite Micro has no composite"):
        outcomes(tables, [], "tflite-micro")


def test_a_decomposition_may_give_its_input_and_one_result_twice():
    m, body = Cases(0, np.float32), Cases(1, np.float32)
    m.op(COMPOSITE, [m.random([4])], [m.result([4]) for _ in range(3)], body=1)
    body.op("RELU", [body.random([4])], body.result([4]))
    tables = composite(m, body)
    tables.subgraphs[1].outputs = [1, 0, 1]
    (x,) = m.arguments
    assert_results(*outcomes(tables, [[x]], "litert"), [x.clip(0), x, x.clip(0)])


def test_layers_are_named_after_their_composite():
    module = import_model(pack(nested(np.int8)[1]), runtime="litert")
    names = [op.location.desc.data for op in module.walk() if op.name == "qnn.add"]
    assert names == ["t3/t4/t2", "t6/t4/t2"]
    assert "qnn.matmul" in print_module(module)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("circle", "its graphs run each other in a circle"),
        ("number", "names graph 9 of 3"),
        ("inputs", r"COMPOSITE \('t3'\) .* has no decomposition with its inputs and results"),
        ("options", "has no decomposition"),
        ("kind", "HASHTABLE: 2 nodes, such as 't3/t4/t2'"),
    ],
)
def test_a_bad_decomposition(damage, message):
    _, tables = nested(np.int8)
    op = tables.subgraphs[0].operators[0]
    match damage:
        case "circle" | "number":
            op.builtinOptions2.decompositionSubgraphIndex = 9 * (damage == "number")
        case "inputs":
            op.inputs = op.inputs[:2]
        case "options":
            op.builtinOptions2Type, op.builtinOptions2 = 0, None
        case "kind":
            tables.operatorCodes[-1].builtinCode = 136
    with pytest.raises(QuantError, match=message):
        import_model(pack(tables))


def test_nesting_that_doubles_at_each_level_is_refused():
    graphs = [Cases(0, np.float32) for _ in range(30)]
    for number, m in enumerate(graphs[:-1], 1):
        x = m.op(COMPOSITE, [m.random([1])], m.result([1]), body=number)
        m.op(COMPOSITE, [x], m.result([1]), body=number)
    graphs[-1].op("RELU", [graphs[-1].random([1])], graphs[-1].result([1]))
    with pytest.raises(QuantError, match="times its own size"):
        import_model(pack(composite(*graphs)))
