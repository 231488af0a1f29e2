"""TensorFlow's ops and graphs, against its recorded outputs."""

import json
import re
import runpy

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import DATA, ROOT, Function, assert_same, opt, opt_command, type_of

pytestmark = pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
GRAPHS = DATA / "tensorflow_graphs"


def recorded_kernels(input_as, range_as, chosen=slice(None)):
    """`input_as` and `range_as` are `Function.argument` or `Function.constant`."""
    f, data = Function(), np.load(DATA / "tensorflow_kernels.npz")
    cases = [case for case in json.loads(data["cases"].item()) if case["op"] != "XlaDequantize"]
    assert len(cases) == 103
    for case in cases[chosen]:
        x, *parameters = (data[f"{case['name']}_in{i}"] for i in range(case["operands"]))
        operands = input_as(f, x), *(range_as(f, parameter) for parameter in parameters)
        names, types = zip(*operands, strict=True)
        attributes = ", ".join(f"{k} = {json.dumps(v)}" for k, v in case["attributes"].items())
        signature = f"({', '.join(types)}) -> {type_of(x)}"
        op = f'"tf.{case["op"]}"({", ".join(names)}) {{{attributes}}} : {signature}'
        f.expect(f.op(op, type_of(x)), data[f"{case['name']}_out"])
    return f


def check_but_for_the_sign_of_zero(f, engine):
    for value, actual, expected in zip(f.results, f.run(engine), f.expected, strict=True):
        assert_same(actual + 0, expected + 0, f.lines[int(value.name[2:])])


def test_ties_and_end_points_have_the_bits_of_the_kernels(engine):
    chosen = slice(None, None, 1 if engine == "numpy" else 2)
    f = recorded_kernels(Function.argument, Function.constant, chosen)
    check_but_for_the_sign_of_zero(f, engine)


def test_folding_has_those_bits_too():
    f = recorded_kernels(Function.constant, Function.constant, slice(58, None))
    check_but_for_the_sign_of_zero(f, "numpy")


def test_ranges_that_arrive_at_run_time(engine):
    chosen = slice(None, None, 1 if engine == "numpy" else 5)
    recorded_kernels(Function.argument, Function.argument, chosen).check(engine)


def test_variables_that_are_only_read_become_inputs():
    data = np.load(DATA / "tensorflow/tf_fq_vars_variable.npz")
    program = Program(DATA / "tensorflow/tf_fq_vars_variable.mlir")
    assert_same(program(data["inputs"], np.float32(-1), np.float32(2)), data["outputs"])


@pytest.mark.long(engine="iree")
@pytest.mark.parametrize("name", ["every_op", "picks_and_sizes", "any_length"])
def test_every_op(engine, name):
    data = np.load(GRAPHS / f"{name}.npz")
    results = Program(GRAPHS / f"{name}.mlir", engine=engine)(data["inputs"])
    assert len(results) == len(data) - 1
    for number, result in enumerate(results):
        expected = data[f"output{number}"]
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, err_msg=str(number))


def test_the_ops_around_a_dilated_convolution_and_a_softmax_along_any_axis():
    f, x = Function(), np.arange(90, dtype=np.float32).reshape(2, 5, 3, 3)

    def tf(name, *operands, element="f32"):
        values = (f.constant(np.int32(v)) if isinstance(v, int | list) else v for v in operands)
        names, types = (", ".join(column) for column in zip(*values, strict=True))
        result = f"tensor<*x{element}>"
        return f.op(f'"tf.{name}"({names}) : ({types}) -> {result}', result)

    image, blocks, margins = f.argument(x, "tensor<?x5x3x3xf32>"), [2, 3], [[1, 0], [1, 2]]
    padded = np.pad(x, [(0, 0), *margins, (0, 0)])
    phases = [padded[:, row::2, column::3] for row in range(2) for column in range(3)]
    batches = tf("SpaceToBatchND", image, blocks, margins)
    f.expect(batches, np.concatenate(phases))
    f.expect(tf("BatchToSpaceND", batches, blocks, margins), x)
    f.expect(tf("AddN", image, image, image), 3 * x)
    axes = tf("Range", 1, tf("Sub", 5, 1, element="i32"), 1, element="i32")
    f.expect(
        tf("Transpose", image, tf("ConcatV2", axes, [0], 0, element="i32")), np.moveaxis(x, 0, 3)
    )
    sizes = tf("ConcatV2", [1], tf("Shape", image, element="i32"), 0, element="i32")
    f.expect(tf("Reshape", image, sizes), x[None])
    f.check()


