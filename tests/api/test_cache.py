"""The cache of compiled modules, and modules saved as files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError, QuantWarning
from quantdialect.backends.iree.compiler import CompilerInput
from quantdialect.backends.iree.target import find_target
from quantdialect.execution.engines import Engine
from quantdialect.frontends.formats import ModelFormat
from quantdialect.support.cache import Cache, key_of

from support import assert_same, onnx_model

X = np.arange(8192, dtype=np.float32)


class Compiling(Exception):
    pass


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("QUANTDIALECT_CACHE")
    monkeypatch.setenv("QUANTDIALECT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def save(weights, **options):
    model = onnx_model([("Add", "x w", "y", {})], {"x": X}, ["y"], {"w": weights})
    pytest.importorskip("onnx").save(model, "m.onnx", **options)


def no_compiling():
    return mock.patch.object(CompilerInput, "compile", side_effect=Compiling)


def test_a_model_is_compiled_again_only_if_something_changed(folder, monkeypatch):
    pytest.importorskip("iree.compiler")
    save(X)
    assert_same(Program("m.onnx", engine="iree")(X), 2 * X)
    shutil.copy("m.onnx", "copy.onnx")
    with no_compiling():
        with mock.patch.object(ModelFormat, "import_model", side_effect=AssertionError):
            assert_same(Program("copy.onnx", engine="iree", threads=1)(x=X), 2 * X)
        for change in ({"fuse": True}, {"rounding": "up"}, {"runtime": "litert"}, {"cache": False}):
            with pytest.raises(Compiling):
                Program("m.onnx", engine="iree", **change)
        changes = [
            mock.patch.object(Engine, "target", find_target("cpu", None, "generic")),
            mock.patch("quantdialect.support.cache._product", return_value=b"another release"),
            mock.patch.dict(os.environ, QUANTDIALECT_CACHE="off"),
        ]
        for change in changes:
            with change, pytest.raises(Compiling):
                Program("m.onnx", engine="iree")
        save(X + (X == 5000))
        with pytest.raises(Compiling):
            Program("m.onnx", engine="iree")


def test_weights_in_another_file_are_part_of_the_key(folder):
    pytest.importorskip("iree.compiler")
    save(X, save_as_external_data=True, location="weights")
    Program("m.onnx", engine="iree")
    with no_compiling():
        assert_same(Program("m.onnx", engine="iree")(X), 2 * X)
        (X + (X == 5000)).tofile("weights")
        with pytest.raises(Compiling):
            Program("m.onnx", engine="iree")


def test_a_warning_is_given_every_time(folder):
    pytest.importorskip("iree.compiler")
    module = quantdialect.parse("""func.func @main(%x: f32) -> f32 {
      %y = quant.const_fake_quant %x {min = 1.0 : f32, max = 4.0 : f32, num_bits = 2} : f32
      return %y : f32
    }""")
    (folder.parent / "m.onnx").touch()
    with mock.patch.object(ModelFormat, "import_model", return_value=module):
        with pytest.warns(QuantWarning, match="misses zero"):
            Program("m.onnx", engine="iree")
        with no_compiling(), pytest.warns(QuantWarning, match="misses zero"):
            assert Program("m.onnx", engine="iree")(9) == 3


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache, (key, other) = Cache(tmp_path, 1000), (key_of([b"a", b"b"]), key_of([b"ab"]))
    cache.put(key, b"contents")
    assert (cache.get(key), cache.get(other)) == (b"contents", None)
    whole = cache.path_of(key).read_bytes()
    cache.path_of(other).write_bytes(whole)
    assert cache.get(other) is None
    for damaged in (b"", whole[:-1], whole[:-1] + b"!"):
        cache.path_of(key).write_bytes(damaged)
        assert cache.get(key) is None


def test_the_oldest_entries_go_and_other_files_stay(tmp_path):
    cache, keys = Cache(tmp_path, 1000), [key_of([bytes(n)]) for n in range(5)]
    others = [tmp_path / "notes.txt", tmp_path / ("0" * 64)]
    for path in others:
        path.write_bytes(bytes(5000))
    for key in keys[:3]:
        cache.put(key, bytes(280))
    for age, path in enumerate([*others, *map(cache.path_of, keys[:3])]):
        os.utime(path, (age, age))
    cache.get(keys[0])
    cache.put(keys[3], bytes(280))
    cache.put(keys[4], bytes(1000))
    assert {*tmp_path.iterdir()} == {*others, *(cache.path_of(keys[n]) for n in (0, 2, 3))}


def test_writers_and_readers_never_see_half_an_entry(tmp_path):
    cache, key = Cache(tmp_path, 1 << 20), key_of([])
    versions = [bytes([number]) * 200_000 for number in range(4)]

    def work(data):
        cache.put(key, data)
        return cache.get(key)

    with ThreadPoolExecutor(4) as pool:
        assert {*pool.map(work, versions * 20)} <= {*versions}


def test_a_folder_that_cannot_be_used_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file" / "cache", 1000)
    cache.put(key_of([]), b"contents")
    assert cache.get(key_of([])) is None


def test_a_saved_module_checks_what_it_is_given(tmp_path):
    pytest.importorskip("iree.compiler")
    from quantdialect.execution.bytecode import compile_bytecode
    from quantdialect.execution.entry import Entry

    text = """func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?x!q> {
      %sum = arith.addf %a, %b : tensor<?xf32>
      %q = quant.qcast %sum : tensor<?xf32> to tensor<?x!q>
      return %q : tensor<?x!q>
    }""".replace("!q", "!quant.uniform<u8:f32, 0.5>")
    entry, path = Entry(quantdialect.parse(text)), tmp_path / "f.vmfb"
    entry.lower()
    path.write_bytes(bytecode := compile_bytecode(entry))
    program = Program(path)
    assert program(b=[1, 99], a=[0, 1]).tolist() == [2, 200]
    with pytest.raises(QuantError, match=r"operands have shapes \[1\] and \[2\]"):
        program([1], [1, 2])
    with pytest.raises(QuantError, match="compiled already"):
        Program(path, runtime="litert")
    other = find_target("cpu", "riscv64")
    with (
        mock.patch("quantdialect.execution.bytecode.find_target", return_value=other),
        pytest.raises(QuantError, match="is for another processor"),
    ):
        Program(path)
    for damaged in (b"", b"text", bytecode[: len(bytecode) // 2], bytecode[:-600]):
        path.write_bytes(damaged)
        with pytest.raises(QuantError, match="cannot load"):
            Program(path)
