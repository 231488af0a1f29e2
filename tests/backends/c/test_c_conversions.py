"""The header's inline functions between floats and codes."""

import subprocess

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, Build
from tflite_models import run_on

import quantdialect

import oracle
from support import DATA, Function, Value, assert_same, outside, tensor

SHAPE = (3, 4, 5)
# Ties and their neighbours for a scale of 1/4, and values that no code holds.
_TIES = np.arange(-8, 8, dtype=np.float32) / 4 + 0.125
X = np.float32(
    [
        *(*_TIES, *np.nextafter(_TIES, 9), *np.nextafter(_TIES, -9)),
        *(0, -0.0, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-40, 31.9, -32.2, 70, 0.3),
    ]
).reshape(SHAPE)

# The type, the attributes of its qcast, and whether the helpers take an index.
CASTS = [
    *(("i8:f32, 0.25:-3", f'rounding = "{mode}"', False) for mode in oracle.MODES),
    ("u8:f32, 0.25:201", "add_before_rounding = true", False),
    ("u4:f32, 0.25:7", "", False),
    ("i4:f32, 0.25", "", False),
    ("i8<-127:127>:f32, 0.25", 'kernel = "reciprocal"', False),
    ("u8:f32, 0.1:9", 'kernel = "tf-fake-quant", rounding = "nearest_up"', False),
    ("i16:f32, 0.25", 'kernel = "reciprocal-in-eights"', True),
    ("i32:f64, 0.001:5", "", False),
    ("i8:f16, 0.3:1", "", False),
    ("f8E4M3FN:f32, 0.25", "", False),
    ("u8:f32:1, {0.25:3, 0.5:200, 0.1:0, 2.0:7}", "", True),
    ("i8:f32:{0:1, 1:2}, {{{0.25}, {0.5:3}}, {{0.1}, {1.0}}, {{2.0:-1}, {0.3}}}", "", True),
]
_REALS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def _output_of(folder, compiler, body, data):
    (folder / "main.c").write_text(
        f'#include <stdio.h>\n#define NET0_FLOAT_HELPERS\n#include "net0.h"\n'
        f"int main(void) {{\n{body}\n}}\n"
    )
    outside(*compiler, folder / "main.c", folder / "net0.c", "-o", folder / "main", "-lm")
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.check_output(folder / "main", input=data, env=environment)


@pytest.fixture(scope="module")
def casts(tmp_path_factory):
    """The helpers of a model without its casts, and what the model gives with them."""
    function, codes = Function(), []
    for type, attributes, _ in CASTS:
        real = type.split(":f")[1][:2]
        with np.errstate(over="ignore"):
            x = function.argument(X.astype(_REALS[f"f{real}"]))
        codes.append(function.cast("qcast", x, f"!quant.uniform<{type}>", f"{{{attributes}}}"))
        function.expect(function.cast("dcast", codes[-1], f"f{real}"))
    build = Build(tmp_path_factory.mktemp("casts"))
    build.add(quantdialect.parse(str(function)), [], integer_io=True)
    return build.folder, function.run()


@pytest.mark.parametrize(
    "compiler",
    [
        ["gcc", *STRICT, *SANITIZERS],
        # GNU C++, in which GCC fuses a multiply and an add wherever it is allowed to.
        ["g++", *STRICT[1:], "-O2", "-march=native"],
        ["clang", *STRICT, "-O1"],
    ],
    ids=lambda compiler: compiler[0],
)
def test_they_round_as_the_dropped_casts(casts, compiler):
    folder, expected = casts
    lines = [f"float x[{X.size}];", "if (!fread(x, sizeof x, 1, stdin)) return 1;"]
    for n, (_, _, has_index) in enumerate(CASTS):
        i = ", i" * has_index
        lines += [
            f"for (int i = 0; i < {X.size}; i++) {{",
            f"  const double y = net0_dequantize_output{n}(net0_quantize_input{n}(x[i]{i})"
            f"{i * ('eights' not in CASTS[n][1])});",
            "  fwrite(&y, sizeof y, 1, stdout);\n}",
        ]
    written = _output_of(folder, compiler, "\n".join(lines), X.tobytes())
    results = np.frombuffer(written).reshape(-1, *SHAPE)
    for cast, actual, wanted in zip(CASTS, results, expected, strict=True):
        assert_same(actual, wanted.astype(np.float64), cast)
    for mode, actual in zip(oracle.MODES, results, strict=False):
        limits = oracle.Codes.of("i8")
        codes = [oracle.quantize(x, 0.25, -3, limits, "f32", mode) for x in X.ravel().tolist()]
        assert (actual.ravel() * 4 - 3).tolist() == codes, mode


