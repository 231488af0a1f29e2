"""No bit of a constant changes on its way through, as judged by mlir-opt-22."""

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType, i8
from xdsl.parser import Parser
from xdsl.printer import Printer

import quantdialect
from quantdialect.text.dense import dense_to_array

from effort import ROUNDS
from support import Function, opt, outside, tensor, uniform

FLOAT_BITS = {
    "f16": 16,
    "bf16": 16,
    "f32": 32,
    "f64": 64,
    "f8E4M3FN": 8,
    "f8E5M2": 8,
    "f4E2M1FN": 4,
}
INTEGER_BITS = {f"i{bits}": bits for bits in (1, 2, 4, 7, 8, 12, 16, 24, 32, 33, 64)}
INTEGER_BITS |= {"ui4": 4, "ui8": 8, "si8": 8, "ui64": 64, "index": 64}
DECIMALS = ["0.0", "-0.0", "16777216.0", "1.0e-45", "0.1", "-3.4028235e38", "65504.0", "1.5", "7."]


def nested(words, shape):
    return str(np.reshape(words, shape).tolist()).replace("'", "")


@st.composite
def constants(draw):
    element, bits = draw(st.sampled_from([*FLOAT_BITS.items(), *INTEGER_BITS.items()]))
    shape = draw(st.sampled_from([(), (1,), (2,), (3, 3), (17,), (2, 60), (0,), (5000,)]))
    form, count = draw(st.sampled_from(["list", "list", "splat", "hex"])), int(np.prod(shape))
    random, top = np.random.default_rng(draw(st.integers(0, 2**32))), 1 << (bits - 1)
    edges = [0, top, top - 1, 2 * top - 1, top >> 1, 1, 0x7F8 << bits >> 12, 0xFF8 << bits >> 12]
    pool = draw(
        st.lists(st.sampled_from(edges) | st.integers(0, 2 * top - 1), min_size=1, max_size=6)
    )
    patterns = [pool[i] for i in random.integers(len(pool), size=max(count, 1))]
    if element == "i1":
        words = ["true" if pattern else "false" for pattern in patterns]
    elif element in INTEGER_BITS:
        words = [str(p if element[0] == "u" else (p ^ top) - top) for p in patterns]
    elif bits >= 16 and draw(st.booleans()):
        words = list(
            random.choice(draw(st.lists(st.sampled_from(DECIMALS), min_size=1)), len(patterns))
        )
    else:
        words = [hex(pattern) for pattern in patterns]
    if count == 0:
        literal = ""
    elif form == "hex" and element == "i1":
        literal = f'"0x{np.packbits(patterns, bitorder="little").tobytes().hex()}"'
    elif form == "hex":
        literal = f'"0x{b"".join(p.to_bytes(-(-bits // 8), "little") for p in patterns).hex()}"'
    else:
        literal = words[0] if form == "splat" else nested(words, shape)
    scalar = f", scalar = {words[0]}" + f" : {element}" * (element != "i1")
    return (
        f'"sample.op"() {{value = dense<{literal}> : {tensor(shape, element)}{scalar}}} : () -> ()'
    )


def as_mlir_prints(text):
    flags = "--allow-unregistered-dialect", "--mlir-print-op-generic"
    return outside("mlir-opt-22", *flags, stdin=text).out.split("\n")


@pytest.mark.slow
def test_dense_constants_keep_their_bits():
    ops = []
    settings(max_examples=300 * ROUNDS)(given(constants())(lambda op: ops.append(op)))()
    pairs = "dense<[(1.0, -0.0), (0x7FC00001, 2.0)]> : tensor<2xcomplex<f32>>"
    ops.append(f'"sample.op"() {{value = {pairs}}} : () -> ()')
    expected = as_mlir_prints("\n".join(ops))
    for text in ("\n".join(ops), "\n".join(expected)):
        once = opt(text, "--allow-unregistered-dialect")
        assert opt(once, "--allow-unregistered-dialect") == once
        for line, wanted in zip(as_mlir_prints(once), expected, strict=True):
            assert line[:300] == wanted[:300]
            assert line == wanted


def test_strings_sparse_constants_and_arrays_pass_through():
    text = r"""
    "tf.Op"() {a = dense<["x>", "\22"]> : tensor<2x!tf_type.string>,
      b = array<f32: 16777216.0, 0x7F800000>,
      c = sparse<[[0, 1]], [1.5]> : tensor<2x2xf32>} : () -> ()"""
    assert as_mlir_prints(opt(opt(text))) == as_mlir_prints(text)


def with_resource(data):
    return f"""
    func.func @main() -> tensor<2xi8> {{
      %w = arith.constant dense_resource<weights> : tensor<2xf32>
      %q = quant.qcast %w : tensor<2xf32> to tensor<2x!quant.uniform<i8:f32, 0.5>>
      %c = quant.scast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xi8>
      return %c : tensor<2xi8>
    }}
    {{-# dialect_resources: {{ builtin: {{
      weights: "0x04000000{np.float32(data).tobytes().hex()}"
    }} }} #-}}
    """


