"""Graphs that compute with dynamic sizes, imported once and compared with ONNX Runtime."""

import itertools
import re

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.backends.iree.kernels import planner
from quantdialect.frontends.marks import NeedsStaticShapes

from effort import ROUNDS
from support import onnx_model, opt_command, outside, run_in_onnx_runtime, side_by_side

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime.capi.onnxruntime_pybind11_state")

from decoders import POSITIONS, decoder, decoder_inputs  # noqa: E402

from quantdialect.frontends.onnx import import_model  # noqa: E402

NUMBERS = {f"c{n}".replace("-", "_"): [n] for n in range(-3, 8)}
NUMBERS |= {f"s{n}".replace("-", "_"): n for n in range(-3, 8)}
NUMBERS |= {"end": [2**63 - 1], "table": np.arange(100, 105, dtype="f4"), "half": np.float32(0.5)}
NUMBERS |= {"f0": np.float32(0), "f1": np.float32(1), "f1v": np.float32([1])}


def graph(nodes):
    """`x` has the sizes `a` and `b`, which `as` and `bs` hold as scalars, and `z` has `c`."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]> g(float[a, b] x, float[c] z) => (float y) {{
        s = Shape(x)  a = Shape<end = 1>(x)  b = Shape<start = -1>(x)  c = Shape(z)
        as = Gather(s, s0)  bs = Squeeze(b)  {nodes} }}"""
    )
    model.graph.output[0].ClearField("type")
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & NUMBERS.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(NUMBERS[name]), name))
    return model


def imported(model):
    return import_model(model.SerializeToString(), "")


def arrays(a, b, c):
    return {"x": np.arange(a * b, dtype="f4").reshape(a, b) + 1, "z": -np.arange(c, dtype="f4")}


def reference(model, inputs):
    try:
        return run_in_onnx_runtime(model, inputs)[0]
    except (runtime.Fail, runtime.InvalidArgument, runtime.RuntimeException):
        return None


CASES = {
    "shape": "y = Identity(s)",
    "size": "n = Size(x)  p = ReduceProd<keepdims = 0>(s)  y = Add(n, p)",
    "arithmetic": "d = Sub(a, b)  q = Div(d, c2)  m = Mod(d, c3)  r = Mod<fmod = 1>(d, c)"
    " n = Mod(a, c_3)  o = Div(a, c_2)  e = Abs(d)  f = Neg(d)  g = Min(a, b, c)  h = Max(d, c_1)"
    " y = Concat<axis = 0>(q, m, r, n, o, e, f, g, h)",
    "logic": "e = Equal(s, c)  l = Less(s, c3)  g = GreaterOrEqual(a, b)  n = Not(l)  o = Or(e, n)"
    " both = And(o, g)  y = Where(both, s, c_1)",
    "truth": "d = Sub(s, c3)  y = Cast<to = 9>(d)",
    "mean": "n = Cast<to = 1>(bs)  r = Sqrt(n)  y = Div(x, r)",
    "swap": "t = Concat<axis = 0>(b, a)  y = Reshape(x, t)",
    "int32": "i = Cast<to = 6>(s)  j = Gather(i, c1)  k = Cast<to = 7>(j)"
    " t = Concat<axis = 0>(k, c_1)  y = Reshape(x, t)",
    "flatten": "t = Concat<axis = 1>(x, x)  f = Flatten(t)  n = Shape(f)  y = Expand(half, n)",
    "rows of z, then times z": "t = Concat<axis = 0>(c_1, c)  r = Reshape(x, t)  n = Neg(r)"
    " m = Mul(x, z)  y = Concat<axis = 0>(n, m)",
    "rows of z": "t = Concat<axis = 0>(c, c_1)  y = Reshape(x, t)",
    "pairs": "h = Div(b, c2)  t = Concat<axis = 0>(c0, h, c2)  y = Reshape(x, t)",
    "expand": "t = Concat<axis = 0>(a, c1)  y = Expand(z, t)",
    "expand like": "y = Expand(z, s)",
    "expand a constant": "t = Concat<axis = 0>(a, c1)  e = Expand(table, t)  y = Mul(e, half)",
    "fill": "o = ConstantOfShape<value = float[1] {2}>(s)  t = Mul(o, o)  y = Add(t, z)",
    "triangle": "o = ConstantOfShape<value = int32[1] {7}>(s)  k = Sub(bs, as)  y = Trilu(o, k)",
    "range": "y = Range(as, bs, s2)",
    "range down": "y = Range(bs, s_1, s_3)",
    "range of floats": "n = Cast<to = 1>(bs)  y = Range(f0, n, f1)",
    "prefix": "p = Slice(table, c0, b)  y = Add(x, p)",
    "clamped": "y = Slice(table, a, b)",
    "suffix": "n = Neg(c)  y = Slice(x, n, end, c1)",
    "either end": "d = Sub(a, c)  e = Sub(c, c3)  y = Slice(x, d, e, c1, c2)",
    "shift": "l = Slice(x, c1, end, c1)  r = Slice(x, c0, c_1, c1)  y = Sub(l, r)",
    "last": "l = Slice(x, c_1, end, c1)  y = Sub(x, l)",
    "truncate": "y = Slice(x, c0, c3, c1)",
    "column": "y = Gather<axis = 1>(x, s_3)",
    "column by size": "i = Sub(c, c1)  y = Gather<axis = 1>(x, i)",
    "picked": "r = Range(s0, bs, s1)  y = Gather(z, r)",
    "elements": "i = ConstantOfShape<value = int64[1] {-2}>(s)  y = GatherElements(x, i)",
    "tile": "t = Concat<axis = 0>(c, c2)  y = Tile(x, t)",
    "halves": "l, r = Split<axis = 1, num_outputs = 2>(x)  y = Concat<axis = 1>(r, l)",
    "split": "d = Sub(b, c)  t = Concat<axis = 0>(c, d)  l, y = Split<axis = 1>(x, t)",
    "pad": "d = Sub(c, c1)  t = Concat<axis = 0>(d, c0, c1, a)  y = Pad(x, t, half)",
    "sums": "y = CumSum(x, s1)",
    "sums back": "y = CumSum<exclusive = 1, reverse = 1>(x, s0)",
    "joined": "t = Concat<axis = 0>(x, x)  n = Shape(t)  y = Expand(half, n)",
}
SIZES = [(2, 4, 4), (3, 4, 2), (5, 3, 3), (2, 6, 3), (4, 2, 7)]
"""A size of 0 or 1 may be refused where ONNX Runtime takes it. These may not."""


