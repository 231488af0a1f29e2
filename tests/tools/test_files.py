"""No command loses a file or leaves a draft, and `-` is standard output."""

import io
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from c_support import STRICT

from quantdialect.support.files import replacing

from support import SCRIPTS, compile_command, opt_command, outside, run_command

ONE = "func.func @main() -> i8 {\n%x = arith.constant 7 : i8\nreturn %x : i8\n}"
TWO = ONE.replace("-> i8", "-> (i8, i8)").replace("%x : i8", "%x, %x : i8, i8")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_header_from_elsewhere_is_kept(is_linked, tmp_path):
    (tmp_path / ("mine.h" if is_linked else "net.h")).write_text("int classify(void);\n")
    if is_linked:
        os.symlink("mine.h", "net.h")
    before = contents(tmp_path)
    outcome = compile_command("-", "-o", "net.c", stdin=ONE)
    assert (outcome.code, contents(tmp_path)) == (1, before)
    assert "did not write" in outcome.err


@pytest.mark.parametrize("old", [b"", b"\xef\xbb\xbf/* Written by quant-compile. */\r\nold\r\n"])
def test_our_own_header_is_replaced(old, tmp_path):
    (tmp_path / "net.h").write_bytes(old)
    for _ in range(2):
        assert compile_command("-", "-o", "net.c", stdin=ONE).code == 0
    assert "int net_run(" in (tmp_path / "net.h").read_text()


@pytest.mark.parametrize(
    ("weights", "command", "arguments"),
    [
        ("w.bin", opt_command, ["m.onnx", "-o", "w.bin"]),
        ("w.bin", opt_command, ["m.onnx", "-o", "link"]),
        ("w.bin", opt_command, ["m.onnx", "-o", "blob"]),
        ("w.bin", run_command, ["m.onnx", "--output", "./w.bin"]),
        ("w.bin", run_command, ["-", "--report", "--reference", "m.onnx", "--output", "w.bin"]),
        ("w.vmfb", compile_command, ["m.onnx", "-o", "w.vmfb"]),
        ("w.h", compile_command, ["m.onnx", "-o", "w.c"]),
    ],
)
def test_what_a_model_is_made_of_is_kept(weights, command, arguments, tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g() => (float[4] y) { y = Neg(w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, np.float32), "w"))
    onnx.save(model, "blob", save_as_external_data=True, location=weights, size_threshold=0)
    os.symlink("blob", "m.onnx")
    os.symlink(weights, "link")
    before = contents(tmp_path)
    outcome = command(*arguments, stdin=ONE)
    assert (outcome.code, contents(tmp_path)) == (1, before)
    assert "would be lost" in outcome.err


def write_and_signal(before, inside):
    script = f"""if True:
        import os, signal
        from quantdialect.support.files import replacing_all
        {before}
        with replacing_all(["a", "b"]) as files:
            for file in files:
                file.write(b"new")
            {inside}
    """
    return -subprocess.run([sys.executable, "-c", script], check=False).returncode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_while_writing_leaves_nothing(number, tmp_path):
    (tmp_path / "a").write_text("old")
    assert write_and_signal("", f"signal.raise_signal({number})") == number
    assert contents(tmp_path) == {"a": b"old"}


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_between_two_files_waits_for_the_second(number, tmp_path):
    hook = f"move = os.replace; os.replace = lambda *x: (move(*x), signal.raise_signal({number}))"
    # Under nohup, SIGHUP starts out ignored.
    assert write_and_signal(f"signal.signal({number}, signal.SIG_DFL); {hook}", "") == number
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


def test_a_file_system_without_nameless_files_gets_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with replacing("a") as file:
        file.write(b"new")
        assert not os.listdir()
    assert contents(tmp_path) == {"a": b"new"}


def test_a_read_only_file_is_kept(tmp_path):
    (tmp_path / "a").touch(0o444)
    assert "Permission denied" in opt_command("-o", "a", stdin=ONE).err
    assert contents(tmp_path) == {"a": b""}


def test_standard_output_is_appended_to_and_not_replaced(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("ab") as file:
        command = [SCRIPTS / "quant-opt", "-o", "/dev/stdout"]
        subprocess.run(command, input=ONE.encode(), stdout=file, check=True)
    assert log.read_text() == "earlier\n" + opt_command(stdin=ONE).out


def test_results_go_to_standard_output(tmp_path):
    np.save("seven.npy", np.int8(7))
    one = outside("quant-run", "-", "--output", "-", "--expect", "seven.npy", stdin=ONE)
    assert one.out.encode("latin-1") == contents(tmp_path)["seven.npy"]
    assert "0 of 1 values differ" in one.err
    two = outside("quant-run", "-", "--output", "-", stdin=TWO)
    assert [*np.load(io.BytesIO(two.out.encode("latin-1"))).values()] == [7, 7]
    assert "needs a file" in run_command("-", "--output", "-", "--json", stdin=ONE).err
    assert os.listdir() == ["seven.npy"]


def test_c_goes_to_standard_output():
    outcome = compile_command("-", "-o", "-", stdin=ONE)
    assert (outcome.err[:4], os.listdir()) == ("RAM:", [])
    main = "int main(void) { int8_t y[NET_OUTPUT_SIZE]; return net_run(y, 0) || *y != 7; }\n"
    outside("gcc", *STRICT, "-xc", "-", "-o", "main", stdin=outcome.out + main)
    outside(os.path.abspath("main"))
