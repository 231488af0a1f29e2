"""Syntax that only MLIR's own parser knows, and ops that xDSL has only for scalars."""

import re
import sys

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import DATA, Function, assert_same, opt, opt_command, outside, uniform

pytest.importorskip("iree.compiler")
RANDOM = np.random.default_rng(0)


def test_forms_of_linalg_that_xdsl_lacks():
    f = Function()

    def expect(op, inputs, expected, suffix="-> $T"):
        names, types = (", ".join(column) for column in zip(*map(f.argument, inputs), strict=True))
        name, type = f.constant(np.zeros_like(expected))
        text = f"linalg.{op} ins({names} : {types}) outs({name} : {type}) {suffix}"
        f.expect(f.op(text.replace("$T", type), type), expected)

    a, b = np.float32(RANDOM.integers(-9, 9, (2, 2, 3, 3)))
    expect("batch_matmul", [a, b], a @ b)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "m, n"))
    expect(f"matmul indexing_maps = [{maps}]", [a[0], b[0]], a[0] @ b[0].T)
    expect("reduce { arith.addf }", [a], a.sum(1), "dimensions = [1]")
    image, filter = a[None], b[:, :2]
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 2), (1, 2))
    expect(
        "depthwise_conv_2d_nhwc_hwc",
        [image, filter],
        np.einsum("nhwcyx,yxc->nhwc", windows, filter),
    )
    f.check()


def test_our_own_ops_may_stand_beside_them():
    program = Program(
        quantdialect.parse("""
      !t = tensor<1x2x2xf32>
      !q = tensor<1x2x2x!quant.uniform<i8:f32, 2.0>>
      func.func @main(%x: !t) -> !t {
        %a = quant.const_fake_quant %x {min = 0.0 : f32, max = 15.0 : f32,
                                        num_bits = 4} : !t  // whole numbers
        %b = linalg.batch_matmul ins(%a, %a : !t, !t) outs(%a : !t) -> !t
        %q = quant.qcast %b {rounding = "up"} : !t to !q
        %r = qnn.add %q, %q : (!q, !q) -> !q
        %y = mhlo.uniform_dequantize %r : (!q) -> !t
        return %y : !t
      }""")
    )
    assert_same(program(x=np.float32([[[0.9, 2.2], [-1, 3]]])), [[[4, 20], [0, 24]]])


def test_both_forms_of_one_export_read_alike():
    path = DATA / "stablehlo/onnx_mlp_int8_pairs.stablehlo.mlir"
    assert opt(path.read_text()) == opt(path.with_suffix(".generic.mlir").read_text())


_FILE = """// é loc(
#here = loc("model.py":70:7)
func.func @main(%x: tensor<2xf32> loc("x")) -> tensor<2xf32> {
  %a = stablehlo.abs %x : tensor<2xf32> loc("a)"(#here))
  "test.op"() {s = "é"} : () -> () BAD loc(#here)
  return %a : tensor<2xf32>
}"""


@pytest.mark.parametrize(
    ("bad", "offset", "message"),
    [
        ("%b = stablehlo.abs %c : tensor<2xf32>", 19, "use of undeclared SSA value name"),
        ("%b = mhlo.abs %c : tensor<2xf32>", 14, "use of undeclared SSA value name"),
        ("%b = stablehlo.abs %x : tensor<2xf33>", 33, "expected non-function type"),
        ("%b = stablehlo.asb %x : tensor<2xf32>", 5, "custom op 'stablehlo.asb' is unknown"),
        ("%b = stablehlo.abs %x : (tensor<2xf32>) -> tensor<3xf32>", 5, "'stablehlo.abs' op"),
        ('%b = "quant.pack"(%x) : (tensor<2xf32>) -> f32', 5, "'quant.pack'"),
        ('"test.op"() {a = dense<1> : tensor<1xi128>} : () -> ()', 0, "i128"),
    ],
)
def test_errors_have_their_place_in_the_file(bad, offset, message):
    outcome = opt_command("--allow-unregistered-dialect", stdin=_FILE.replace("BAD", bad))
    assert outcome.code == 1
    headline, excerpt, _ = outcome.err.splitlines()
    assert headline.startswith(f"<stdin>:5:{36 + offset}: error: ")
    assert message in headline
    assert bad in excerpt


