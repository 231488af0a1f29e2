"""`quant-run` and `Program`."""

import io
import os
import pickle
import sys
import time

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.passes import QuantToArithPass
from quantdialect.tools import command, progress

from support import assert_same, opt_command, run_command

MODEL = """
!q = !quant.uniform<u8:bf16:1, {0.5:100, 1.0}>
func.func private @other() { return }
func.func @round(%x: tensor<?x2xbf16>, %c: tensor<?x2x!q>) -> (tensor<?x2x!q>, tensor<?x2xbf16>) {
  %q = quant.qcast %x : tensor<?x2xbf16> to tensor<?x2x!q>
  %d = quant.dcast %c : tensor<?x2x!q> to tensor<?x2xbf16>
  %y = arith.addf %d, %x : tensor<?x2xbf16>
  return %q, %y : tensor<?x2x!q>, tensor<?x2xbf16>
}
"""
X, CODES = np.float32([[50, 3], [-1, 0.5]]), np.uint8([[200, 1], [100, 2]])
Q, Y = np.uint8([[200, 3], [98, 0]]), np.float32([[100, 4], [-1, 2.5]])
INPUTS = "--input", "x.npy", "--input", "codes.npy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(MODEL)
    for name, array in {"x": X, "codes": CODES, "q": Q, "y": Y}.items():
        np.save(f"{name}.npy", array)
    return tmp_path


def run(*arguments):
    return run_command("model.mlir", *arguments)


def test_outputs_are_written(engine):
    assert run(*INPUTS, "--output", "a.npy", "--output", "b", "--engine", engine) == (0, "", "")
    assert (np.load("a.npy").dtype, np.load("b").dtype) == (np.uint8, np.float32)
    assert_same(np.load("a.npy"), Q)
    assert_same(np.load("b"), Y)


def test_npz_files_signedness_and_layout():
    np.savez("in.npz", x=np.asfortranarray(X).astype(">f4"), codes=CODES)
    np.savez("expected.npz", Q.view(np.int8), Y)
    assert run("--input", "in.npz", "--output", "out.npz").code == 0
    for expected in ("out.npz", "expected.npz"):
        outcome = run("--input", "in.npz:x", "--input", "in.npz:codes", "--expect", expected)
        assert outcome == (
            0,
            "result 0: 0 of 4 values differ\nresult 1: 0 of 4 values differ\n",
            "",
        )


def test_expect_says_how_many_differ_and_by_how_much():
    np.save("y.npy", Y + np.float32([[0, 0.25], [0.5, 0]]))
    expect = *INPUTS, "--expect", "q.npy", "--expect", "y.npy"
    code, out, _ = run(*expect)
    assert code == 1
    assert (
        "result 1: 2 of 4 values differ, by at most 0.5 (-1.0 at flat index 2, expected -0.5)"
        in out
    )
    assert [run(*expect, "--tolerance", t).code for t in (0.4, 0.5)] == [1, 0]
    for wrong, message in [(Y[0], "has shape [2, 2], expected [2]"), (Y * np.nan, "at most nan")]:
        np.save("y.npy", wrong)
        code, out, _ = run(*expect, "--tolerance", 100)
        assert (code, message in out) == (1, True)


@pytest.mark.parametrize(
    ("x", "flags", "message"),
    [
        (X[:, :1], [], "input 0 has shape [2, 1], but @round needs tensor<?x2xbf16>"),
        (X.astype(float), [], "input 0 has dtype float64, but @round needs tensor<?x2xbf16>"),
        (X[None], [], "add --samples"),
        (X, ["--input", "x.npy"], "@round takes 2 inputs, but got 3"),
        (X, ["--function", "f"], "there is no function @f; the functions are other, round"),
        (X, ["--output", "a.npy"], "there are 2 results"),
        (X, ["--output", "a.npz", "--output", "./a.npz"], "is named as an output twice"),
        (X, ["--output", "model.mlir"], "the name promises MLIR text"),
        (X, ["--expect", "q.npy"], "there are 2 results, but --expect gives 1"),
        (X, ["--input", "model.mlir"], "it is not a .npy or .npz file"),
        (X, ["--input", "none.npy"], "cannot read 'none.npy'"),
        (X, ["--device", "cuda"], "only the iree engine runs on a cuda device"),
        (X, ["--plot", "chart.doc"], "--plot needs"),
    ],
)
def test_a_mistake_is_one_line(x, flags, message):
    np.save("x.npy", x)
    code, out, err = run(*INPUTS, *flags)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_dynamic_sizes_that_disagree_are_refused(engine):
    program = Program("model.mlir", engine=engine)
    with pytest.raises(
        QuantError, match=r"model.mlir:7:8: 'arith.addf' cannot run: .*\[1, 2\] and \[2, 2\]"
    ):
        program(X[:1], CODES)