def assert_few_steps_off(actual, expected, step):
    """The order of a float sum puts a few values on the other side of a tie."""
    steps = np.rint(np.abs(actual - expected) / step)
    assert steps.max() <= 1
    assert np.mean(actual != expected) < 0.005


@pytest.mark.parametrize("fuse", [False, True])
def test_graphs_trained_with_fake_quantization(fuse):
    def program(path):
        return Program(path.with_suffix(".mlir"), fuse=fuse)

    data = np.load(path := ROOT / "examples/qat_conv.npz")
    results = np.stack(list(map(program(path), data["inputs"])))
    assert_few_steps_off(results, data["outputs"], 6 / 255)

    data = np.load(path := DATA / "tensorflow/tf_fq_qat_dense.npz")
    assert_few_steps_off(program(path)(data["inputs"]), data["outputs"], 6 / 255)


@pytest.mark.parametrize("fuse", [False, True])
def test_a_whole_network(engine, fuse):
    data, program = (
        np.load(GRAPHS / "mobile.npz"),
        Program(GRAPHS / "mobile.mlir", engine=engine, fuse=fuse),
    )
    assert_few_steps_off(program(data["inputs"]), data["output0"], 10 / 255)


@pytest.mark.long(engine="iree")
@pytest.mark.parametrize("name", ["segmenter", "classifier"])
def test_networks_for_segmentation_and_text(engine, name):
    data, path = np.load(GRAPHS / f"{name}.npz"), GRAPHS / f"{name}.mlir"
    for fuse in False, True:
        actual = Program(path, engine=engine, fuse=fuse)(data["inputs"])
        assert_few_steps_off(actual, data["output0"], 10 / 255)


def test_the_layers_of_a_text_model_form():
    formed = opt((GRAPHS / "classifier.mlir").read_text(), "--form-qnn-ops")
    assert [formed.count(f"{op} ") for op in ("qnn.matmul", "qcast", "dcast")] == [2, 0, 1]


def test_unsigned_pixels_keep_their_values():
    program = Program(
        quantdialect.parse("""
        func.func @main(%x: tensor<3xui8>) -> (tensor<*xf32>, tensor<*xui8>) {
          %0 = "tf.Cast"(%x) : (tensor<3xui8>) -> tensor<*xf32>
          %1 = "tf.Cast"(%0) : (tensor<*xf32>) -> tensor<*xui8>
          return %0, %1 : tensor<*xf32>, tensor<*xui8>
        }""")
    )
    floats, codes = program(pixels := np.uint8([0, 128, 255]))
    assert_same(floats, np.float32(pixels))
    assert_same(codes, pixels)


@pytest.mark.parametrize("token", [-1, 3])
def test_a_token_outside_its_table_stops_the_call(token):
    lookup = """
    %table = "tf.Const"() {value = dense<[5.0, 6.0, 7.0]> : tensor<3xf32>} : () -> tensor<3xf32>
    %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
    %y = "tf.GatherV2"(%table, %x, %axis) : (tensor<3xf32>, $T, tensor<i32>) -> tensor<*xf32>"""
    program = Program(quantdialect.parse(graph(lookup, x="tensor<2xi32>")))
    assert_same(program(np.int32([2, 0])), np.float32([7, 5]))
    with pytest.raises(QuantError, match="an index of a GatherV2 is outside its axis"):
        program(np.int32([0, token]))