def test_they_round_as_the_named_runtime(tmp_path):
    pytest.importorskip("ai_edge_litert")
    path, build = DATA / "tflite/mobile_floatio.tflite", Build(tmp_path)
    build.add(path, [], integer_io=True, runtime="tflite-micro")
    (_, _, shape), _ = build.parameters("net0")
    scale = (tmp_path / "net0.h").read_text().split("INPUT_SCALE ")[1].split("f")[0]
    ties = np.random.default_rng(0).integers(-60, 60, shape).astype(np.float32) + 0.5
    x = ties * np.float32(scale)
    body = """
        static NET0_INPUT_TYPE input[NET0_INPUT_SIZE];
        static NET0_OUTPUT_TYPE output[NET0_OUTPUT_SIZE];
        static char arena[NET0_ARENA_BYTES];
        float x;
        for (int i = 0; fread(&x, sizeof x, 1, stdin); i++) input[i] = net0_quantize_input(x);
        if (net0_run(input, output, arena)) return 1;
        for (int i = 0; i < NET0_OUTPUT_SIZE; i++)
          x = net0_dequantize_output(output[i]), fwrite(&x, sizeof x, 1, stdout);
        for (int i = 0; i < NET0_INPUT_SIZE; i++)
          x = (float)(input[i] - NET0_INPUT_ZERO_POINT), fwrite(&x, sizeof x, 1, stdout);"""
    written = np.frombuffer(_output_of(tmp_path, ["gcc", *STRICT], body, x.tobytes()), np.float32)
    (expected,) = run_on("tflite-micro", path.read_bytes(), [x])
    assert_same(written[: expected.size], expected.ravel())
    is_tie = (x / np.float32(scale) == ties).ravel()
    away = np.trunc(ties + np.copysign(np.float32(0.5), ties)).ravel()
    assert is_tie.mean() > 0.5
    assert_same(written[expected.size :][is_tie], away[is_tie])


def test_a_type_that_the_runtime_cannot_quantize_to_still_has_them(tmp_path):
    function, type = Function(), tensor([2], "!quant.uniform<i4:f32, 0.5>")
    function.expect(Value(function.argument(np.int8([0, 0]), type).name, type))
    Build(tmp_path).add(quantdialect.parse(str(function)), [], runtime="tflite-micro")
    body = 'printf("%d %d", net0_quantize_input(1.25f), net0_quantize_input(-9));'
    assert _output_of(tmp_path, ["gcc", *STRICT], body, b"") == b"2 -8"


def test_a_type_without_arithmetic_compiles_without_them(tmp_path):
    type = tensor([2], "!quant.uniform<i8:f80, 0.5>")
    text = f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}"
    quantdialect.compile_model(quantdialect.parse(text), tmp_path / "net.c")
    assert "net_quantize" not in (tmp_path / "net.h").read_text()


def test_only_code_that_asks_for_them_sees_floats(casts):
    folder, _ = casts
    flags = ["-ffast-math", "-x", "c", folder / "net0.h"]
    seen = outside("gcc", "-E", "-P", "-ffreestanding", *flags).out
    assert "float" not in seen
    assert "double" not in seen
    refused = outside("gcc", "-fsyntax-only", "-DNET0_FLOAT_HELPERS", *flags, check=False)
    assert "would change the results" in refused.err
