"""The files of TensorFlow, LiteRT and torch-mlir."""

import re
from collections import Counter

import numpy as np
import pytest

from support import DATA, ROOT, Function, opt, outside, uniform

FILES = sorted(
    [
        *DATA.glob("litert/*.generic.mlir"),
        *DATA.glob("stablehlo/*.generic.mlir"),
        *DATA.glob("tensorflow/*.mlir"),
        *ROOT.glob("examples/tf_*.mlir"),
    ]
)
IMPORTED = re.compile(
    r"tf\.(FakeQuant|QuantizeAndDequantize|Const|Identity)|tfl\.(quantize|dequantize|pseudo_qconst)"
    r"|stablehlo\.uniform_|quantization\.|quantfork\."
)


def judged(text, *flags):
    flags = "--allow-unregistered-dialect", "--mlir-print-op-generic", *flags
    return outside("mlir-opt-22", *flags, stdin=text).out


def foreign_ops(text):
    return Counter(re.findall(r'"((?:tf|tfl|stablehlo|quantization|quantfork)\.\w+)"\(', text))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_round_trip_and_import(path):
    text = path.read_text()
    before, after = foreign_ops(text), foreign_ops(imported := opt(text, "--import-quant-ops"))
    left = {"tf.FakeQuantWithMinMaxVars": 1} if "variable" in path.name else {}
    assert after == {op: n for op, n in before.items() if not IMPORTED.match(op)} | left
    assert judged(opt(text)) == judged(opt(text, "--mlir-print-op-generic")) == judged(text)
    # MLIR 22 no longer has quant.stats.
    if "quant.stats" not in imported:
        assert foreign_ops(judged(imported)) == after


def test_forward_location_aliases_are_kept():
    def locations(text):
        printed = judged(text, "--mlir-print-debuginfo", "--mlir-print-local-scope")
        return [line[line.index(" loc(") :] for line in printed.split("\n") if '= "tf.' in line]

    text = (DATA / "tensorflow/tf_fq_qat_dense_loc.mlir").read_text()
    assert locations(opt(text, "--mlir-print-debuginfo")) == locations(text) != []


def test_each_producer_keeps_its_rounding(engine):
    f = Function()

    def foreign(name, value, element):
        type = value.with_element(element)
        return f.op(f'"{name}"({value.name}) : ({value.type}) -> {type}', type)

    x, type = f.argument(np.float32([0.5, 1.5, 2.5, -0.5])), uniform("i8", "f32", 1, 1)
    for quantize, dequantize, codes in [
        ("tfl.quantize", "tfl.dequantize", [2, 3, 4, 0]),
        ("stablehlo.uniform_quantize", "stablehlo.uniform_dequantize", [2, 2, 4, 0]),
        ("quantization.qcast", "quantization.dcast", [1, 3, 3, 1]),
        ("quantfork.qcast", "quantfork.dcast", [1, 3, 3, 1]),
    ]:
        f.expect(quantized := foreign(quantize, x, type), codes)
        f.expect(foreign(dequantize, quantized, "f32"), np.subtract(codes, 1))
    weights = f.op(
        '"tfl.pseudo_qconst"() {value = dense<[2, 4, 0, -2]> : tensor<4xi8>}'
        f" : () -> tensor<4x{type}>",
        f"tensor<4x{type}>",
    )
    # Between integers the kernel is fixed point, whose ties go up here.
    f.expect(foreign("tfl.quantize", weights, uniform("u8", "f32", 2, 128)), [129, 130, 128, 127])
    halves = np.float16([0.1, -65504, np.inf, 6e-8])
    f.expect(foreign("tfl.dequantize", f.argument(halves), "f32"), halves)
    attribute = "{value = dense<[0.4, 7.0]> : tensor<2xf32>}"
    floats = f.op(f'"tfl.pseudo_const"() {attribute} : () -> tensor<2xf32>', "tensor<2xf32>")
    f.expect(foreign("tfl.quantize", floats, type), [1, 8])
    f.check(engine)
