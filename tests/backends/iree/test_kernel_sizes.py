"""Kernels for dynamic sizes: one compilation, and then every kind of tail."""

import numpy as np
import pytest
from kernel_cases import Layers, convolved, element_for, fenced, kinds_in
from xdsl.dialects.builtin import IndexType, TensorType, f32, i1, i8, i32

import quantdialect
from quantdialect.backends.iree import input as iree_input
from quantdialect.backends.iree.kernels.processors import PROCESSORS
from quantdialect.builder import movement
from quantdialect.builder.emitter import Emitter, whole
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.windows import convolution, pool, window_of

pytest.importorskip("iree.compiler")

LAYOUTS = [
    "avx512vnni",
    *(pytest.param(name, marks=pytest.mark.long) for name in PROCESSORS if name != "avx512vnni"),
]


class Sized(Layers):
    """A size is a number or a letter. An expectation is a function of the arguments' arrays."""

    def dynamic(self, dtype, *sizes):
        self.inputs.append((np.dtype(dtype), sizes))
        shape = [DYNAMIC if isinstance(size, str) else size for size in sizes]
        type = TensorType(element_for(np.zeros((), dtype)), shape)
        return self.block.insert_arg(type, len(self.block.args))

    def compile(self, monkeypatch, name, threads=1):
        use_kernels = iree_input.use_kernels

        def watched(lowered, processor):
            use_kernels(lowered, processor)
            text = quantdialect.print_module(lowered)
            self.dispatched = set(kinds_in(text))
            assert not [op for op in lowered.walk() if op.name == "linalg.generic"]

        monkeypatch.setattr(iree_input, "processor_with", lambda _: PROCESSORS[name].portable())
        monkeypatch.setattr(iree_input, "use_kernels", watched)
        self.program = quantdialect.Program(self.module(), engine="iree", threads=threads)

    def run(self, **sizes):
        arrays = [
            self.codes("i1", *(sizes.get(size, size) for size in shape)) for _, shape in self.inputs
        ]
        # Small whole numbers keep float sums exact in any order.
        arrays = [
            (codes // 64 if dtype.kind == "f" else codes).astype(dtype)
            for codes, (dtype, _) in zip(arrays, self.inputs, strict=True)
        ]
        for at_end in (False, True):
            results = self.program.run([fenced(array, at_end) for array in arrays])
            for name, result, expect in zip(self.names, results, self.expected, strict=True):
                expected = np.asarray(expect(*arrays)).astype(result.dtype)
                np.testing.assert_array_equal(result, expected, f"{name}, {sizes}", strict=True)


def with_a_layer():
    layers = Sized()
    x, weights = layers.dynamic("u1", "b", "n", 7), layers.codes("i1", 7, 21)
    total = matmul(layers.emit, x, layers.constant(weights), Accumulator.products(i32, False, True))
    layers.expect("layer", total, lambda x, *_: x.astype("i4") @ weights)
    return layers


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYOUTS)
def test_attention_and_masks_at_any_two_lengths(name, monkeypatch):
    layers = with_a_layer()
    emit, codes = layers.emit, layers.dynamic("i1", "n", "m")
    queries, past = layers.dynamic("f4", "b", "n", 19), layers.dynamic("f4", "b", "m", 19)
    keys = movement.concatenate(emit, [past, queries], 1)
    scores = matmul(emit, queries, keys, transpose_rhs=True)
    before = emit.size(past, 1)

    def is_earlier(emit):
        return emit.compare("sle", emit.loop_index(2), emit.add(emit.loop_index(1), before))

    causal = emit.map(emit.sizes(scores), i1, is_earlier)
    masked = emit.elementwise(
        causal, f32, lambda e, keep, x: e.select(keep, x, e.constant(0, f32)), whole(scores)
    )

    def all_keys(x, codes, queries, past):
        return np.concatenate([past, queries], 1)

    def shares(x, codes, queries, past):
        return np.tril(queries @ all_keys(x, codes, queries, past).mT, past.shape[1])

    layers.expect("keys", keys, all_keys)
    layers.expect("mixed", matmul(emit, masked, keys), lambda *a: shares(*a) @ all_keys(*a))
    top = reduce(emit, masked, [2], Accumulator.maximum(f32)).value
    layers.expect("maxima", top, lambda *a: shares(*a).max(2, initial=-np.inf))
    total = reduce(emit, masked, [0, 1, 2], Accumulator.sum(f32)).value
    layers.expect("sum", total, lambda *a: shares(*a).sum())

    table = layers.codes("i1", 256)

    def place(emit, code):
        return [emit.convert(emit.convert(code, i32, is_signed=False), IndexType())]

    turned = emit.transpose(codes, [1, 0])
    found = movement.lookup(emit, layers.constant(table), emit.sizes(turned), place, whole(turned))
    padded = emit.pad(found, [1, 0], [1, 2], 7)
    layers.expect(
        "padded",
        padded,
        lambda x, codes, *_: np.pad(table[codes.T.view("u1")], [(1, 1), (0, 2)], constant_values=7),
    )
    layers.compile(monkeypatch, name, threads=2)
    assert layers.dispatched == {"products", "map", "window", "rows", "concatenation"}
    for n in (*range(10), 15, 16, 17, 31, 32, 33, 64, 65, 200):
        for b, m in ((1, 0), (1, 1), (2, 31), (3, 64), (0, 5)):
            layers.run(b=b, n=n, m=m)
    for m in (509, 510, 511, 20_000):
        layers.run(b=1, n=2, m=m)