def test_locations_are_kept():
    printed = opt(
        _FILE.replace("BAD", ""), "--allow-unregistered-dialect", "--mlir-print-debuginfo"
    )
    assert re.search(r'stablehlo.abs.*loc\("a\)"\("model.py":70:7\)\)', printed)


def test_aliases_that_double_are_refused():
    aliases = "\n".join(f"#a{n + 1} = [#a{n}, #a{n}]" for n in range(60))
    with pytest.raises(QuantError, match="expands to over 1 MB"):
        quantdialect.parse(f"{_FILE.replace('BAD', '')}\n#a0 = 1\n{aliases}")


def test_casts_comparisons_and_selects_on_whole_tensors(engine):
    program = Program(
        quantdialect.parse("""
      func.func @main(%x: tensor<?xf32>, %n: tensor<?xi8>) -> (tensor<?xi32>, tensor<?xi1>) {
        %real = arith.uitofp %n : tensor<?xi8> to tensor<?xf32>
        %is_less = arith.cmpf olt, %x, %real : tensor<?xf32>
        %whole = arith.fptosi %x : tensor<?xf32> to tensor<?xi32>
        %wide = arith.extsi %n : tensor<?xi8> to tensor<?xi32>
        %chosen = arith.select %is_less, %whole, %wide : tensor<?xi1>, tensor<?xi32>
        %narrow = arith.trunci %whole : tensor<?xi32> to tensor<?xi8>
        %is_same = arith.cmpi eq, %narrow, %n : tensor<?xi8>
        return %chosen, %is_same : tensor<?xi32>, tensor<?xi1>
      }"""),
        engine=engine,
    )
    chosen, is_same = program(np.float32([-2.7, 255.5, 100]), np.int8([1, -1, -3]))
    assert (chosen.tolist(), is_same.tolist()) == ([-2, -1, 100], [False, True, False])


@pytest.mark.parametrize("is_generic", [False, True])
def test_what_mlir_lowers_casts_to_runs(is_generic, monkeypatch):
    """MLIR truncates, so the inputs are on the grid."""
    f, codes = Function(), RANDOM.integers(0, 8, (2, 4), np.int8)
    for sizes, storage, scales, zero_points, blocks in [
        ("2x4", "u8", 0.5, 3, ""),
        ("?x4", "i8<-8:7>", 0.5, 3, ""),
        ("*", "i8", 0.25, 0, ""),
        ("?x4", "i8", [0.5, 1, 2, 4], [0, 1, 2, 3], 1),
        ("*", "i8", [0.5, 1, 2, 4], [0, 1, 2, 3], 1),
        ("2x4", "i8", [[0.5, 2]], [[0, 0]], "{1:2}"),
    ]:
        repeats = 2 if blocks == "{1:2}" else 1
        grid = (np.repeat(part, repeats) for part in (zero_points, scales))
        x = np.float32((codes - next(grid)) * next(grid))
        element = uniform(storage, "f32", scales, zero_points, blocks)
        f.expect(f.cast("qcast", f.argument(x, f"tensor<{sizes}xf32>"), element), codes)
        stored = codes.astype(np.uint8) if storage == "u8" else codes
        f.expect(f.cast("dcast", f.argument(stored, f"tensor<{sizes}x{element}>"), "f32"), x)
    lowered = outside("mlir-opt-22", "--lower-quant-ops", stdin=str(f)).out
    if is_generic:
        monkeypatch.setitem(sys.modules, "iree.compiler.tools.binaries", None)
        assert "install quantdialect[iree]" in opt_command(stdin=lowered).err
        lowered = outside("mlir-opt-22", "--mlir-print-op-generic", stdin=lowered).out
    results = Program(quantdialect.parse(opt(lowered))).run(f.inputs)
    for actual, expected in zip(results, f.expected, strict=True):
        assert_same(actual, expected)
