"""What a failed download or checkout leaves behind is named, in place of any kind of file."""

import pytest

from support import opt_command, run_command

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 12345\n"
TEXTS = [
    (POINTER, "Git LFS pointer"),
    ("\ufeff" + POINTER.replace("\n", "\r\n"), "Git LFS pointer"),
    ("\n\n\n<!doctype html>\n<html>Sign in</html>", "web page (HTML)"),
    ('<HTML lang="en"><BODY>404</BODY></HTML>', "web page (HTML)"),
    ('<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "web server's error"),
    ("Entry not found", "web server's error"),
    ("404: Not Found\n", "web server's error"),
    ('{"error":"Repository not found"}', "web server's error"),
]


@pytest.mark.parametrize("suffix", [".mlir", ".onnx", ".tflite", ".vmfb", ".npy", ".npz"])
def test_a_placeholder_is_named(tmp_path, suffix):
    path, model = tmp_path / f"file{suffix}", tmp_path / "model.mlir"
    model.write_text("func.func @main(%x: f32) -> f32 { return %x : f32 }")
    for text, name in TEXTS:
        path.write_bytes(text.encode())
        if suffix in (".npy", ".npz"):
            outcomes = [run_command(model, "--input", path)]
        else:
            outcomes = [run_command(path), *([] if suffix == ".vmfb" else [opt_command(path)])]
        for code, _, err in outcomes:
            assert (code, err.count("\n")) == (1, 1)
            assert f"'{path}': it is a {name}" in err