def test_resources_stay_with_their_file():
    texts = [with_resource([1, -2]), with_resource([3, 4])]
    modules = [quantdialect.parse(text) for text in texts]
    assert [quantdialect.Program(module)().tolist() for module in modules] == [[2, -4], [6, 8]]
    for text, module in zip(texts, modules, strict=True):
        assert as_mlir_prints(quantdialect.print_module(module)) == as_mlir_prints(text)


def test_a_huge_splat_is_never_expanded():
    real, type = "tensor<1000000x1000000xf32>", uniform("i8", "f32", 0.5, 1)
    f = Function()
    f.expect(f.cast("qcast", f.op(f"arith.constant dense<2.0> : {real}", real), type))
    assert "dense<5> : tensor<1000000x1000000xi8>" in opt(
        str(f), "--quant-to-arith", "--canonicalize"
    )


def test_folded_constants_print_exactly_under_stock_xdsl():
    f = Function()
    for codes, scale in [([1, 1], 2.0**24), ([0, 127], 3e38), ([-8, 7] * 100, 1.0)]:
        bare = f.op(
            f"arith.constant dense<{codes}> : tensor<{len(codes)}xi8>", f"tensor<{len(codes)}xi8>"
        )
        real = f.cast("dcast", f.cast("scast", bare, uniform("i8", "f32", scale, 0)), "f32")
        f.expect(
            real, np.float32([code * scale if code * scale < 4e38 else np.inf for code in codes])
        )
    f.expect(f.cast("qcast", real, uniform("i4", "f32", 1, 0)), codes)
    printed = outside("xdsl-opt", "-p", "fold-quant-constants{dcast=true}", stdin=str(f)).out
    assert "dcast" not in printed
    for text in (printed, outside("mlir-opt-22", stdin=printed).out):
        results = quantdialect.Program(quantdialect.parse(text))()
        assert [r.tolist() for r in results] == [list(expected) for expected in f.expected]


# Each test below shows a fault of stock xDSL, after this package has been imported and used.
# When one fails, xDSL has mended it, and the repair in quantdialect/text can go.


def stock(text):
    return Parser(quantdialect.make_context(), text).parse_attribute()


def repaired(text):
    return quantdialect.parse(f'"sample.op"() {{value = {text}}} : () -> ()').ops.first.attributes[
        "value"
    ]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("dense<0xFF800000> : tensor<2xf32>", [-np.inf, -np.inf]),
        ('dense<"0x08070F"> : tensor<3xi4>', [-8, 7, -1]),
        ('dense<"0x05"> : tensor<3xi1>', [-1, 0, -1]),
    ],
    ids=["hex floats", "i4 in hex", "i1 in hex"],
)
def test_xdsl_still_misreads(text, values):
    assert list(repaired(text).get_values()) == values
    assert list(stock(text).get_values()) != values


def test_xdsl_still_prints_zeros_of_both_signs_as_a_splat():
    text = "dense<[0.0, -0.0]> : tensor<2xf32>"
    assert np.signbit(dense_to_array(repaired(str(repaired(text))))).tolist() == [False, True]
    assert "-" not in str(stock(text))


def test_xdsl_still_accepts_bytes_of_the_wrong_length():
    text = 'dense<"0x010203"> : tensor<2xi8>'
    with pytest.raises(quantdialect.QuantError, match="has 3 bytes, but tensor<2xi8> needs 2"):
        repaired(text)
    assert DenseIntOrFPElementsAttr(TensorType(i8, [2]), BytesAttr(b"123")).data.data == b"123"


def test_xdsl_still_renames_a_resource_that_it_has_seen():
    text = with_resource([1, 2]).replace("weights", "canary")
    assert all("<canary>" in opt(text) for _ in range(2))
    Parser(quantdialect.make_context(), text).parse_module()
    Printer(stream := io.StringIO()).print_op(
        Parser(quantdialect.make_context(), text).parse_module()
    )
    assert "<canary>" not in stream.getvalue()


def test_xdsl_still_pools_the_input_with_the_window():
    text = """func.func @f(%x: tensor<1x1x1x1xf32>, %w: tensor<1x1xf32>) {
      %y = linalg.pooling_nchw_max ins(%x, %w : tensor<1x1x1x1xf32>, tensor<1x1xf32>)
        outs(%x : tensor<1x1x1x1xf32>) -> tensor<1x1x1x1xf32>
      return
    }"""
    for module, read in [
        (quantdialect.parse(text), {0, 2}),
        (Parser(quantdialect.make_context(), text).parse_module(), {0, 1}),
    ]:
        (maximum,) = (op for op in module.walk() if op.name == "arith.maximumf")
        assert {operand.index for operand in maximum.operands} == read


@pytest.mark.slow
def test_xdsl_still_hangs_on_an_unterminated_string():
    text = '"' + "0" * 60
    with pytest.raises(quantdialect.QuantError, match="no closing quote"):
        quantdialect.parse(text)
    code = f"from xdsl import context, parser; parser.Parser(context.Context(), {text!r})"
    with pytest.raises(subprocess.TimeoutExpired):
        subprocess.run([sys.executable, "-c", code], timeout=4, check=False)
