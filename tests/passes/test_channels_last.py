"""`convert-qnn-to-channels-last` changes no bit, and leaves transposes only where it must."""

import runpy

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, onnxruntime, random_codes, session

import quantdialect
from quantdialect import Program
from quantdialect.dialect.qnn.base import WindowOp
from quantdialect.passes import ConvertQnnToChannelsLastPass, FormQnnOpsPass

from support import ROOT, assert_same


class Cnn(QuantizedGraph):
    """Its weights are small, so that no sum saturates on a processor without VNNI."""

    def __init__(self, dtype=np.uint8):
        super().__init__()
        self.random, self.zero = np.random.default_rng(0), dtype(120 if dtype is np.uint8 else -8)

    def pair(self, x, scale=0.1):
        grid = np.float32(scale), self.zero
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def layer(self, kind, *operands, scale=0.1, **attributes):
        return self.pair(self.node(kind, *operands, **attributes), scale)

    def image(self, *shape, declared=None):
        values = self.random.normal(0, 3, shape or (2, 4, 6, 10)).astype(np.float32)
        return self.pair(self.input(values, declared))

    def constant(self, *shape):
        codes = (self.random.integers(-100, 100, shape) + self.zero).astype(self.zero.dtype)
        return self.node("DequantizeLinear", codes, np.float32(0.03), self.zero)

    def weights(self, *shape):
        codes = self.random.integers(-60, 60, shape).astype(np.int8)
        scales = self.random.uniform(0.002, 0.006, shape[0]).astype(np.float32)
        return self.node("DequantizeLinear", codes, scales, np.zeros(shape[0], np.int8), axis=0)

    def conv(self, x, inputs=4, window=(3, 1), scale=0.1, **attributes):
        pads = [size // 2 for size in window] * 2
        filter = self.weights(4, inputs, *window)
        return self.layer("Conv", x, filter, pads=pads, scale=scale, **attributes)

    def between(self, kind, *others, channels=4, scale=0.1, **attributes):
        """A node between two convolutions."""
        x = self.layer(kind, self.conv(self.image()), *others, scale=scale, **attributes)
        return self.conv(x, channels)


def squeeze_and_excite(g):
    x = g.conv(g.image())
    gate = g.conv(g.layer("GlobalAveragePool", x, scale=0.01), window=(1, 1), scale=0.01)
    return g.conv(g.layer("Mul", x, g.layer("Sigmoid", gate, scale=1 / 128)))


def channel_shuffle(g):
    groups = g.layer("Reshape", g.conv(g.image()), np.array([2, 2, 2, 6, 10]))
    mixed = g.layer("Transpose", groups, perm=[0, 2, 1, 3, 4])
    return g.conv(g.layer("Reshape", mixed, np.array([2, 4, 6, 10])))


def from_tensorflow(g):
    x = g.conv(g.layer("Transpose", g.image(2, 6, 10, 4), perm=[0, 3, 1, 2]))
    return g.layer("Transpose", g.conv(x), perm=[0, 2, 3, 1])


def classifier(g, declared=None):
    x = g.conv(g.image(declared=declared))
    x = g.layer("Flatten", g.layer("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    return g.layer("Gemm", x, g.weights(5, 60), transB=1)


def any_size(g):
    x = g.conv(g.image(declared=["n", 4, "h", "w"]))
    return g.conv(g.layer("Pad", g.layer("Add", x, g.conv(x)), np.array([0, 0, 1, 2, 0, 0, 3, 0])))


# Each model, and how many transposes stay.
MODELS = {
    "residual": (lambda g: g.conv(g.layer("Add", x := g.image(), g.conv(x))), 2),
    "groups and strides": (lambda g: g.conv(g.conv(g.image(), 1, group=4), strides=[2, 1]), 2),
    "one spatial axis": (lambda g: g.conv(g.conv(g.image(2, 4, 9), 4, [3]), 4, [1]), 2),
    "three spatial axes": (lambda g: g.conv(g.image(1, 4, 3, 4, 5), 4, [3, 1, 3]), 2),
    "average pool": (lambda g: g.between("AveragePool", kernel_shape=[3, 2], pads=[1, 0, 0, 1]), 2),
    "max pool": (lambda g: g.between("MaxPool", kernel_shape=[3, 2], pads=[1, 0, 0, 1]), 2),
    "maximum": (lambda g: g.between("Max", g.constant(4, 1, 1)), 2),
    "largest channel": (lambda g: g.between("ReduceMax", np.array([1]), channels=1), 2),
    "factor for each channel": (lambda g: g.between("Mul", g.constant(4, 1, 1)), 2),
    "factor for each column": (lambda g: g.between("Mul", g.constant(10)), 2),
    "difference": (lambda g: g.between("Sub", g.constant(6, 10)), 2),
    "prelu": (lambda g: g.between("PRelu", g.constant(4, 1, 1)), 2),
    "table": (lambda g: g.between("HardSwish"), 2),
    "softmax": (lambda g: g.between("Softmax", axis=1, scale=1 / 256), 2),
    "nearest": (lambda g: g.between("Resize", None, np.float32([1, 1, 2, 3])), 2),
    "pad": (lambda g: g.between("Pad", np.array([0, 1, 2, 0, 0, 0, 1, 3]), channels=5), 2),
    "mirror": (lambda g: g.between("Pad", np.array([0, 0, 2, 0, 0, 0, 1, 3]), mode="reflect"), 2),
    "slice": (
        lambda g: g.between("Slice", *np.array([[1, 8], [3, 1], [1, 3], [1, -2]]), channels=2),
        2,
    ),
    "concat": (lambda g: g.between("Concat", g.constant(2, 3, 6, 10), axis=1, channels=7), 2),
    "squeeze and excite": (squeeze_and_excite, 2),
    "channel shuffle": (channel_shuffle, 3),
    "from tensorflow": (from_tensorflow, 0),
    "classifier": (classifier, 1),
    "classifier of any batch": (lambda g: classifier(g, ["n", 4, 6, 10]), 1),
    "any size": (any_size, 2),
}


def formed(graph, folder, **options):
    module = quantdialect.load(graph.save(folder))
    FormQnnOpsPass(**options).apply(quantdialect.make_context(), module)
    return module


def converted(module):
    module = module.clone()
    ConvertQnnToChannelsLastPass().apply(quantdialect.make_context(), module)
    module.verify()
    for op in module.walk():
        if isinstance(op, WindowOp):
            assert op.layout[0] + op.layout[-1] == "NC"
    return module


def count(name, module):
    return sum(op.name == name for op in module.walk())


def in_onnxruntime(graph):
    session = onnxruntime.InferenceSession(graph.model().SerializeToString())
    return session.run(None, graph.feeds)[0]


def built(make, dtype=np.uint8):
    graph = Cnn(dtype)
    graph.outputs.append(make(graph))
    return graph, list(graph.feeds.values())


@pytest.mark.parametrize("name", MODELS)
def test_the_bits_are_those_of_onnxruntime(name, tmp_path):
    make, transposes = MODELS[name]
    graph, inputs = built(make)
    module = converted(formed(graph, tmp_path, runtime="onnxruntime"))
    assert count("qnn.conv", module) == sum(node.op_type == "Conv" for node in graph.nodes)
    assert count("linalg.transpose", module) == transposes
    assert_same(Program(module, engine="numpy")(*inputs), in_onnxruntime(graph))


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("shape", [(40, 4, 1, 1), (40, 1, 6, 5)])
def test_onnxruntimes_addition_keeps_the_order_of_its_addends(shape, is_first, tmp_path):
    """These scales give many ties, which show the order of its two fused multiply-adds."""
    g = Cnn()
    x, other = (g.input(random_codes(g.random, np.uint8, *s)) for s in [(40, 4, 6, 5), shape])
    grids = [(np.float32(scale), g.zero) for scale in (0.06, 0.07, 0.1)]
    filter = random_codes(g.random, np.int8, 4, 4, 1, 1, bound=60), np.float32(0.01), np.int8(0)
    addends = [(g.node("QLinearConv", x, *grids[0], *filter, *grids[0]), *grids[0])]
    addends.insert(0 if is_first else 1, (other, *grids[1]))
    g.output("com.microsoft.QLinearAdd", *addends[0], *addends[1], *grids[2])
    module = converted(formed(g, tmp_path))
    (add,) = (op for op in module.walk() if op.name == "qnn.add")
    # Channels-last, the kernel could take a plane only as its second addend.
    must_stay = is_first and shape[1] == 1
    assert add.result.type.get_shape() == ((40, 4, 6, 5) if must_stay else (40, 6, 5, 4))
    (expected,) = session(g.model().SerializeToString()).run(None, g.feeds)
    assert_same(Program(module, engine="numpy")(*g.feeds.values()), expected)


OTHERS = {
    "linear resize": lambda g: g.between("Resize", None, np.float32([1, 1, 2, 3]), mode="linear"),
    "transposed": lambda g: g.between("ConvTranspose", g.constant(4, 4, 2, 3), strides=[2, 2]),
    "mean": lambda g: g.between("ReduceMean", np.array([2])),
    "batch norm": lambda g: g.between(
        "BatchNormalization", *g.random.uniform(0.5, 2, (4, 4)).astype(np.float32)
    ),
    "sum of sums": lambda g: g.layer(
        "Add", *(g.node("Conv", x, g.weights(4, 4, 1, 1)) for x in [g.image()] * 2)
    ),
    **{name: MODELS[name][0] for name in ("squeeze and excite", "prelu", "softmax", "maximum")},
}


@pytest.mark.filterwarnings("ignore:.*only approximates")
@pytest.mark.parametrize("runtime", [None, "litert"])
@pytest.mark.parametrize("name", OTHERS)
def test_other_arithmetics_keep_their_bits(name, runtime, tmp_path):
    graph, inputs = built(OTHERS[name], np.int8)
    before = formed(graph, tmp_path, runtime=runtime, approximate=True)
    after = converted(before)
    assert count("linalg.transpose", after) == 2
    assert_same(*(Program(module, engine="numpy")(*inputs) for module in (after, before)))


GRIDS = """
!q = tensor<2x4x2x3x!quant.uniform<i8:f32:1, {0.5:1, 0.25:-2, 0.125, 1.0:3}>>
!blocks = tensor<2x4x2x3x!quant.uniform<i4:f32:{1:2, 3:1},
  {{{{0.5, 1.0:1, 2.0}}, {{3.0:-1, 4.0, 5.0}}}}>>
!real = tensor<2x4x2x3xf32>
func.func @main(%x: !real) -> !real {
  %q = quant.qcast %x : !real to !q
  %pool = qnn.max_pool %q
    {layout = "NCHW", window = array<i64: 2, 1>, padding = array<i64: 1, 0, 0, 0>} : (!q) -> !q
  %a = quant.dcast %pool : !q to !real
  %coarse = quant.qcast %a : !real to !blocks
  %b = quant.dcast %coarse : !blocks to !real
  %part = tensor.extract_slice %a[0, 1, 0, 0] [1, 2, 1, 2] [1, 1, 1, 2]
    : !real to tensor<1x2x1x2xf32>
  %c = tensor.insert_slice %part into %b[1, 0, 1, 1] [1, 2, 1, 2] [1, 3, 1, 1]
    : tensor<1x2x1x2xf32> into !real
  %y = arith.subf %c, %a : !real
  return %y : !real
}
"""


def test_scales_follow_their_axes(tmp_path):
    (path := tmp_path / "grids.mlir").write_text(GRIDS)
    after = converted(before := quantdialect.load(path))
    assert count("linalg.transpose", after) == 2
    x = np.random.default_rng(0).normal(0, 8, (2, 4, 2, 3)).astype(np.float32)
    assert_same(*(Program(module, engine="numpy")(x) for module in (after, before)))


def test_a_graph_that_is_formed_afterwards_keeps_the_bits_of_onnxruntime(tmp_path):
    g = Cnn()
    x, grid = g.input(random_codes(g.random, np.uint8, 2, 4, 6, 10)), (np.float32(0.1), g.zero)
    filter = random_codes(g.random, np.int8, 4, 4, 1, 1, bound=60), np.float32(0.01), np.int8(0)
    x = g.node("DequantizeLinear", g.node("QLinearConv", x, *grid, *filter, *grid), *grid)
    g.outputs.append(g.layer("Add", x, g.conv(x, scale=0.3), scale=0.2))
    module = converted(quantdialect.load(g.save(tmp_path)))
    program = Program(module, engine="numpy", runtime="onnxruntime")
    assert_same(program(*g.feeds.values()), in_onnxruntime(g))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_the_example_chip_takes_an_onnx_model(dtype, tmp_path):
    graph, inputs = built(lambda g: g.conv(g.conv(g.image()), strides=[2, 1]), dtype)
    module = converted(formed(graph, tmp_path, runtime="onnxruntime"))
    npu = runpy.run_path(ROOT / "examples/npu/npu.py")
    npu["ConvertQnnToNpuPass"]().apply(quantdialect.make_context(), module)
    assert (count("npu.conv", module), count("qnn.conv", module)) == (2, 0)
    npu["ConvertNpuToCallsPass"]().apply(quantdialect.make_context(), module)
    simulator = runpy.run_path(ROOT / "examples/npu/simulator.py")
    assert_same(Program(module, externals=simulator)(*inputs), in_onnxruntime(graph))


def test_a_second_run_changes_nothing(tmp_path):
    once = converted(formed(built(squeeze_and_excite)[0], tmp_path))
    assert converted(once).is_structurally_equivalent(once)
