"""The command: its files, its names and its errors."""

import os
import platform

import numpy as np
import pytest
from c_support import STRICT, Build

import quantdialect

from support import DATA, compile_command, outside, run_command

MODEL = DATA / "onnx" / "onnx_cnn_int8.onnx"
NAME = r"*/ #error \22 /* ??/\0A\\\0A \E2\80\AE {0} %s é"
HOSTILE = f"""
!q = !quant.uniform<u8:f32:0, {{0.5:3, 0.25:200}}>
func.func @main(%x: tensor<2xf32> {{onnx.name = "{NAME}"}}) -> tensor<2x!q> {{
  %y = quant.qcast %x : tensor<2xf32> to tensor<2x!q> loc("{NAME}")
  return %y : tensor<2x!q>
}}"""
DYNAMIC = """
func.func @main(%x: tensor<?x2xi8>) -> tensor<?x2xi8> {
  %y = arith.muli %x, %x : tensor<?x2xi8>
  return %y : tensor<?x2xi8>
}"""


@pytest.mark.parametrize(
    ("stem", "prefix"),
    [("int", "int"), ('2 a"b\\\n*é.v1', "net_2_a_b_v1"), ("模型", "net"), ("__Net-", "Net")],
)
def test_names_stay_text(stem, prefix, tmp_path):
    outcome = compile_command("-", "-o", tmp_path / f"{stem}.c", stdin=HOSTILE)
    assert outcome.code == 0, outcome.err
    assert len(outcome.out.splitlines()) == 5
    assert outcome.out.replace("\n", "").isprintable()
    assert "#error" in (tmp_path / f"{stem}.c").read_text(encoding="ascii").split("layer0(")[0]
    (tmp_path / f"{stem}.h").rename(tmp_path / "header.h")
    macro = prefix.upper()
    (tmp_path / "main.cc").write_text(f"""
        #include "header.h"
        int main() {{
          const float x[] = {{1, -2}}, scales[] = {macro}_OUTPUT_SCALE;
          const int zero_points[] = {macro}_OUTPUT_ZERO_POINT;
          uint8_t y[{macro}_OUTPUT_SIZE], arena[{macro}_ARENA_BYTES];
          {prefix}_run(x, y, arena);
          return !(y[0] == 5 && y[1] == 192 && scales[1] == 0.25f && zero_points[1] == 200);
        }}""")
    outside("gcc", *STRICT, "-c", tmp_path / f"{stem}.c", "-o", tmp_path / "net.o")
    outside("g++", *STRICT[1:], tmp_path / "main.cc", tmp_path / "net.o", "-o", tmp_path / "main")
    outside(str(tmp_path / "main"))


@pytest.mark.parametrize("flag", ["-ffast-math", "-mfpmath=387"])
def test_floats_that_would_round_otherwise_do_not_compile(flag, tmp_path):
    if "387" in flag and platform.machine() != "x86_64":
        pytest.skip("only x86 has the x87")
    assert compile_command("-", "-o", tmp_path / "net.c", stdin=HOSTILE).code == 0
    outcome = outside("gcc", flag, "-fsyntax-only", tmp_path / "net.c", check=False)
    assert "would change the results" in outcome.err


def test_shapes_are_fixed_by_a_flag(tmp_path):
    build = Build(tmp_path)
    x = np.int8([[1, 2], [3, 16], [-5, 6]])
    build.add(quantdialect.parse(DYNAMIC), [[x]], shapes={"x": [3, 2]})
    np.testing.assert_array_equal(build.run()[0][0][0], x * x)


def function_of(body, signature="(%x: tensor<4xi32>) -> tensor<4xi32>"):
    return f"func.func @main{signature} {{\n{body}\nreturn %y : {signature.split('-> ')[1]}\n}}"


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (DYNAMIC, [], "has dynamic sizes, which C cannot take; fix them with --shape x=1x2\n"),
        (
            'func.func @main(%a: f32, %b: tensor<?xf32> {onnx.name = "b; c"}, '
            '%c: tensor<3x?xf32> {onnx.name = "-c"}) { return }',
            [],
            "fix them with --shape 'b; c=1' --shape arg2=3x1\n",
        ),
        (DYNAMIC, ["--shape", "x=2000000000x2"], "C takes 0 to 1,073,741,824 elements"),
        (DYNAMIC, ["--target-cpu", "generic"], "no steps for the CPU 'generic': name one of"),
        (DYNAMIC, ["--target-triple", "arm-none-eabi"], "a target triple is for a .vmfb"),
        (
            function_of('%y = "tf.Foo"(%x) : (tensor<4xi32>) -> tensor<4xi32> loc("block3")'),
            [],
            "'tf.Foo' (block3)",
        ),
        (
            function_of('%y, %z = arith.mului_extended %x, %x : tensor<4xi32> loc("wide")'),
            [],
            "'arith.mului_extended' (wide) cannot be compiled to C",
        ),
        (
            function_of("%y = func.call @main(%x) : (tensor<4xi32>) -> tensor<4xi32>"),
            [],
            "@main calls itself",
        ),
        (
            function_of("%y = tensor.empty(%n) : tensor<?xi8>", "(%n: index) -> tensor<?xi8>"),
            [],
            "a size that depends on data",
        ),
    ],
)
def test_a_refusal_changes_no_file(text, flags, message, tmp_path):
    (tmp_path / "net.c").write_text("old")
    outcome = compile_command("-", "-o", tmp_path / "net.c", *flags, stdin=text)
    assert outcome.code == 1
    assert message in outcome.err
    assert os.listdir(tmp_path) == ["net.c"]
    assert (tmp_path / "net.c").read_text() == "old"


@pytest.mark.parametrize("blocked", ["net.c", "net.h"])
def test_neither_file_is_written_without_the_other(blocked, tmp_path):
    (tmp_path / blocked).mkdir()
    outcome = compile_command("-", "-o", tmp_path / "net.c", stdin=HOSTILE)
    assert (outcome.code, os.listdir(tmp_path)) == (1, [blocked])
    assert "cannot write" in outcome.err


def test_other_suffixes_are_refused(tmp_path):
    outcome = compile_command("-", "-o", tmp_path / "net.pt", stdin=HOSTILE)
    assert "must end in .c, .vmfb" in outcome.err


def test_stock_iree_runs_the_module(tmp_path):
    for module in ("onnx", "iree.compiler"):
        pytest.importorskip(module)
    recorded, module = np.load(MODEL.with_suffix(".npz")), tmp_path / "net.vmfb"
    x, y, expected = (tmp_path / f"{name}.npy" for name in ("x", "y", "expected"))
    np.save(x, recorded["inputs"][0])
    np.save(expected, recorded["outputs_optimized"][0])
    assert compile_command(MODEL, "--runtime", "onnxruntime", "-o", module) == (0, "", "")
    arguments = f"--module={module}", "--function=main", f"--input=@{x}", f"--output=@{y}"
    outside("iree-run-module", *arguments)
    np.testing.assert_array_equal(np.load(y), np.load(expected))
    assert run_command(module, "--input", x, "--expect", expected).code == 0
