"""What fits the C into a project: names, sections, hooks, the self-test and the table of layers."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from c_support import BOARDS, SANITIZERS, STRICT

import quantdialect
from quantdialect.backends.c.firmware.names import words_for

from support import DATA, ENVIRONMENT, ROOT, Function, compile_command, outside

# State, a function of the user's, a check, unsigned codes of 4 bits, and an empty input.
EVERYTHING = """
!q = !quant.uniform<i8:f32, 0.5>
!u = !quant.uniform<u4:f32, 0.5:3>
func.func private @twice(tensor<2xi32>) -> tensor<2xi32>
func.func @main(%x: tensor<2x!q> {onnx.name = "int"}, %n: tensor<2xi32> {onnx.name = "a.b"},
                %u: tensor<3x!u> {onnx.name = "A B"}, %none: tensor<0xi8> {onnx.name = "图"},
                %sum: tensor<2x!q> {state.name = "sum", state.initial = dense<9> : tensor<2xi8>})
    -> (tensor<2x!q> {onnx.name = "int"}, tensor<2xi32> {onnx.name = "*/ ??/"},
        tensor<3x!u> {onnx.name = "zero"}, tensor<2x!q> {state.name = "sum"}) {
  %next = qnn.add %sum, %x : (tensor<2x!q>, tensor<2x!q>) -> tensor<2x!q> loc("add")
  %m = func.call @twice(%n) : (tensor<2xi32>) -> tensor<2xi32> loc("\\22 é ??/ \\\\")
  %c = arith.constant dense<[1000, -77]> : tensor<2xi32>
  %y = arith.divsi %c, %m : tensor<2xi32> loc("divide")
  return %next, %y, %u, %next : tensor<2x!q>, tensor<2xi32>, tensor<3x!u>, tensor<2x!q>
}"""
SAMPLE = {"int": [1, -2], "a.b": [5, 7], "A B": [0, 9, 15], "图": np.zeros(0, np.int8)}
TWICE = {"twice": lambda n: 2 * n}

_USER = """
static int factor = 2, failure;
int net_call_twice(const int32_t *input, int32_t *output) {
  for (int i = 0; i < 2; i++) output[i] = factor * input[i];
  return failure;
}
static unsigned char state[NET_STATE_BYTES];
static int32_t arena[NET_ARENA_BYTES / 4 + 1];
#ifdef NET_ARENA_ALIGNMENT
#define SELF_TEST() net_self_test(state, arena)
#else
static NET_OUTPUT_INT_TYPE sum[NET_OUTPUT_INT_SIZE];
static NET_OUTPUT1_TYPE quotient[NET_OUTPUT1_SIZE];
static NET_OUTPUT_ZERO_TYPE codes[NET_OUTPUT_ZERO_SIZE];
#define SELF_TEST() net_self_test(sum, quotient, codes, state, arena)
#endif
"""


def compiled(folder, text=EVERYTHING, **settings):
    return quantdialect.compile_model(quantdialect.parse(text), folder / "net.c", **settings)


def printed(folder, definitions, body, *flags):
    main = f'#include <stdio.h>\n#include "net.h"\n{definitions}\nint main(void) {{\n{body}\n}}\n'
    (folder / "main.c").write_text(main)
    sources = folder / "main.c", folder / "net.c"
    outside("gcc", *STRICT, "-Wno-unused", *flags, *sources, "-o", folder / "main", "-lm")
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.check_output(folder / "main", env=environment).decode()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([["serving/image:0", "image"]], [["serving_image_0", "image"]]),
        ([["x", "X"], ["图"], ["__"]], [["x"], [], []]),
        ([["a.b"], ["c"], ["A_B"]], [["a_b_0"], ["c"], ["a_b_2"]]),
        ([["a"], ["A"], ["a_1"]], [["a_0"], ["a_1_1"], ["a_1"]]),
        ([["x" * 50 + "a"], ["x" * 50 + "b"]], [["x" * 48 + "_0"], ["x" * 48 + "_1"]]),
    ],
)
def test_no_two_ports_share_a_word(names, words):
    assert words_for(names) == words


@pytest.mark.parametrize("io_in_arena", [False, True])
def test_names_hooks_and_the_self_test_work_together(io_in_arena, tmp_path):
    layers = compiled(tmp_path, io_in_arena=io_in_arena, self_test=SAMPLE, externals=TWICE).layers
    hooks = """
        static int is_quiet = 1;
        void net_before_layer(int layer) { if (!is_quiet) printf("<%d", layer); }
        void net_after_layer(int layer) { if (!is_quiet) printf(" %d>", layer); }"""
    body = r"""
        const char *const names[NET_LAYER_COUNT] = NET_LAYER_NAMES;
        printf("%d %d %d %d %d\n", NET_INPUT_INT_INDEX, NET_INPUT_A_B_1_INDEX,
               NET_INPUT_A_B_2_SIZE, NET_OUTPUT_ZERO_INDEX, NET_OUTPUT_ZERO_ZERO_POINT);
        printf("%d %.1f\n", net_quantize_input_a_b_2(99), net_dequantize_output_zero(15));
        printf("%d ", SELF_TEST());
        factor = 3, printf("%d ", SELF_TEST());
        factor = 0, printf("%d\n", SELF_TEST());
        factor = 2, is_quiet = 0, SELF_TEST(), puts("");
        failure = 1, SELF_TEST(), puts("");
        for (int i = 0; i < NET_LAYER_COUNT; i++) puts(names[i]);"""
    flags = "-DNET_PROFILE", "-DNET_FLOAT_HELPERS", *SANITIZERS
    facts, helpers, statuses, whole, failed, *names = printed(
        tmp_path, _USER + hooks, body, *flags
    ).splitlines()
    assert (facts, helpers) == ("0 1 3 2 3", "15 6.0")
    header = (tmp_path / "net.h").read_text()
    assert statuses == "0 -2 " + re.search(r"(\d): .*by zero", header)[1]
    assert ("NET_INPUT_INT_OFFSET NET_INPUT0_OFFSET" in header) == io_in_arena
    assert names == [layer.label for layer in layers]
    pairs = [f"<{number} {number}>" for number in range(len(layers))]
    assert whole == "".join(pairs) * 2
    assert failed == "".join(pairs[: names.index('twice(), " é ??/ \\') + 1])


def test_the_self_test_sees_a_state_that_is_not_kept(tmp_path):
    compiled(tmp_path, self_test=SAMPLE, externals=TWICE)
    forgetful = "void net_before_layer(int n) { if (!n) net_reset(state); }"
    forgetful += "void net_after_layer(int n) { (void)n; }"
    body = 'printf("%d", SELF_TEST());'
    assert printed(tmp_path, _USER + forgetful, body, "-DNET_PROFILE") == "-1"


def test_floats_for_an_input_of_codes_are_quantized(tmp_path):
    compiled(tmp_path, self_test=SAMPLE, externals=TWICE)
    from_codes = (tmp_path / "net.c").read_text()
    reals = {"int": [0.6, -1.0], "A B": np.float32([-7, 3.1, 99])}
    compiled(tmp_path, self_test=SAMPLE | reals, externals=TWICE)
    assert (tmp_path / "net.c").read_text() == from_codes


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_all_of_it_runs_on_a_board(cpu, tmp_path):
    for tool in (BOARDS["GCC"], BOARDS["QEMU"], "clang"):
        outside(tool, "--version")
    compiled(tmp_path, self_test=SAMPLE, externals=TWICE, target_cpu=cpu, io_in_arena=True)
    (main := tmp_path / "main.c").write_text(f"""
        #include <unistd.h>
        #include "net.h"
        {_USER}
        static signed char seen[3];
        void net_before_layer(int layer) {{ seen[2] += layer == 0; }}
        void net_after_layer(int layer) {{}}
        int main(void) {{
          seen[0] = SELF_TEST(), factor = 3, seen[1] = SELF_TEST();
          return write(1, seen, 3) != 3;
        }}""")
    compiler = ["clang", "-Os", "-DNET_PROFILE", '-DNET_CODE_SECTION=".model_code"']
    written = BOARDS["run_on_board"](cpu, compiler, main, [tmp_path / "net.c"], b"")
    assert np.frombuffer(written, np.int8).tolist() == [0, -2, 3]


def _float_model(op):
    function, rng = Function(), np.random.default_rng(0)
    for dtype in (np.float32, np.float16):
        x = function.argument(dtype([*rng.normal(size=61), np.nan, np.inf, -0.0]))
        function.expect(function.op(f"{op} {x.name} : {x.type}", x.type))
    return function


@pytest.mark.parametrize(
    ("op", "fault", "status"),
    [
        ("math.ceil", "", 0),
        ("math.ceil", "-Dceilf(x)=(ceilf(x) * 1.000001f)", -1),
        ("math.tanh", "-Dtanhf(x)=(tanhf(x) * 1.001f)", 0),
        ("math.tanh", "-Dtanhf(x)=(tanhf(x) * 1.02f)", -1),
    ],
)
def test_floats_have_a_tolerance_only_where_the_c_may_differ(op, fault, status, tmp_path):
    function = _float_model(op)
    compiled(tmp_path, str(function), self_test=function.inputs)
    assert ("may be off" in (tmp_path / "net.h").read_text()) == (op == "math.tanh")
    if fault:
        macro, source = "#define " + fault[2:].replace("=", " "), tmp_path / "net.c"
        source.write_text(source.read_text().replace("<string.h>", f"<string.h>\n{macro}", 1))
    body = """float a[64]; uint16_t b[64]; char arena[NET_ARENA_BYTES];
        printf("%d", net_self_test(a, b, arena));"""
    assert np.sign(int(printed(tmp_path, "", body))) == status


@pytest.mark.parametrize(
    ("output", "settings", "message"),
    [
        ("net.c", {"self_test": SAMPLE}, "the NumPy engine, which cannot call 'twice'"),
        ("net.c", {"self_test": [[1, 2]], "externals": TWICE}, "takes 4 inputs, but got 1"),
        ("net.c", {"self_test": {**SAMPLE, "a.b": [1.5, 2]}, "externals": TWICE}, "dtype float"),
        ("net.c", {"self_test": {**SAMPLE, "a.b": [0, 1]}, "externals": TWICE}, "by zero"),
        ("net.vmfb", {"self_test": SAMPLE}, "only C has a self-test"),
    ],
)
def test_a_self_test_that_cannot_be_made_writes_nothing(output, settings, message, tmp_path):
    with pytest.raises(quantdialect.QuantError, match=message):
        quantdialect.compile_model(quantdialect.parse(EVERYTHING), tmp_path / output, **settings)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("compiler", ["arm-none-eabi-gcc", "clang"])
def test_sections_take_every_function_and_array(compiler, tmp_path):
    pytest.importorskip("ai_edge_litert")
    floats = _float_model("math.roundeven")
    compiled(tmp_path, str(floats), self_test=floats.inputs)
    (tmp_path / "net.c").rename(tmp_path / "floats.c")
    compiled(tmp_path, self_test=SAMPLE, externals=TWICE)
    (tmp_path / "net.c").rename(tmp_path / "state.c")
    model = DATA / "tflite/mlp_int8.tflite"
    quantdialect.compile_model(model, tmp_path / "net.c", target_cpu="cortex-m4")
    clang = ["--target=arm-none-eabi", "-idirafter/usr/include/newlib"] * (compiler == "clang")
    sections = '-DNET_CODE_SECTION=".fast"', '-DNET_WEIGHTS_SECTION=".far"'
    for name in ("floats", "state", "net"):
        source, target = tmp_path / f"{name}.c", tmp_path / "net.o"
        flags = *clang, *STRICT, "-mcpu=cortex-m4", "-mthumb", *sections
        outside(compiler, *flags, "-c", source, "-o", target)
        table = outside("arm-none-eabi-objdump", "-t", target).out
        places = set(re.findall(r" ([FO]) (\S+)\t\w+ (?!\.L)", table))
        assert places == {("F", ".fast"), ("O", ".far")}, name


def _products(count, size=4):
    """A chain of products with matrices, of which the eighth has more columns."""
    function, rng = Function(), np.random.default_rng(0)
    x = function.argument(np.zeros((2, size), np.int32))
    for number in range(count):
        width = 3 * size if number == 7 else size
        depth = int(re.search(r"x(\d+)x", x.type)[1])
        w = function.constant(rng.integers(-99, 99, (depth, width), np.int32))
        zero = function.constant(np.zeros((2, width), np.int32))
        operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({zero.name} : {zero.type})"
        name = f"block{number}/{'long/' * 40}end{number}"
        x = function.op(f'linalg.matmul {operands} -> {zero.type} loc("{name}")', zero.type)
    function.expect(x)
    return str(function)


@pytest.mark.parametrize("count", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_the_table_stays_short(count, tmp_path):
    outcome = compile_command("-", "-o", tmp_path / "net.c", stdin=_products(count))
    lines = outcome.out.splitlines()[3:]
    assert len(lines) == 17
    assert max(map(len, lines)) <= 100
    rows = {row[0]: row[1:] for row in (line.replace(",", "").split() for line in lines)}
    # Two rows of inputs; a byte for each weight; the input, the output and two tensors between.
    assert rows["7"][:3] == ["96", "48", str(32 + 32 + 32 + 96)]
    assert re.fullmatch(r"block7/long.*/end7", rows["7"][3])
    assert rows["7"][4] == "(peak)"
    assert rows["rest"][3:] == [str(count - 15), "layers"]
    totals = [sum(int(row[n]) for name, row in rows.items() if name != "all") for n in (0, 1)]
    assert totals == [*map(int, rows["all"][:2])] == [32 * (count + 4), 16 * (count + 4)]


@pytest.mark.parametrize("settings", [{}, {"target_cpu": "cortex-m55", "io_in_arena": True}])
def test_the_costs_of_a_convolution_with_a_pool(settings, tmp_path):
    onnx = pytest.importorskip("onnx")
    path = DATA / "onnx/onnx_cnn_int8.onnx"
    footprint = quantdialect.compile_model(path, tmp_path / "net.c", integer_io=True, **settings)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    values = (*graph.value_info, *graph.output)
    shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in values}
    expected = 0
    for node in graph.node:
        if node.op_type in ("Conv", "Gemm", "MatMul"):
            result = shapes[node.output[0]]
            expected += np.prod(result) * np.prod(shapes[node.input[1]]) // result[1]
    assert sum(layer.products for layer in footprint.layers) == expected > 0
    assert sum(layer.constant_bytes for layer in footprint.layers) == footprint.constant_bytes
    assert 0.9 < max(layer.ram_bytes for layer in footprint.layers) / footprint.ram_bytes <= 1


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_products_of_depth_one_count_too(dtype, tmp_path):
    chain = pytest.importorskip("tflite_chains").Chain(0, [3, 1], dtype)
    path = chain.dense(16).dense(5).save(tmp_path / "m.tflite")
    layers = quantdialect.compile_model(path, tmp_path / "net.c").layers
    assert sum(layer.products for layer in layers) == 3 * 16 + 3 * 16 * 5


@pytest.mark.parametrize("cpu", ["cortex-m4", pytest.param("cortex-m55", marks=pytest.mark.long)])
def test_the_cmake_project_runs_in_qemu(cpu, tmp_path):
    pytest.importorskip("ai_edge_litert")
    from tflite_models import run_on

    for tool in ("arm-none-eabi-gcc", "qemu-system-arm"):
        outside(tool, "--version")
    tool = f"-DQUANT_COMPILE={shutil.which('quant-compile', path=ENVIRONMENT['PATH'])}"
    outside("cmake", "-S", ROOT / "examples/cortex_m", "-B", tmp_path, f"-DCPU={cpu}", tool)
    outcome = outside("cmake", "--build", tmp_path, "--target", "run")
    assert "warning" not in outcome.err
    assert "self-test: 0\n" in outcome.out
    header = (tmp_path / "net.h").read_text()
    facts = dict(re.findall(r"NET_(\w\w\w?PUT_(?:SCALE|ZERO_POINT)) \(?([-.\d]+)", header))
    steps = np.arange(120, dtype=np.float32) / 64 / np.float32(facts["INPUT_SCALE"])
    x = np.int8(np.floor(steps + 0.5) + int(facts["INPUT_ZERO_POINT"])).reshape(3, 40)
    (y,) = run_on("tflite-micro", (DATA / "tflite/mlp_int8.tflite").read_bytes(), [x])
    reals = (np.float32(y) - int(facts["OUTPUT_ZERO_POINT"])) * np.float32(facts["OUTPUT_SCALE"])
    assert f"thousandths: {' '.join(map(str, np.int32(reals * 1000).ravel()))}\n" in outcome.out
    ticks = [*map(int, re.findall(r"(\d+) ticks: ", outcome.out))]
    assert len(ticks) == 3
    assert ticks[0] > ticks[1] > ticks[2] > 0
    sizes = outside("arm-none-eabi-size", "-A", tmp_path / "firmware").out
    assert ".model_code" in sizes
    assert ".model_weights" in sizes