@pytest.mark.long
@pytest.mark.parametrize("name", PROCESSORS)
@pytest.mark.parametrize("image", [("b", 12, 13), ("b", "h", "w")])
def test_convolutions_of_any_batch_and_image(name, image, monkeypatch):
    layers = Sized()
    x, around = layers.dynamic("i1", *image, 18), [(1, 1)] * 2

    def convolve(outputs, stride, groups):
        taps = layers.codes("i1", outputs, 3, 3, 18 // groups)
        window = window_of([3, 3], [stride] * 2, padding=around)
        operands = x, layers.constant(taps), window, "NHWC", "OHWI", Accumulator.products(i32)
        total = convolution(layers.emit, *operands, groups=groups, padding_value=3)
        geometry = [stride] * 2, [1, 1], around, groups, 3
        layers.expect(f"{groups} groups", total, lambda x: convolved(x, taps, *geometry))

    for kind in ((20, 1, 1), (5, 2, 1), (18, 2, 18)):
        convolve(*kind)
    largest = pool(layers.emit, x, window_of([1, 2], [1, 2]), "NHWC", Accumulator.maximum(i8))
    layers.expect("pool", largest, lambda x: np.maximum(x[:, :, :-1:2], x[:, :, 1::2]))
    layers.compile(monkeypatch, name)
    assert {"products", "window"} <= layers.dispatched
    for b, h, w in ((1, 1, 1), (1, 2, 3), (2, 5, 4), (3, 8, 17), (7, 3, 2)):
        layers.run(b=b, h=h, w=w)


@pytest.mark.long
def test_a_float_sum_of_any_length_does_not_drift(monkeypatch):
    layers = with_a_layer()
    rows, columns = layers.dynamic("f4", 2, "m"), layers.dynamic("f4", "m", 2)
    for x, axis in ((rows, 1), (columns, 0)):
        layers.expect("", reduce(layers.emit, x, [axis], Accumulator.sum(f32)).value)
    layers.compile(monkeypatch, "avx2")
    terms = np.full((2, 1 << 22), 0.1, np.float32)
    _, *sums = layers.program(np.zeros((1, 1, 7), "u1"), terms, terms.T)
    np.testing.assert_allclose(sums, terms[0].sum(dtype="f8"), rtol=128 * 2.0**-23)


@pytest.mark.long
def test_sizes_that_disagree_are_refused_by_the_module_itself(monkeypatch):
    layers = with_a_layer()
    other = layers.dynamic("i4", "b", "n", 21)
    layers.expect("", layers.emit.elementwise(layers.results[0], i32, Emitter.add, whole(other)))
    layers.compile(monkeypatch, "avx2")
    arrays = [np.zeros((1, 9, 7), "i1"), np.zeros((1, 2, 21), "i4")]
    for run in (layers.program.run, layers.program._latest.run):
        with pytest.raises(quantdialect.QuantError, match=r"size|shape"):
            run(arrays)
