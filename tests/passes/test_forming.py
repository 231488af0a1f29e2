"""`form-qnn-ops` on random graphs and on loops written by hand, against ONNX Runtime and NumPy."""

from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from quantized_graphs import QuantizedGraph

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.passes import FormQnnOpsPass, QuantToArithPass

from effort import ROUNDS
from support import Function, opt, run_in_onnx_runtime, tensor, uniform

GRAPHS = 40 * ROUNDS


def op_counts(module):
    return Counter(op.name for op in module.walk())


def formed(path, **options):
    module = quantdialect.load(path)
    FormQnnOpsPass(**options).apply(quantdialect.make_context(), module)
    module.verify()
    return module


class RandomGraph:
    """Float ops, with no quantizer between them, from dequantized inputs to a quantized result."""

    def __init__(self, seed):
        self.random, self.graph = np.random.default_rng(seed), QuantizedGraph()
        self.dtype = np.dtype(self.pick("i1", "u1", "i2"))
        self.has_dynamic_batch = self.pick(False, False, True)
        self.shape = [self.pick(1, 2), *(self.pick(1, 2, 4) for _ in range(3))]
        self.value = self.input(self.shape)
        for _ in range(self.pick(1, 2, 3)):
            self.pick(*self.STEPS)(self)
        self.graph.output("QuantizeLinear", self.value, *self.grid(self.dtype))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def grid(self, dtype, size=None):
        limits = np.iinfo(dtype)
        scale = self.random.uniform(2, 8, size) / (int(limits.max) - limits.min)
        zero_point = self.random.integers(limits.min // 2, limits.max // 2, size)
        return np.float32(scale), np.asarray(zero_point * self.pick(0, 1), dtype)

    def codes(self, dtype, shape):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)

    def input(self, shape):
        declared = ["n", *shape[1:]] if self.has_dynamic_batch else shape
        codes = self.graph.input(self.codes(self.dtype, shape), declared)
        return self.graph.node("DequantizeLinear", codes, *self.grid(self.dtype))

    def weights(self, shape, axis):
        dtype, size = np.dtype(self.pick("i1", "u1")), self.pick(None, shape[axis])
        scale, zero_point = self.grid(dtype, size)
        codes = self.codes(dtype, shape)
        return self.graph.node("DequantizeLinear", codes, scale / 8, zero_point, axis=axis)

    def apply(self, kind, *operands, **attributes):
        self.value = self.graph.node(kind, self.value, *operands, **attributes)

    def window(self):
        kernel, strides = ([self.pick(1, 2, 3) for _ in "hw"] for _ in range(2))
        before = [int(self.random.integers(size)) for size in kernel]
        after = [max(k - n - b, 0) for k, n, b in zip(kernel, self.shape[2:], before, strict=True)]
        for axis in range(2):
            padded = self.shape[axis + 2] + before[axis] + after[axis]
            self.shape[axis + 2] = (padded - kernel[axis]) // strides[axis] + 1
        return {"kernel_shape": kernel, "strides": strides, "pads": before + after}

    def conv(self):
        groups, window = self.pick(1, self.shape[1]), self.window()
        filters = groups * self.pick(1, 2)
        weights = self.weights([filters, self.shape[1] // groups, *window["kernel_shape"]], 0)
        bias = self.pick(None, np.float32(self.random.normal(size=filters)))
        self.apply("Conv", weights, bias, group=groups, **window)
        self.shape[1] = filters

    def matmul(self):
        columns = self.pick(1, 3)
        if self.pick(True, False):
            self.apply("MatMul", self.weights([self.shape[3], columns], 1))
        else:
            self.apply("MatMul", self.input([self.shape[0], 1, self.shape[3], columns]))
        self.shape[3] = columns

    def pool(self):
        self.apply(self.pick("MaxPool", "AveragePool"), **self.window())

    def mean(self):
        axis = self.pick(1, 2, 3)
        self.apply(self.pick("ReduceMean", "ReduceSum", "ReduceMax"), np.int64([axis]))
        self.shape[axis] = 1

    def binary(self):
        shape = [self.shape[0], *(self.pick(1, size) for size in self.shape[1:])]
        constant = np.float32(self.random.normal(size=shape[1:]))
        other = self.pick(self.input(shape), self.weights(shape[1:], 0), constant, self.value)
        self.apply(self.pick("Add", "Sub", "Mul", "Max", "Min"), other)

    def unary(self):
        kind = self.pick("Relu", "Neg", "Sigmoid", "HardSwish", "LeakyRelu", "Softmax", "Clip")
        self.apply(kind, *[np.float32(-0.5), np.float32(1)] * (kind == "Clip"))

    def transpose(self):
        order = [0, *map(int, self.random.permutation(3) + 1)]
        self.apply("Transpose", perm=order)
        self.shape = [self.shape[axis] for axis in order]

    def reshape(self):
        self.shape = [self.shape[0], self.shape[1] * self.shape[2], 1, self.shape[3]]
        self.apply("Reshape", np.int64([0, *self.shape[1:]]))

    def concat(self):
        axis, other = self.pick(1, 2, 3), self.pick(self.value, self.input(self.shape))
        self.apply("Concat", other, axis=axis)
        self.shape[axis] *= 2

    def pad(self):
        self.apply("Pad", np.int64([0, 0, 1, 0, 0, 0, 0, 2]), self.pick(None, np.float32(0.7)))
        self.shape[2:] = self.shape[2] + 1, self.shape[3] + 2

    def resize(self):
        self.apply("Resize", None, np.float32([1, 1, 2, 3]), mode=self.pick("nearest", "linear"))
        self.shape[2:] = self.shape[2] * 2, self.shape[3] * 3

    STEPS = (
        conv,
        conv,
        matmul,
        pool,
        mean,
        binary,
        binary,
        unary,
        transpose,
        reshape,
        concat,
        pad,
        resize,
    )


@pytest.mark.filterwarnings("ignore:.*only approximates onnxruntime")
def test_random_graphs_stay_within_one_code_of_onnx_runtime(tmp_path):
    whole = 0
    for seed in range(GRAPHS):
        graph = RandomGraph(seed).graph
        (expected,) = run_in_onnx_runtime(graph.model(), graph.feeds)
        runtime = (None, None, None, "onnxruntime")[seed % 4]
        module = formed(graph.save(tmp_path), runtime=runtime, approximate=True)
        whole += not op_counts(module)["quant.qcast"]
        (codes,) = Program(quantdialect.parse(quantdialect.print_module(module))).run(graph.feeds)
        assert codes.shape == expected.shape, seed
        assert np.abs(codes.astype(int) - expected).max() <= 1, seed
    assert whole > GRAPHS / 2


def real(f, codes, type, source=None):
    value = (source or f.argument)(codes)
    return f.cast("dcast", f.cast("scast", value, type), "f32")


def summed(f, loops, maps, a, b, shape):
    """A loop that adds products of `a` and `b`. Its loops are letters; the result's come first."""
    start = f.constant(np.zeros(shape, np.float32))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps)
    kinds = ", ".join(['"parallel"'] * len(shape) + ['"reduction"'] * (len(loops) - len(shape)))
    return f.op(
        f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({a.name}, {b.name} : {a.type}, {b.type}) outs({start.name} : {start.type}) {{
          ^bb0(%a: f32, %b: f32, %s: f32):
            %p = arith.mulf %a, %b : f32
            %t = arith.addf %s, %p : f32
            linalg.yield %t : f32
        }} -> {start.type}""",
        start.type,
    )


def windows(x, size, axis):
    return np.lib.stride_tricks.sliding_window_view(x, size, axis)


# The op that is formed, the loops, their maps, the inputs' shapes, and the same in NumPy.
CONTRACTIONS = [
    ("matmul", "ijk", ["k, i", "j, k", "i, j"], (5, 2), (3, 5), lambda a, b: a.T @ b.T),
    ("matmul", "ijk", ["j, k", "k, i", "i, j"], (2, 5), (5, 3), lambda a, b: (a @ b).T),
    ("matmul", "ik", ["i, k", "k", "i"], (2, 5), (5,), lambda a, b: a @ b),
    ("matmul", "k", ["k", "k", ""], (5,), (5,), lambda a, b: a @ b),
    (
        "matmul",
        "ijkl",
        ["i, k, l", "l, j, k", "i, j"],
        (2, 3, 4),
        (4, 5, 3),
        lambda a, b: np.einsum("ikl,ljk", a, b),
    ),
    (
        "matmul",
        "bijk",
        ["i, b, k", "k, b, j", "i, b, j"],
        (2, 2, 4),
        (4, 2, 3),
        lambda a, b: np.einsum("ibk,kbj->ibj", a, b),
    ),
    ("conv", "pk", ["p + k", "k", "p"], (7,), (3,), lambda a, b: np.correlate(a, b)[:4]),
    (
        "conv",
        "fpk",
        ["k, f", "p * 2 + k", "f, p"],
        (3, 2),
        (9,),
        lambda a, b: (windows(b, 3, 0)[::2] @ a).T,
    ),
    (
        "conv",
        "pcmk",
        ["p + k, c", "k, c, m", "p, c, m"],
        (5, 2),
        (2, 2, 3),
        lambda a, b: np.einsum("pck,kcm->pcm", windows(a, 2, 0), b),
    ),
    (None, "pk", ["p + 2 - k", "k", "p"], (6,), (3,), lambda a, b: np.convolve(a, b, "valid")),
    (None, "ikl", ["i, k", "l", "i"], (2, 3), (4,), lambda a, b: a.sum(1) * b.sum()),
]


def test_any_loop_of_products_is_exact(engine):
    random, f = np.random.default_rng(0), Function()
    for number, (_, loops, maps, *shapes, compute) in enumerate(CONTRACTIONS):
        a, b = (random.integers(0, 20, shape, np.uint8) for shape in shapes)
        x = real(f, a, uniform("u8", "f32", 0.5, 7))
        w = real(f, b, uniform("u8", "f32", 2, 11), f.constant if number % 2 else None)
        expected = compute(a.astype(int) - 7, b.astype(int) - 11)
        sums = summed(f, loops, maps, x, w, expected.shape)
        f.expect(f.cast("qcast", sums, uniform("i16", "f32", 1, -5)), expected - 5)
    counts = op_counts(quantdialect.parse(opt(str(f), "--form-qnn-ops")))
    assert not counts["quant.dcast"]
    for kind in ("matmul", "conv"):
        assert counts[f"qnn.{kind}"] == [row[0] for row in CONTRACTIONS].count(kind)
    f.check(engine, fuse=True)


@pytest.mark.parametrize(("storage", "zero_point"), [("i4", 0), ("u4", 8), ("u4", 3)])
def test_four_bit_weights_stay_four_bit(storage, zero_point, engine):
    random, f = np.random.default_rng(1), Function()
    x, bits = random.integers(-9, 9, (2, 6), np.int8), random.integers(-8, 8, (6, 3))
    type = tensor(bits.shape, "i4")
    codes = f.op(f"arith.constant dense<{bits.tolist()}> : {type}", type)
    w = f.cast("dcast", f.cast("scast", codes, uniform(storage, "f32", 1, zero_point)), "f32")
    sums = summed(
        f, "ijk", ["i, k", "k, j", "i, j"], real(f, x, uniform("i8", "f32", 1, 2)), w, (2, 3)
    )
    weights = (bits % 16 if storage == "u4" else bits) - zero_point
    f.expect(f.cast("qcast", sums, uniform("i16", "f32", 1, 0)), (x - 2) @ weights)
    constants = [line for line in opt(str(f), "--fuse-quant-ops").splitlines() if "dense" in line]
    assert [line.split()[-1] for line in constants if "6x3" in line] == [type]
    f.check(engine, fuse=True)


def test_inserted_slices_scalars_and_32_bit_codes(engine):
    random, f = np.random.default_rng(2), Function()
    a, b = random.integers(-128, 128, (2, 2), np.int8), random.integers(0, 256, (4, 3), np.uint8)
    x, y = real(f, a, uniform("i8", "f32", 4, 1)), real(f, b, uniform("u8", "f32", 2, 100))
    result = uniform("i32", "f32", 0.5, 1000)
    joined = f.op(
        f"tensor.insert_slice {x.name} into {y.name}[0, 1] [2, 2] [2, 1] : {x.type} into {y.type}",
        y.type,
    )
    expected = (b.astype(int) - 100) * 4
    expected[0:3:2, 1:] = (a.astype(int) - 1) * 8
    f.expect(f.cast("qcast", joined, result), expected + 1000)
    doubled = f.op(f"arith.addf {joined.name}, {y.name} : {y.type}", y.type)
    f.expect(f.cast("qcast", doubled, result), expected + (b.astype(int) - 100) * 4 + 1000)

    def scalar(code, type):
        return f.cast("dcast", f.argument(np.int8(code), type), "f32")

    p, q = scalar(-7, uniform("i8", "f32", 3, 2)), scalar(50, uniform("i8", "f32", 0.5, 0))
    for name, value in {
        "addf": -2,
        "subf": -52,
        "mulf": -675,
        "maximumf": 25,
        "minimumf": -27,
    }.items():
        combined = f.op(f"arith.{name} {p.name}, {q.name} : f32", "f32")
        f.expect(f.cast("qcast", combined, uniform("i16", "f32", 1, 0)), value)
    assert "dcast" not in opt(str(f), "--fuse-quant-ops")
    f.check(engine, fuse=True)


@pytest.mark.parametrize("storage", ["i8", "u8"])
def test_a_table_has_the_codes_of_the_floats(storage, engine):
    f, codes = Function(), np.arange(256).astype(storage[0] + "1")
    x, values = real(f, codes, uniform(storage, "f32", 0.125, 40)), (codes.astype(int) - 40) / 8
    square = f.op(f"arith.mulf {x.name}, {x.name} : {x.type}", x.type)
    root = f.op(f"math.sqrt {x.name} : {x.type}", x.type)
    result = uniform("u8", "f32", 0.5, 3)
    f.expect(f.cast("qcast", square, result), np.clip(np.rint(values**2 * 2) + 3, 0, 255))
    # The root of a negative number is NaN, which gives the lowest code.
    roots = np.rint(np.sqrt(np.abs(values)) * 2) + 3
    f.expect(f.cast("qcast", root, result), np.where(values < 0, 0, roots))
    upward = f.cast("qcast", x, uniform("u8", "f32", 0.75, 3), '{rounding = "up"}')
    f.expect(upward, np.maximum(np.ceil(values / 0.75) + 3, 0))
    assert opt(str(f), "--form-qnn-ops").count("qnn.lookup") == 3
    f.check(engine, fuse=True)


@pytest.mark.parametrize("first", ["--fuse-quant-ops", "--fold-quant-constants"])
def test_a_module_never_mixes_two_default_modes(first):
    f, values, type = Function(), np.float32([0.25, 2.5]), uniform("i8", "f32", 1, 0)
    for source in (f.constant, f.argument):
        f.expect(f.cast("qcast", source(values), type))
    grid, x = "{min = 0.0 : f32, max = 255.0 : f32, num_bits = 8}", f.argument(values)
    f.expect(f.op(f"quant.const_fake_quant {x.name} {grid} : {x.type}", x.type))
    for flags, expected in [
        ([first, "--quant-to-arith=rounding=up"], [0, 2]),
        ([f"{first}=rounding=up", "--quant-to-arith"], [1, 3]),
    ]:
        assert [codes.tolist() for codes in f.run("numpy", *flags)] == [expected] * 3
    assert [codes.tolist() for codes in f.run(fuse=True, rounding="up")] == [[1, 3]] * 3


def test_a_sum_of_dynamic_length_is_checked_only_if_it_is_fused(engine):
    text = """
    !sum = tensor<!quant.uniform<i8:f32, 33554432.0>>
    func.func @main(%q: tensor<?x!quant.uniform<i8:f32, 1.0>>) -> !sum {
      %x = quant.dcast %q : tensor<?x!quant.uniform<i8:f32, 1.0>> to tensor<?xf32>
      %zero = arith.constant dense<0.0> : tensor<f32>
      %s = linalg.reduce ins(%x : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions = [0]
        (%a: f32, %b: f32) {
          %c = arith.addf %a, %b : f32
          linalg.yield %c : f32
        }
      %y = quant.qcast %s : tensor<f32> to !sum
      return %y : !sum
    }"""
    program = Program(quantdialect.parse(text), engine=engine, fuse=True)
    assert program(np.full(2**24, -128, np.int8)) == -64
    with pytest.raises(QuantError, match="more than 16777216 terms"):
        program(np.full(2**24 + 1, -128, np.int8))
    assert "assert" not in opt(
        text.replace("qcast %s", "qcast %s {keeps_floats = true}"), "--fuse-quant-ops"
    )


def test_an_op_of_another_dialect_keeps_its_scales():
    module = quantdialect.parse("""
    !a = tensor<4x!quant.uniform<i8:f32, 0.5>>
    func.func @main(%x: !a) -> !a {
      %y = "test.op"(%x) ({
      ^bb0(%inner: !a):
        "test.termop"(%inner) : (!a) -> ()
      }) : (!a) -> !a
      return %y : !a
    }""")
    QuantToArithPass().apply(quantdialect.make_context(), module)
    lines = quantdialect.print_module(module).splitlines()
    assert [line.count("!quant.uniform") for line in lines[1:9]] == [0, 1, 0, 1, 1, 2, 1, 0]


def elementwise(f, body, *inputs):
    """A loop over vectors, whose body takes %a and %b and yields %r."""
    type, count = inputs[0].type, len(inputs)
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (count + 1))
    names, types = (", ".join(column) for column in zip(*inputs, strict=True))
    arguments = ", ".join(f"%{name}: f32" for name in [*"ab"[:count], "o"])
    return f.op(
        f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
            ins({names} : {types}) outs({inputs[0].name} : {type}) {{
          ^bb0({arguments}):
            {body}
            linalg.yield %r : f32
        }} -> {type}""",
        type,
    )


def test_what_integers_cannot_follow_keeps_its_values():
    f, codes = Function(), np.int16([-30001, -3, 1027, 20481])
    unit, values = uniform("i16", "f32", 1, 0), np.float32(codes)
    x = real(f, codes, unit)

    def expect(result, expected, type=unit):
        f.expect(f.cast("qcast", result, type), np.clip(expected, -32768, 32767))

    def binary(name, a, b):
        return f.op(f"arith.{name} {a.name}, {b.name} : {a.type}", a.type)

    rounded = "%h = arith.truncf %a : f32 to bf16\n%r = arith.extf %h : bf16 to f32"
    expect(elementwise(f, rounded, x), np.float32(values.astype(ml_dtypes.bfloat16)))
    holes = np.float32([np.nan, 0, 5, 1e5])
    expect(binary("minnumf", x, f.constant(holes)), np.fmin(values, holes))
    mask, limit = np.float32([-1e9, -1e9, 0, 0]), np.full(4, 2000, np.float32)
    masked = binary("minimumf", binary("maximumf", x, f.constant(mask)), f.constant(limit))
    clipped = binary("maximumf", masked, f.constant(-limit))
    expect(binary("minimumf", clipped, x), np.minimum(np.clip(values, -2000, 2000), values))
    tiny = uniform("i16", "f32", 2.0**-40, 0)
    small = real(f, codes, tiny)
    expect(f.op(f"math.absf {small.name} : {x.type}", x.type), np.abs(values), tiny)
    scalar = f.cast("dcast", f.argument(np.int8(-7), uniform("i8", "f32", 1, 0)), "f32")
    expect(elementwise(f, f"%r = math.absf {scalar.name} : f32", x), [7] * 4)
    rows = real(f, codes, uniform("i16", "f32", [1, 2, 3, 4], [0] * 4, 0))
    one = f.op(
        f"tensor.extract_slice {rows.name}[2] [1] [1] : {x.type} to tensor<f32>", "tensor<f32>"
    )
    expect(one, 3081)
    wide = f.cast("scast", f.argument(np.int32([2 * 10**9])), uniform("i32", "f64", 1, 0))
    near = uniform("i32", "f64", 1 + 2.0**-24, 0)
    f.expect(f.cast("qcast", f.cast("dcast", wide, "f64"), near), [1999999881])
    f.check(fuse=True)


def test_declarations_branches_and_sizes_leave_nothing_behind():
    text = """
    !q = !quant.uniform<i8:f32, 1.0>
    func.func private @outside(f32) -> f32
    func.func @main(%a: tensor<?x1x!q>, %b: tensor<1x2x!q>, %c: tensor<?x2x!q>) -> tensor<?x2x!q> {
      cf.br ^next
    ^next:
      %x = quant.dcast %a : tensor<?x1x!q> to tensor<?x1xf32>
      %w = quant.dcast %b : tensor<1x2x!q> to tensor<1x2xf32>
      %s = quant.dcast %c : tensor<?x2x!q> to tensor<?x2xf32>
      %m = linalg.matmul ins(%x, %w : tensor<?x1xf32>, tensor<1x2xf32>)
                         outs(%s : tensor<?x2xf32>) -> tensor<?x2xf32>
      %y = quant.qcast %m : tensor<?x2xf32> to tensor<?x2x!q>
      return %y : tensor<?x2x!q>
    }"""
    fused = opt(text, "--fuse-quant-ops")
    assert "qnn" not in fused
    assert Program(quantdialect.parse(fused))([[3]], [[4, -5]], [[1, 2]]).tolist() == [[13, -13]]