@pytest.mark.parametrize("name", CASES)
def test_one_import_gives_the_right_values_or_an_error(name):
    model, outcomes = graph(CASES[name]), set()
    program = Program(imported(model))
    corners = [(1, 1, 1), (1, 4, 4), (3, 4, 1), (3, 1, 3), (0, 3, 3), (3, 0, 0), (2, 4, 0)]
    corners += itertools.product(range(6), repeat=3) if ROUNDS > 1 else []
    for sizes in SIZES + corners:
        expected = reference(model, inputs := arrays(*sizes))
        try:
            actual = program(**inputs)
        except QuantError:
            assert expected is None or min(sizes) < 2, sizes
            continue
        assert expected is not None or actual.size == 0, sizes
        if expected is not None:
            np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True, err_msg=str(sizes))
            outcomes.add(sizes)
    assert outcomes & {*SIZES}


@pytest.mark.parametrize("name", CASES)
def test_a_shape_fixes_every_size(name):
    model = graph(CASES[name])
    inputs = next(x for s in SIZES if reference(model, x := arrays(*s)) is not None)
    text = quantdialect.print_module(imported(model))
    flags = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    fixed = opt_command("-", *flags, stdin=text).out
    assert "?" not in fixed
    assert "cf.assert" not in fixed
    actual = Program(quantdialect.parse(fixed))(**inputs)
    np.testing.assert_allclose(actual, reference(model, inputs), rtol=1e-6, strict=True)


@pytest.mark.long
@pytest.mark.parametrize("has_kernels", [False, True])
def test_the_same_on_iree(has_kernels, monkeypatch):
    pytest.importorskip("iree.compiler")
    monkeypatch.setattr(planner, "_has_integer_weights", lambda *_: has_kernels)
    models = [graph(nodes) for nodes in CASES.values()]
    program = Program(side_by_side([*map(imported, models)]), engine="iree")
    for sizes in (SIZES, SIZES[::-1]):
        feeds = [
            next(x for s in sizes if reference(m, x := arrays(*s)) is not None) for m in models
        ]
        results = program.run([x for inputs in feeds for x in inputs.values()])
        for name, model, inputs, actual in zip(CASES, models, feeds, results, strict=True):
            expected = reference(model, inputs)
            np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True, err_msg=name)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(x, c_1, c0, c1, c_1)",
        "n = Cast<to = 1>(b)  h = Mul(n, half)  k = Cast<to = 7>(h)  t = Concat<axis = 0>(k, c_1)"
        " y = Reshape(x, t)",
        "n = Cast<to = 1>(bs)  y = Range(f0, n, half)",
        "e = Equal(as, bs)  y = If(e) <then_branch = t() => (float[p, q] u) { u = Neg(x) },"
        " else_branch = f() => (float[p, q] v) { v = Abs(x) }>",
        "p = Add(z, table)  q = Slice(table, c0, c3)  r = Add(z, q)  y = Concat<axis = 0>(p, r, f)"
        " f = Cast<to = 1>(c)",
    ],
)
def test_what_has_no_formula_is_imported_for_each_size(nodes, tmp_path):
    onnx.save(model := graph(nodes), path := tmp_path / "model.onnx")
    with pytest.raises(NeedsStaticShapes, match=r"needs static sizes: .* --shape x=1x1"):
        quantdialect.load(path)
    inputs = arrays(3, 4, 1)
    np.testing.assert_array_equal(Program(path)(**inputs), reference(model, inputs))


