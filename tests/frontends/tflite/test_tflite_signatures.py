"""Choosing a signature, and binding by its names, against LiteRT's signature runner."""

import numpy as np
import pytest
from tflite_models import Model, Tensor, litert, pack, schema

import quantdialect
from quantdialect import Program, QuantError

from support import opt_command, run_command

A, B = np.float32([[10, 20]]), np.float32([[1, 2]])


def signature(key, graph=0, **outputs):
    def entries(numbers):
        return [schema.TensorMapT(name=name, tensorIndex=n) for name, n in numbers.items()]

    outputs = outputs or {"first": 3, "second": 2}
    return schema.SignatureDefT(entries({"a": 1, "b": 0}), entries(outputs), key, graph)


def saved(path, *signatures, names=("in_b:0", "in_a:0")):
    """Two graphs, which list their inputs and results in another order than a signature does."""
    graphs = []
    for kinds in ("SUB", "MUL"), ("MUL", "SUB"):
        m = Model()
        b, a = m.input(B, name=names[0]), m.input(A, name=names[1])
        for kind in kinds:
            m.op(kind, [a, b], Tensor([1, 2], np.float32))
        graphs.append(m.tables())
    tables, other = graphs
    for operator in other.subgraphs[0].operators:
        operator.opcodeIndex += len(tables.operatorCodes)
    tables.operatorCodes += other.operatorCodes
    tables.subgraphs += other.subgraphs
    tables.signatureDefs = signatures
    path.write_bytes(pack(tables))
    return path


def expected(path, key=None):
    return litert.Interpreter(str(path)).get_signature_runner(key)(a=A, b=B)


def by_name(program):
    results = dict(zip(program.result_names, program.run({"a": A, "b": B}), strict=True))
    return {key: results[name] for key, name in program.result_aliases.items()}


@pytest.mark.parametrize("key", [None, "encode", "only one", "serving_default"])
def test_function_chooses_a_signature(key, tmp_path):
    signatures = signature("encode"), signature("only one", y=3), signature("serving_default", 1)
    path = saved(tmp_path / "m.tflite", *signatures)
    program = Program(path, key)
    np.testing.assert_equal(by_name(program), wanted := expected(path, key or "serving_default"))
    assert len(program.result_names) == len(wanted)


def test_a_lone_signature_need_not_be_of_the_first_graph(tmp_path):
    path = saved(tmp_path / "m.tflite", signature("predict", 1))
    np.testing.assert_equal(by_name(Program(path, "main")), expected(path))


def test_no_signature_is_guessed(tmp_path):
    path = saved(tmp_path / "m.tflite", signature("encode"), signature("decode", 1))
    with pytest.raises(QuantError, match="choose one with --function: 'encode', 'decode'"):
        Program(path)
    with pytest.raises(QuantError, match=r"no function @train .* are 'encode', 'decode'"):
        Program(path, "train")
    module = quantdialect.parse(opt_command(path, "--function", "decode").out)
    np.testing.assert_equal(by_name(Program(module)), expected(path, "decode"))


def test_a_compiled_module_keeps_the_names(tmp_path):
    pytest.importorskip("iree.compiler")
    path = saved(tmp_path / "m.tflite", signature("encode"), signature("decode", 1))
    quantdialect.compile_model(path, tmp_path / "m.vmfb", function="decode")
    np.testing.assert_equal(by_name(Program(tmp_path / "m.vmfb")), expected(path, "decode"))


@pytest.mark.parametrize("names", [("in_b:0", "in_a:0"), ("a", "b"), ("same", "same")])
def test_files_bind_by_the_signatures_names(names, tmp_path):
    path = saved(tmp_path / "m.tflite", signature("serving_default"), names=names)
    np.savez(tmp_path / "x.npz", a=A, b=B)
    np.savez(tmp_path / "y.npz", **expected(path))
    outcome = run_command(path, "--input", tmp_path / "x.npz", "--expect", tmp_path / "y.npz")
    assert outcome.out.count("0 of 2 values differ") == 2


def test_tensor_names_and_places_work_too(tmp_path):
    path = saved(tmp_path / "m.tflite", signature("serving_default"))
    program = Program(path, shapes={"a": [3, 2]})
    assert program.input_names == ("in_b:0", "in_a:0")
    a = np.tile(A, (3, 1))
    for results in program(B, a), program(B, a=a), program(b=B, **{"in_a:0": a}):
        np.testing.assert_array_equal(results, [a - B, a * B])
    with pytest.raises(QuantError, match="'a' and 'in_a:0' name the same tensor"):
        program(b=B, a=a, **{"in_a:0": a})
