"""Weights in a file beside the model, as people really keep them."""

import os
import shutil

import numpy as np
import pytest

from quantdialect import Program, QuantError

from support import onnx_model

onnx = pytest.importorskip("onnx")

from quantdialect.frontends.onnx import external_files  # noqa: E402

X = np.float32([1, 2, 3, 4])
CONSTANTS = {"keep": [True, False, True, True], "other": np.float32([5, 6, 7, 8])}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "blobs").mkdir()
    model = onnx_model([("Where", "keep x other", "y", {})], {"x": X}, ["y"], CONSTANTS)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **options)
    return folder


def check(path):
    assert Program(path)(X).tolist() == [1, 6, 3, 4]


def test_a_hugging_face_cache(folder, tmp_path):
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    for name, blob in (("model.onnx", "1111"), ("weights", "2222")):
        (folder / name).rename(folder / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    check(path := snapshot / "model.onnx")
    assert external_files(path.read_bytes(), str(path)) == [str(snapshot / "weights")]


def test_other_links_and_a_bare_name(folder, tmp_path, monkeypatch):
    os.link(folder / "weights", tmp_path / "backup")
    (tmp_path / "latest").symlink_to(folder)
    check(tmp_path / "latest" / "model.onnx")
    (tmp_path / "alone.onnx").symlink_to(folder / "model.onnx")
    check(tmp_path / "alone.onnx")
    monkeypatch.chdir(folder)
    check("model.onnx")


@pytest.mark.parametrize("location", ["../copy", "{}/copy", "link"])
def test_no_file_outside_the_folder_is_read(folder, tmp_path, location):
    shutil.copy(folder / "weights", tmp_path / "copy")
    (folder / "link").symlink_to(tmp_path / "copy")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(QuantError, match="leads outside the model's folder"):
        Program(folder / "model.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no file '.*weights'"),
        (bytes(10), "weights' is cut off: it has 10 of 20 bytes"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 20\n", "weights': it is a Git LFS"),
        (b"<!DOCTYPE html><html>Sign in</html>", "weights': it is a web page"),
    ],
)
def test_weights_that_did_not_arrive(folder, content, cause):
    (folder / "weights").unlink()
    if content:
        (folder / "weights").write_bytes(content)
    with pytest.raises(QuantError, match=cause):
        Program(folder / "model.onnx")


@pytest.mark.parametrize("content", [None, np.float32([9, 9]).tobytes()])
def test_new_sizes_never_get_other_weights(tmp_path, content):
    # A backward Slice needs fixed sizes.
    nodes = [("Slice", "x last start first last", "r", {}), ("Shape", "r", "size", {})]
    nodes += [("Tile", "w size", "y", {})]
    constants = {
        "w": X[:2],
        "last": np.int64([-1]),
        "start": np.int64([-99]),
        "first": np.int64([0]),
    }
    model = onnx_model(nodes, {"x": (np.float32, ["n"])}, ["y"], constants)
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", **options)
    program = Program(tmp_path / "model.onnx")
    assert program(X[:1]).tolist() == [1, 2]
    assert program(X[:2]).tolist() == [1, 2, 1, 2]
    (tmp_path / "weights").rename(tmp_path / "old")
    if content:
        (tmp_path / "weights").write_bytes(content)
    assert program(X[:1]).tolist() == [1, 2]
    with pytest.raises(QuantError, match="weights' has changed or gone since the model was loaded"):
        program(X[:3])