def test_a_quotient_that_turns_out_exact_sizes_no_tensor():
    module = imported(graph(CASES["rows of z, then times z"]))
    sizes = {
        size.owner.name for op in module.walk() if op.name == "tensor.empty" for size in op.operands
    }
    assert sizes == {"tensor.dim"}


def test_a_formula_that_would_explode_is_refused():
    steps = " ".join(f"u{n} = Add(t{n}, b)  t{n + 1} = Mul(u{n}, u{n})" for n in range(60))
    with pytest.raises(NeedsStaticShapes, match="more than 256 factors"):
        imported(graph(f"t0 = Add(a, c)  {steps}  y = Identity(t60)"))


@pytest.fixture(scope="module")
def decoder_text():
    return quantdialect.print_module(imported(decoder()), debuginfo=True)


def test_a_decoder_runs_at_any_length(decoder_text, engine):
    model, program = decoder(), Program(quantdialect.parse(decoder_text), engine=engine)
    for sizes in [(1, 5, 0), (1, 1, 5), (3, 2, 7), (2, 1, POSITIONS - 1)]:
        inputs = decoder_inputs(*sizes)
        expected = run_in_onnx_runtime(model, inputs)
        for actual, wanted in zip(program.run(inputs), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5, strict=True)
    inputs = decoder_inputs(2, 3, 4)
    with pytest.raises(QuantError, match=r"the sizes do not fit: .*mask\.shape\[1\]"):
        program.run(inputs | {"mask": inputs["mask"][:, 1:]})
    with pytest.raises(QuantError, match="the sizes do not fit"):
        program.run(decoder_inputs(1, 2, POSITIONS - 1))


@pytest.mark.long
def test_the_same_decoder_on_kernels(decoder_text, monkeypatch):
    pytest.importorskip("iree.compiler")
    monkeypatch.setattr(planner, "_has_integer_weights", lambda *_: True)
    test_a_decoder_runs_at_any_length(decoder_text, "iree")


def test_equal_sizes_are_one_value_and_are_checked_first(decoder_text):
    function = quantdialect.parse(decoder_text).body.ops.first
    ops = [op for op in function.body.ops if op.name != "arith.constant"]
    start = next(n for n, op in enumerate(ops) if op.name.startswith(("tensor.e", "linalg.")))
    assert not [op for op in ops[start:] if "index" in map(str, op.result_types)]
    sizes = {size for op in ops if op.name == "tensor.empty" for size in op.operands}
    # The batch, the new tokens, their product, and all tokens.
    assert len(sizes) == 4
    assert not re.search(r"tensor\.reshape|from_elements", decoder_text)
    assert "linalg.generic" in outside("mlir-opt-22", stdin=decoder_text).out


def between_casts(op, shape, attributes):
    """An op on codes, in a graph that computes with its sizes."""
    nodes = [
        ("Shape", "x", "shape", {}),
        ("Reshape", "x shape", "same", {}),
        ("DequantizeLinear", "same step zero", "real", {}),
        (op, "real", "result", attributes),
        ("QuantizeLinear", "result fine zero", "y", {}),
    ]
    constants = {"step": np.float32(0.03), "fine": np.float32(1 / 256), "zero": np.uint8(0)}
    return onnx_model(nodes, {"x": ("u1", shape)}, ["y"], constants)


def has_the_default_sessions_bits(program, model, shapes):
    live = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    for shape in shapes:
        x = np.random.default_rng(shape).integers(0, 60, shape, np.uint8)
        np.testing.assert_array_equal(program(x), live.run(None, {"x": x})[0], strict=True)


@pytest.mark.parametrize("name", ["numpy", pytest.param("iree", marks=pytest.mark.long)])
def test_a_softmax_of_any_length_has_the_bits_of_onnx_runtime(name):
    model = between_casts("Softmax", ["rows", "length"], {})
    program = Program(imported(model), runtime="onnxruntime", engine=name)
    has_the_default_sessions_bits(program, model, [(500, n) for n in (1, 2, 3, 7, 40, 129)])


def test_a_kernel_that_needs_fixed_sizes_gets_them(tmp_path):
    model = between_casts("GlobalAveragePool", [1, 50, "height", "width"], {})
    with pytest.raises(QuantError, match="cannot have the bits of onnxruntime"):
        Program(imported(model), runtime="onnxruntime")
    onnx.save(model, path := tmp_path / "model.onnx")
    program = Program(path, runtime="onnxruntime")
    has_the_default_sessions_bits(program, model, [(1, 50, 2, 3), (1, 50, 5, 4)])
