"""Custom ops as calls. Each stands for a builtin op, whose results TFLite Micro gives."""

import numpy as np
import pytest
from c_support import Build
from tflite_models import Model, Tensor, constant, pack, run_on

import quantdialect
from quantdialect import Program, QuantError

from support import assert_same, opt_command, run_command

X = np.int8([[-128, -7, 0, 5, 90, 127]])


def network(kind):
    """Two layers of `kind` on different grids, each after a builtin one."""
    model = Model()
    x = model.input(X, 0.05, 3)
    for number, (scale, zero_point) in enumerate([(0.02, -9), (0.03, 20)]):
        x = model.op("QUANTIZE", [x], Tensor(X.shape, np.int8, scale, zero_point))
        x = model.op(kind, [x], Tensor(X.shape, np.int8, scale, zero_point, name=f"n{number}"))
    return model


def with_options(model, path, *options):
    tables = model.tables()
    for operator, data in zip(tables.subgraphs[0].operators[1::2], options, strict=True):
        operator.customOptions = list(data)
    path.write_bytes(pack(tables))
    return path


def relu(x, options):
    assert options.dtype == np.uint8
    return np.maximum(x, options.view(np.int8))


def test_one_callable_serves_every_layer_also_in_saved_ir(tmp_path):
    path = with_options(network("my-relu"), tmp_path / "m.tflite", [256 - 9], [20])
    expected = network("RELU").run_on("tflite-micro")
    lowered = quantdialect.parse(opt_command(path, "--quant-to-arith").out)
    for source in (path, quantdialect.parse(opt_command(path).out), lowered):
        assert_same(Program(source, externals={"my-relu": relu}).run([X]), expected)
    named = Program(path, runtime="tflite-micro", externals={"my-relu": relu})
    assert_same(named.run([X]), expected)


def test_c_has_a_prototype_with_the_scales_of_each_layer(tmp_path):
    build = Build(tmp_path)
    build.add(network("my-relu").save(tmp_path / "m.tflite"), [[X]])
    build.definitions = "".join(
        f"""int {name}(const int8_t *x, int8_t *y) {{
          const int8_t zero = {name.upper()}_INPUT_ZERO_POINT;
          for (int i = 0; i < {name.upper()}_INPUT_SIZE; i++) y[i] = x[i] > zero ? x[i] : zero;
          return 0;
        }}"""
        for name in ("net0_call_my_relu", "net0_call_my_relu_2")
    )
    assert_same(build.run()[0][0], network("RELU").run_on("tflite-micro"))


def test_a_missing_callable_names_the_op_and_its_layer(tmp_path):
    path = network("Detect\nIt").save(tmp_path / "m.tflite")
    np.save(tmp_path / "x.npy", X)
    outcome = run_command(path, "--input", tmp_path / "x.npy")
    assert (outcome.code, outcome.err.count("\n")) == (1, 1)
    assert "(n0)" in outcome.err
    assert r"externals={'Detect\nIt': ...}" in outcome.err


def test_a_result_may_have_no_shape_in_the_file(tmp_path):
    model = Model()
    model.op("main", [model.input(np.uint8([200, 0, 7]))], Tensor((), np.uint8))
    path = model.save(tmp_path / "m.tflite")
    program = Program(path, externals={"main": lambda x: x[x > 5]})
    assert_same(program(*model.arguments), [200, 7])
    with pytest.raises(QuantError, match="unknown rank"):
        quantdialect.compile_model(path, tmp_path / "net.c")


def test_scratch_memory_is_no_operand(tmp_path):
    model, scratch = Model(), Tensor((64,), np.uint8)
    inputs = [constant([7], np.uint8), scratch, scratch, model.input(X)]
    model.op("ethos-u", inputs, Tensor(X.shape, np.int8))
    externals = {"ethos-u": lambda commands, x: x // commands.view(np.int8)}
    assert_same(Program(model.save(tmp_path / "m.tflite"), externals=externals)(X), X // 7)

    model.op("RELU", [inputs[-1]], scratch)
    with pytest.raises(QuantError, match="is read before anything writes it"):
        Program(model.save(tmp_path / "m.tflite"), externals=externals)


def test_a_detector_has_the_shapes_that_its_options_imply(tmp_path):
    model, random, name = Model(), np.random.default_rng(0), "TFLite_Detection_PostProcess"
    inputs = [model.input(random.random((1, 9, size), np.float32)) for size in (4, 3)]
    anchors = constant(random.random((9, 4)), np.float32)
    model.op(name, [*inputs, anchors], [Tensor((), np.float32) for _ in range(4)])
    with pytest.raises(QuantError, match="do not say how many detections"):
        quantdialect.load(model.save(path := tmp_path / "m.tflite"))

    options = {"max_detections": 3, "max_classes_per_detection": 2, "num_classes": 2}
    options |= {"nms_iou_threshold": 0.5, **{f"{side}_scale": 5.0 for side in "xywh"}}
    tables, flexbuffers = model.tables(), pytest.importorskip("flatbuffers.flexbuffers")
    tables.subgraphs[0].operators[0].customOptions = list(flexbuffers.Dumps(options))
    path.write_bytes(pack(tables))
    expected = run_on("litert", pack(tables), model.arguments, 4)
    program = Program(path, externals={name: lambda *_: expected})
    assert [y.shape for y in program.run(model.arguments)] == [y.shape for y in expected]
    footprint = quantdialect.compile_model(path, tmp_path / "net.c")
    assert footprint.output_bytes == sum(y.nbytes for y in expected)


def test_other_sizes_are_refused(tmp_path):
    path = network("my-relu").save(tmp_path / "m.tflite")
    with pytest.raises(QuantError, match="only its kernel knows what shapes"):
        Program(path, shapes={"arg0": [2, 6]}, externals={"my-relu": relu})
