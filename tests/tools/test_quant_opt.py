"""`quant-opt` as a command, and the passes in other pipelines."""

import os
import subprocess
import sys

import pytest
from xdsl.passes import ModulePass

import quantdialect
from quantdialect import passes
from quantdialect.tools.plugin import UNIVERSE

from support import DATA, SCRIPTS, opt, opt_command, outside

FAKE_QUANT = """func.func @f(%x: f32) -> f32 {
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 15.0 : f32, num_bits = 4} : f32
  return %y : f32
}
"""
BAD = FAKE_QUANT.replace("num_bits = 4", "num_bits = 40")
SLID = FAKE_QUANT.replace("min = 0.0", "min = 1.0")


def test_an_error_has_its_position_and_line(tmp_path):
    (path := tmp_path / "model.mlir").write_text(BAD)
    assert outside("quant-opt", path, check=False) == (
        1,
        "",
        f"{path}:2:8: error: 'quant.const_fake_quant' has no grid: "
        "num_bits must be 1 to 32, not 40\n"
        f"{BAD.splitlines()[1]}\n       ^\n",
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["-convert-fake-quant=full_storage=true", "-lower-quant-ops=rounding=up"],
        ["--convert-fake-quant=full-storage", "--lower-quant-ops={rounding=up}"],
        ["-p", "convert-fake-quant{full_storage=1},lower-quant-ops{rounding=up}"],
        ["-p=quant-convert-simulated-quantization", "--lower-quant-ops=rounding=up"],
        [
            "--pass-pipeline=builtin.module(func.func(quant-convert-simulated-quantization),"
            " lower-quant-ops{rounding=up})"
        ],
        [
            "-pass-pipeline",
            "builtin.module(\n convert-fake-quant{ full_storage },\n"
            " lower-quant-ops{rounding=up}\n)",
        ],
    ],
)
def test_every_spelling_of_a_pipeline(flags):
    printed = opt(FAKE_QUANT, *flags)
    assert "math.ceil" in printed
    assert "2.550000e+02" in printed


def test_passes_run_in_the_order_given():
    flags = "--lower-quant-ops", "--mlir-print-ir-after-all", "-p", "cse", "--convert-fake-quant"
    err = opt_command(*flags, stdin=FAKE_QUANT).err
    headings = [line.split()[5] for line in err.split("\n") if "IR Dump After" in line]
    assert headings == ["lower-quant-ops", "cse", "convert-fake-quant"]
    assert err.count("math.roundeven") == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lower-quant-op"], "did you mean '--lower-quant-ops'?"),
        (["-p", "fuse-qaunt-ops"], "did you mean 'fuse-quant-ops'?"),
        (["--split-input-files"], "did you mean '--split-input-file'?"),
        (["--lower-quant-ops=round=up"], "no option 'round'; its options are rounding"),
        (
            ["--lower-quant-ops=rounding=sideways"],
            "unknown rounding mode 'sideways'; the modes are",
        ),
        (["--fuse-quant-ops=explain=maybe"], "must be true or false"),
        (["-p", "cse{"], "cannot read the pipeline"),
        (["-p", "builtin.module(cse"], "parentheses"),
        (["missing.mlir"], "cannot read 'missing.mlir': No such file or directory"),
        (["."], "cannot read '.': Is a directory"),
        (["-o", "missing/out.mlir"], "cannot write 'missing/out.mlir': No such file or directory"),
        (["a.mlir", "b.mlir"], "unrecognized arguments: b.mlir"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_line(flags, message):
    code, out, err = opt_command(*flags, stdin=FAKE_QUANT)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_help_starts_with_our_passes():
    text = opt_command("-help").out
    for name in passes.__all__:
        kind = getattr(passes, name)
        assert issubclass(kind, ModulePass)
        assert text.index(f"--{kind.name}\n      {kind.__doc__}") < text.index("canonicalize")
    assert opt_command("--version") == (0, f"quant-opt {quantdialect.__version__}\n", "")


def test_the_output_may_be_the_input(tmp_path):
    (path := tmp_path / "model.mlir").write_text(FAKE_QUANT)
    path.chmod(0o640)
    (link := tmp_path / "link.mlir").symlink_to(path)
    assert opt_command(link, "-o", link, "--quant-to-arith") == (0, "", "")
    assert path.read_text() == opt(FAKE_QUANT, "--quant-to-arith")
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(os.listdir(tmp_path))) == (
        True,
        0o640,
        2,
    )


@pytest.mark.parametrize("text", [BAD, "func.func @", f"{FAKE_QUANT}// -----\n{BAD}"])
def test_a_failed_run_leaves_the_output_alone(tmp_path, text):
    (path := tmp_path / "out.mlir").write_text("precious")
    assert opt_command("-o", path, "--split-input-file", stdin=text).code == 1
    assert (path.read_text(), os.listdir(tmp_path)) == ("precious", ["out.mlir"])


