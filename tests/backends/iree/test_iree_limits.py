"""More operands and readers than one of IREE's dispatches takes."""

import numpy as np
import pytest

import quantdialect
from quantdialect import Program

from support import assert_same, onnx_model, run_in_onnx_runtime

pytest.importorskip("iree.compiler")

MANY = 33


def check_against_onnx_runtime(model, inputs, path):
    path.write_bytes(model.SerializeToString())
    results = Program(quantdialect.load(path), engine="iree").run(inputs)
    assert_same(results, run_in_onnx_runtime(model, inputs))


@pytest.mark.long
def test_a_layer_with_many_padded_readers(tmp_path):
    random = np.random.default_rng(0)
    constants = {f"w{n}": random.integers(-60, 60, (4, 4, 3, 3), "i1") for n in range(MANY)}
    constants |= {"s": np.float32(0.05), "z": np.uint8(120), "t": np.float32(4e-3), "u": np.int8(0)}
    nodes = [("QLinearConv", "x s z w0 t u s z", "a", {})]
    outputs = [f"y{n}" for n in range(MANY)]
    for n, output in enumerate(outputs):
        nodes.append(("QLinearConv", f"a s z w{n} t u s z", output, {"pads": [1] * 4}))
    inputs = {"x": random.integers(0, 256, (1, 4, 8, 8), "u1")}
    model = onnx_model(nodes, inputs, outputs, constants)
    check_against_onnx_runtime(model, inputs, tmp_path / "m.onnx")


@pytest.mark.parametrize("batch", [3, "N"])
def test_a_sum_of_many_inputs(tmp_path, batch):
    terms = np.random.default_rng(0).integers(0, 99, (MANY, 3, 4)).astype("f4")
    inputs = {f"x{n}": term for n, term in enumerate(terms)}
    types = dict.fromkeys(inputs, ("f4", [batch, 4]))
    model = onnx_model([("Sum", " ".join(inputs), "y", {})], types, ["y"], {})
    check_against_onnx_runtime(model, inputs, tmp_path / "m.onnx")


@pytest.mark.long
def test_a_loop_with_many_results():
    def listed(item, count=MANY):
        return ", ".join(item.format(n) for n in range(count))

    types = listed("tensor<5xi32>")
    sums = "\n".join(f"%s{n + 1} = arith.addi %s{n}, %a{n} : i32" for n in range(MANY))
    text = f"""func.func @main(%x: tensor<5xi32>) -> ({types}) {{
      %y:{MANY} = linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [{listed("affine_map<(i) -> (i)>")}]}} outs({listed("%x")} : {types}) {{
      ^bb0({listed("%a{}: i32")}):
        %s0 = arith.constant 0 : i32
        {sums}
        linalg.yield {listed("%s{}")} : {listed("i32")}
      }} -> ({types})
      return {listed("%y#{}")} : {types}
    }}"""
    x = np.arange(5, dtype="i4")
    assert_same(Program(quantdialect.parse(text), engine="iree")(x), np.outer(range(MANY), x))