@pytest.mark.parametrize(
    ("path", "convolutions", "matmuls"),
    [(GRAPHS / "mobile.mlir", 3, 1), (DATA / "tensorflow/tf_fq_qat_dense.mlir", 0, 0)],
    ids=["quantized weights", "float weights"],
)
def test_layers_with_quantized_weights_form_qnn_ops(path, convolutions, matmuls):
    formed = opt(path.read_text(), "--form-qnn-ops")
    assert (formed.count("qnn.conv"), formed.count("qnn.matmul")) == (convolutions, matmuls)
    assert ("arith.mulf" in formed) == (matmuls == 0)


def test_the_demo(capsys):
    runpy.run_path(ROOT / "examples/qat_conv.py", run_name="__main__")
    printed = capsys.readouterr()
    lines = printed.out.splitlines()
    assert (printed.err, len(lines) <= 40, max(map(len, lines)) <= 100) == ("", True, True)
    assert re.search(r"(?s)tf\.Conv2D.*quant\.qcast.*qnn\.conv.*arith\.muli", printed.out)


def graph(*lines, x="tensor<1x?x4x2xf32>"):
    body = "\n".join(lines).replace("$T", x)
    return f"func.func @main(%x: {x}) -> tensor<*xf32> {{\n{body}\nreturn %y : tensor<*xf32>\n}}"


def pool(attributes):
    return f'%y = "tf.MaxPool"(%x) {{{attributes}}} : ($T) -> tensor<*xf32>'


_STRIDED = pool('ksize = [1, 3, 3, 1], strides = [1, 2, 2, 1], padding = "SAME"')


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (_STRIDED, "its padding depends on a dynamic size; fix the inputs' sizes with --shape"),
        (pool("ksize = [1, 1, 1, 2]"), "its 'ksize' is not 1 along the batch and the channels"),
        (pool('data_format = "NCHW_VECT_C"'), "its data_format is NCHW_VECT_C"),
    ],
)
def test_what_cannot_be_imported_stays_and_does_not_run(op, reason):
    outcome = opt_command("--quant-to-arith", stdin=graph(op))
    assert (outcome.code, outcome.out) == (0, opt(graph(op)))
    assert f"is left in place, since {reason}" in outcome.err
    with pytest.raises(QuantError, match=f":2:6: 'tf.*' cannot run, since {re.escape(reason)}"):
        Program(quantdialect.parse(graph(op)))


def test_a_shape_that_the_user_fixes_flows_forward():
    program = Program(quantdialect.parse(graph(_STRIDED)), shapes={"x": [1, 3, 4, 2]})
    x = np.arange(24, dtype=np.float32).reshape(1, 3, 4, 2)
    assert_same(program(x), x[:, [1, 2]][:, :, [2, 3]])
    assert str(program.result_types[0]) == "tensor<1x2x2x2xf32>"


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (pool("ksize = [1, 2]"), "its 'ksize' must be a list of 4 integers"),
        (pool('ksize = [1, 1, 9, 1], strides = [1, 1, 1, 1], padding = "VALID"'), "does not fit"),
        ('%y = "tf.Relu"(%x, %x) : ($T, $T) -> tensor<*xf32>', "it must have 1 operand"),
        ('%y = "tf.MatMul"(%x, %x) : ($T, $T) -> tensor<*xf32>', "rows of 2 cannot be multiplied"),
    ],
)
def test_malformed_ops(op, message):
    with pytest.raises(QuantError, match=f":2:6: 'tf.*' cannot be imported: .*{message}"):
        Program(quantdialect.parse(graph(op)))


def test_an_add_with_a_scale_for_each_channel_is_not_written_as_tflite(tmp_path):
    pytest.importorskip("ai_edge_litert")
    with pytest.raises(QuantError, match="ADD takes one scale for each tensor"):
        quantdialect.compile_model(
            GRAPHS / "classifier.mlir",
            tmp_path / "net.tflite",
            approximate=True,
            shapes={"x": [1, 6]},
        )
