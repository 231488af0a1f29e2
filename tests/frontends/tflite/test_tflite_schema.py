"""Each field that changes a file's meaning is obeyed as the runtimes do, or refused."""

import numpy as np
import pytest
from tflite_cases import FAMILIES, Cases
from tflite_models import Tensor, constant, litert, pack, run_on, schema
from tflite_moves import composite

from quantdialect import Program, QuantError, QuantWarning

tflite = pytest.importorskip("quantdialect.frontends.tflite")
OPS = pytest.importorskip("quantdialect.frontends.tflite.schema").OPS


def one(family, dtype=np.int8):
    model = Cases(3, dtype)
    FAMILIES[family](model)
    return model


def assert_as_litert(m, tables=None):
    data = pack(tables or m.tables())
    results = Program(tflite.import_model(data, runtime="litert")).run(m.arguments)
    for got, wanted in zip(results, run_on("litert", data, m.arguments), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def assert_both_refuse(m, tables, message):
    with pytest.raises((RuntimeError, ValueError)):
        run_on("litert", pack(tables), m.arguments)
    with pytest.raises(QuantError, match=message):
        tflite.import_model(pack(tables))


def _needed_options(kind):
    return {
        "STABLEHLO_COMPOSITE": {"body": 1},
        "CALL_ONCE": {"initSubgraphIndex": 1},
        "VAR_HANDLE": {"container": "", "sharedName": "v"},
    }.get(kind, {})


def test_the_newest_versions_are_literts():
    assert OPS.keys() == {*tflite.model.CONVERTERS, *tflite.variables.ACTIONS, "CALL_ONCE"}
    for kind, op in OPS.items():
        m = Cases(0, np.float32)
        m.op(kind, [m.random([1])], m.result([1]), **_needed_options(kind))
        tables = composite(m, one("relu", np.float32))
        tables.operatorCodes[0].version = op.version
        litert.Interpreter(model_content=pack(tables))
        tables.operatorCodes[0].version += 1
        assert_both_refuse(m, tables, rf"{kind} \('t1'\) .* has version {op.version + 1} ")


def test_fields_of_newer_schemas():
    m = one("fully_connected")
    tables = m.tables()
    tables.subgraphs[0].operators[0].builtinOptions.quantSpec = [1, 2, 3]
    assert_both_refuse(m, tables, "has the field quant_spec of a newer schema")
    tables = m.tables()
    tables.subgraphs[0].tensors[1].externalBuffer = 1
    assert_both_refuse(m, tables, "tensor 't1' has its data in an external buffer")


def test_a_field_that_no_schema_has_yet():
    def with_a_second_field(builder):
        builder.StartObject(2)
        builder.PrependInt8Slot(1, 1, 0)
        return builder.EndObject()

    tables = one("mul").tables()
    tables.subgraphs[0].operators[0].builtinOptions.Pack = with_a_second_field
    with pytest.raises(QuantError, match="field number 1 of a newer schema in its MulOptions"):
        tflite.import_model(pack(tables))


def test_another_ops_options_count_as_none():
    m = one("add", np.float32)
    tables = m.tables()
    (op,) = tables.subgraphs[0].operators
    op.builtinOptionsType = schema.BuiltinOptions.MulOptions
    op.builtinOptions = schema.MulOptionsT(fusedActivationFunction=1)
    assert_as_litert(m, tables)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_empty_constants_and_the_places_of_a_shape(dtype):
    m = Cases(0, dtype)
    x, single = m.random([2, 3]), m.random([1, 1])
    m.op("RESHAPE", [single, constant([])], m.moved([], single))
    m.op("RESHAPE", [single], m.moved([], single), newShape=[0])
    m.op("RESHAPE", [x, constant([6, 1], np.int64)], m.moved([3, 2], x), newShape=[3, 2])
    m.op("MEAN", [x, constant([])], m.moved([2, 3], x))
    nothing = constant(np.zeros([0, 3]), dtype, x.scale, x.zero_point)
    m.op("CONCATENATION", [x, nothing], m.moved([2, 3], x))
    assert_as_litert(m)


@pytest.mark.parametrize(
    ("family", "option"), [("split", "numSplits"), ("pack", "valuesCount"), ("pack", "num")]
)
def test_counts_in_the_options(family, option):
    m = one(family)
    next(options for *_, options in m.ops if option in options)[option] += 1
    assert_both_refuse(m, m.tables(), "but its options say")


@pytest.mark.parametrize("family", ["add", "mul", "mean", "relu", "batch_matmul", "transpose"])
def test_a_result_of_another_type(family):
    m = one(family)
    m.outputs[0].dtype, m.outputs[0].zero_point = np.int16, 0
    with pytest.raises(QuantError, match=r"it takes INT8, so tensor 't.' cannot be INT16"):
        tflite.import_model(pack(m.tables()))


@pytest.mark.parametrize(
    ("family", "dtype", "field", "message"),
    [
        ("concatenation", np.int8, "scale", "must have its result's scale"),
        ("tanh", np.int16, "scale", r"must have the scale 2\^-15"),
        ("mul", np.int16, "zero_point", "must have the zero point 0"),
    ],
)
def test_a_grid_that_the_kernel_would_ignore(family, dtype, field, message):
    m = one(family, dtype)
    setattr(m.outputs[0], field, 3)
    assert_both_refuse(m, m.tables(), message)


@pytest.mark.parametrize(
    ("family", "has", "lacks"),
    [("max_pool", "litert", "tflite-micro"), ("pack", "tflite-micro", "litert")],
)
def test_a_change_of_scale_that_only_one_runtime_takes(family, has, lacks, tmp_path):
    m = one(family)
    m.outputs[0].scale *= 2
    path = m.save(tmp_path / "m.tflite")
    np.testing.assert_equal(Program(path, runtime=has).run(m.arguments), m.run_on(has))
    with pytest.raises(RuntimeError):
        m.run_on(lacks)
    with pytest.raises(QuantError, match="has no change of scale in"):
        Program(path, runtime=lacks)


def test_a_form_that_neither_runtime_has(tmp_path):
    path = one("batch_matmul", np.uint8).save(tmp_path / "m.tflite")
    with pytest.warns(QuantWarning, match="neither TFLite Micro nor LiteRT has uint8 BATCH_MATMUL"):
        Program(path)
    with pytest.raises(QuantError, match="LiteRT has no uint8 BATCH_MATMUL"):
        Program(path, runtime="litert")


def test_a_declared_shape_does_not_reorder_a_result():
    m = Cases(0, np.int8)
    x = m.random([2, 3])
    m.op("TRANSPOSE", [x, constant([1, 0])], m.moved([2, 3], x))
    with pytest.raises(QuantError, match=r"gives the shape \[3, 2\], but the file declares"):
        tflite.import_model(pack(m.tables()))


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("RFFT2D", "RFFT2D: 1 node, operator 0"),
        ("RELU", r"RELU \(operator 0\) cannot be imported: tensor number 0 has type COMPLEX64"),
    ],
)
def test_a_layer_without_a_name_goes_by_its_place(kind, message):
    m = Cases(0, np.int8)
    m.op(kind, [constant([1], np.complex64)], Tensor([1], np.complex64))
    tables = m.tables()
    for tensor in tables.subgraphs[0].tensors:
        tensor.name = ""
    with pytest.raises(QuantError, match=message):
        tflite.import_model(pack(tables))