def test_splitting_goes_on_after_a_bad_chunk():
    code, out, err = opt_command(
        "--split-input-file", stdin="// -----\n".join([BAD, FAKE_QUANT, BAD])
    )
    assert (code, out) == (1, f"// -----\n{opt(FAKE_QUANT)}// -----\n")
    assert [line[:13] for line in err.split("\n")[::3]] == ["<stdin>:2:8: ", "<stdin>:12:8:", ""]


@pytest.mark.parametrize(
    ("text", "comment", "complaints"),
    [
        (BAD, "expected-error @+2 {{not 40}}", []),
        (BAD, r"expected-error-re@+2 {{1 to {{\d+}}, not}}", []),
        (SLID, "expected-warning @+2 {{misses zero}}", []),
        (
            BAD + BAD.replace("@f", "@g"),
            "expected-error @+6 {{not 40}}",
            ["3:8: error: unexpected"],
        ),
        (BAD, "", ["unexpected error"]),
        (SLID, "", ["unexpected warning"]),
        (FAKE_QUANT, "expected-error @+2 {{x}}", ['expected error "x" was not produced']),
        (BAD, "expected-error @below {{not 40}}", ["unexpected error", "was not produced"]),
        (BAD, "expected-error @+2 {{not 41}}", ["unexpected error", "was not produced"]),
        (BAD, "expected-warning @+2 {{not 40}}", ["unexpected error", "was not produced"]),
    ],
)
def test_verify_diagnostics(text, comment, complaints):
    flags = "--verify-diagnostics", "--convert-fake-quant"
    code, _, err = opt_command(*flags, stdin=f"// {comment}\n{text}")
    assert (code, err.count("<stdin>:")) == (bool(complaints), len(complaints))
    assert all(complaint in err for complaint in complaints)


@pytest.mark.slow
def test_a_closed_pipe_is_quiet():
    read, write = os.pipe()
    os.close(read)
    command = [SCRIPTS / "quant-opt", DATA / "every_op.mlir"]
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE, check=False)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_stock_xdsl_opt_has_the_dialect_and_the_passes():
    names = {getattr(passes, name).name for name in passes.__all__}
    assert names <= {*UNIVERSE.all_passes}
    # These change what a function means, need more than the IR, or lower to something else.
    names -= {"integer-io", "record-quant-stats", "convert-quant-stats", "convert-qnn-to-tosa"}
    pipeline = ",".join(sorted(names))
    printed = outside("xdsl-opt", "-p", pipeline, stdin=FAKE_QUANT).out
    assert opt(printed) == opt(FAKE_QUANT, "--quant-to-arith")


def test_the_plug_in_loads_nothing_until_it_is_used():
    code = "import sys, quantdialect.tools.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "quantdialect.dialect", "quantdialect.passes"} & {*loaded}


@pytest.mark.parametrize("name", ["m.onnx", "m.TFLITE", "m.vmfb", "m.npy"])
def test_an_output_whose_name_promises_another_format_is_refused(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"precious")
    code, _, err = opt_command("-o", path, stdin=FAKE_QUANT)
    assert (code, err.count("\n"), path.read_bytes()) == (1, 1, b"precious")
    assert "the name promises" in err


@pytest.mark.parametrize("spelling", ["link.mlir", "m.onnx/", "m.onnx/x/..", "m.onnx.data"])
def test_a_model_is_not_replaced_under_another_name(tmp_path, spelling):
    files = [tmp_path / "m.onnx", tmp_path / "m.onnx.data"]
    for file in files:
        file.write_bytes(b"precious")
    (tmp_path / "link.mlir").symlink_to("m.onnx")
    code, _, err = opt_command("-o", f"{tmp_path}/{spelling}", stdin=FAKE_QUANT)
    assert (code, err.count("\n")) == (1, 1)
    assert [file.read_bytes() for file in files] == [b"precious"] * 2


def test_a_header_that_links_to_its_source_is_refused(tmp_path):
    (tmp_path / "net.h").symlink_to("net.c")
    with pytest.raises(quantdialect.QuantError, match="promises C source"):
        quantdialect.compile_model(quantdialect.parse(FAKE_QUANT), tmp_path / "net.c")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--form-qnn-ops"],
        ["--fuse-quant-ops"],
        ["--quant-to-arith"],
        ["--simplify-quant-casts"],
    ],
)
def test_a_runtime_gives_its_bits_with_any_pipeline(flags):
    text = """
    func.func @main(%q: tensor<3x!a>) -> tensor<3x!b> {
      %x = quant.dcast %q : tensor<3x!a> to tensor<3xf32>
      %y = quant.qcast %x : tensor<3xf32> to tensor<3x!b>
      return %y : tensor<3x!b>
    }"""
    types = "!a = !quant.uniform<i8:f32, 1.0>\n!b = !quant.uniform<i8:f32, 4.0>"
    module = quantdialect.parse(opt(types + text, "--runtime", "tflite-micro", *flags))
    # Its two roundings take 1/4 by way of 1/2 to 1.
    assert quantdialect.Program(module)([1, 2, 10]).tolist() == [1, 1, 3]


def test_the_commands_know_every_runtime_without_importing_numpy():
    code = "import sys, quantdialect.tools.quant_opt; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