def test_scalars_of_index_and_i1(engine):
    text = """func.func @f(%i: index, %x: f32) -> (index, i1) {
      %twice = arith.addi %i, %i : index
      %is_nan = arith.cmpf uno, %x, %x : f32
      return %twice, %is_nan : index, i1
    }"""
    program = Program(quantdialect.parse(text), engine=engine)
    assert (program(3, np.nan), program(-1, 0.5)) == ((6, True), (-2, False))


def test_endless_recursion_is_an_error():
    text = "func.func @f() {\nfunc.call @f() : () -> ()\nreturn\n}"
    assert "its calls go too deep" in run_command("-", stdin=text).err


def test_an_op_that_cannot_run_is_named():
    text = 'func.func @f(%x: f32) -> f32 {\n%y = "tf.Zeta"(%x) : (f32) -> f32\nreturn %y : f32\n}'
    assert run_command("-", stdin=text).err.startswith("<stdin>:2:6: error: 'tf.Zeta' cannot run")


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("iree.runtime", ["model.mlir", "--engine", "iree"], "iree"),
        ("matplotlib", ["model.mlir", "--plot", "chart.png"], "plot"),
        ("onnx", ["model.onnx"], "onnx"),
    ],
)
def test_a_missing_extra_is_one_line(monkeypatch, folder, module, arguments, extra):
    (folder / "model.onnx").touch()
    monkeypatch.setitem(sys.modules, module, None)
    code, _, err = run_command(*arguments)
    assert (code, err.count("\n")) == (1, 1)
    assert f"needs the [{extra}] extra" in err


def test_an_npz_binds_by_name():
    np.savez("all.npz", labels=Y, c=CODES, x=X)
    np.savez("some.npz", x=X)
    expect = "--expect", "q.npy", "--expect", "y.npy"
    assert run("--input", "all.npz", *expect).code == 0
    assert run("--input", "codes.npy", "--input", "some.npz", *expect).code == 0
    assert "'x' is in both" in run("--input", "all.npz", "--input", "some.npz").err
    np.savez("mixed.npz", codes=CODES, x=X)
    assert "'x' would be taken as 'c'" in run("--input", "mixed.npz").err


def test_no_output_is_written_unless_all_can_be(folder):
    assert "cannot write" in run(*INPUTS, "--output", "a.npy", "--output", "none/b.npy").err
    assert not (folder / "a.npy").exists()


def test_samples_with_results_of_two_shapes_are_one_line():
    text = """func.func @main(%n: index) -> tensor<?xf32> {
      %e = tensor.empty(%n) : tensor<?xf32>
      return %e : tensor<?xf32>
    }"""
    np.save("n.npy", np.int64([1, 2]))
    err = run_command("-", "--samples", "--input", "n.npy", stdin=text).err
    assert err.endswith("result 0 has [1] for sample 0 and [2] for sample 1\n")


def test_a_fault_of_ours_is_an_internal_error(monkeypatch):
    monkeypatch.setattr(QuantToArithPass, "apply", lambda *_: {}["slip"])
    with pytest.raises(KeyError):
        run(*INPUTS)
    monkeypatch.delenv("QUANTDIALECT_TRACEBACK")
    message = "internal error: KeyError: 'slip'; set QUANTDIALECT_TRACEBACK=1 to see where\n"
    assert run(*INPUTS) == (70, "", f"quant-run: {message}")
    assert opt_command("model.mlir", "--quant-to-arith") == (70, "", f"quant-opt: {message}")


def test_a_name_that_the_terminal_lacks_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert command.run_command("quant-run", lambda: print("\u65e5") or 0) == 0
    assert sys.stdout.buffer.getvalue() == b"\\u65e5\n"


class Touches:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_nothing_is_unpickled(folder):
    np.save("objects.npy", np.array([Touches()]))
    np.savez("objects.npz", inputs=np.array([Touches()]))
    (folder / "pickle.npy").write_bytes(pickle.dumps(Touches()))
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-3])
    for name in ("objects.npy", "objects.npz", "pickle.npy", "short.npy"):
        assert f"cannot read '{name}'" in run("--input", name).err
    assert not (folder / "unpickled").exists()


def test_a_program_is_called_many_times_and_shares_nothing(engine):
    module = quantdialect.parse(MODEL)
    before = quantdialect.print_module(module)
    program = Program(module, engine=engine)
    frozen = np.broadcast_to(X[:1], (2, 2))
    results = [program(X, CODES), program(frozen, CODES), program(X[1:], CODES[1:])]
    del program
    assert_same(results[0][1], Y)
    assert_same(results[1][0], [Q[0], Q[0]])
    assert_same(results[2][1], Y[1:])
    assert quantdialect.print_module(module) == before

    identity = quantdialect.parse(
        "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"
    )
    x = np.float32([1, 2])
    Program(identity, engine=engine)(x)[:] = 0
    assert x.tolist() == [1, 2]


def test_a_slow_step_shows_progress_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress("compiling"):
        time.sleep(0.05)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.progress("compiling"):
        while "compiling... " not in sys.stderr.getvalue():
            time.sleep(0.01)
    assert capsys.readouterr().err.endswith(progress.CLEAR_LINE)
