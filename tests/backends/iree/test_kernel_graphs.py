"""Ops between the layers, which kernels join or see through, against the NumPy engine."""

import math

import numpy as np
import pytest
from kernel_cases import Layers
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, f32, i8, i32, i64

from quantdialect.backends.iree.kernels.processors import PROCESSORS
from quantdialect.builder import movement
from quantdialect.builder.emitter import Indexed, whole
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.windows import convolution, pool, window_of
from quantdialect.semantics.fixed_point import apply_scale

from effort import ROUNDS

pytest.importorskip("iree.compiler")

SEEDS = range(len(PROCESSORS) * ROUNDS)


class Graph(Layers):
    """Each step makes an NCHW tensor of bytes from another."""

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def rescaled(self, total):
        channels = shape_of(total.type)[1]
        mantissas = self.random.integers(2**30, 2**31, channels, np.int32)
        shifts = self.random.integers(31, 40, channels, np.int32)

        def body(emit, *scalars):
            wide = (emit.convert(scalar, i64) for scalar in scalars)
            return emit.convert(apply_scale(emit, *wide, double_rounding=True), i8)

        tables = (Indexed(self.constant(table), [1]) for table in (mantissas, shifts))
        return self.emit.elementwise(total, i8, body, *tables)

    def window(self):
        size = self.pick(1, 3)
        return window_of([size] * 2, [self.pick(1, 1, 2)] * 2, padding=[(size // 2,) * 2] * 2)

    def convolve(self, x, groups=1):
        window, channels = self.window(), shape_of(x.type)[1]
        outputs = groups if groups > 1 else self.pick(3, 16, 21)
        taps = self.codes("i1", outputs, channels // groups, window[0].size, window[0].size)
        products = Accumulator.products(i32, self.pick(True, False))
        operands = x, self.constant(taps), window, "NCHW", "OIHW", products
        return self.rescaled(convolution(self.emit, *operands, groups=groups, padding_value=-3))

    def depthwise(self, x):
        return self.convolve(x, shape_of(x.type)[1])

    def max_pool(self, x):
        return pool(self.emit, x, self.window(), "NCHW", Accumulator.maximum(i8, self.pick(0, 1)))

    def excite(self, x):
        """With a sum of the very tensor that it scales."""
        total = reduce(self.emit, x, self.pick([2, 3], [1], [0, 1, 2, 3]), Accumulator.sum(i32))
        return self.emit.elementwise(x, i8, lambda e, a, b: e.add(a, e.convert(b, i8)), total)

    def look_up(self, x):
        table = self.constant(self.codes("i1", 256))

        def place(emit, code):
            return [emit.convert(emit.convert(code, i32, is_signed=False), IndexType())]

        return movement.lookup(self.emit, table, shape_of(x.type), place, whole(x))

    def add_earlier(self, x):
        other = self.pick(*(value for value in self.values if value.type == x.type))
        return self.emit.elementwise(x, i8, lambda e, a, b: e.add(e.mul(a, 3), b), whole(other))

    def add_mirrored(self, x):
        other = movement.sliced(self.emit, x, {3: range(shape_of(x.type)[3])[::-1]})
        return self.emit.elementwise(x, i8, lambda e, a, b: e.sub(a, b), whole(other))

    def transpose(self, x):
        return self.emit.transpose(x, self.random.permutation(4).tolist())

    def reshape(self, x):
        n, c, h, w = shape_of(x.type)
        half = 2 - c % 2
        shape = self.pick([n, c, 1, h * w], [1, n * c * h, w, 1], [n, c // half, half * h, w])
        return movement.reshape(self.emit, x, shape)

    def slice(self, x):
        axis = self.pick(1, 2, 3)
        size = shape_of(x.type)[axis]
        return movement.sliced(self.emit, x, {axis: range(size // 3, size, self.pick(1, 2))})

    def pad(self, x):
        before, after = self.random.integers(0, 2, (2, 4)).tolist()
        return self.emit.pad(x, before, after, 7)

    def concatenate(self, x):
        axis = self.pick(1, 1, 3)
        other = movement.sliced(self.emit, self.look_up(x), {axis: range(1)})
        return movement.concatenate(self.emit, self.pick([x, other], [other, x, x]), axis)

    def leave_to_iree(self, x):
        return self.emit.apply(arith.XOrIOp, x, self.argument(self.codes("i1", *shape_of(x.type))))

    STEPS = (
        *(convolve, convolve, depthwise, max_pool, excite, look_up, add_earlier, add_earlier),
        *(add_mirrored, transpose, reshape, slice, pad, concatenate, leave_to_iree),
    )

    def grow(self, steps):
        shape = self.pick(1, 2), self.pick(1, 3, 20), self.pick(1, 6, 13), self.pick(5, 12)
        self.values = [self.convolve(self.argument(self.codes("i1", *shape)))]
        for number in self.random.permutation(len(self.STEPS))[:steps]:
            step = self.STEPS[number]
            self.values.append(step(self, self.values[-1]))
            if self.pick(True, False, False):
                self.expect(step.__name__, self.values[-1])
        self.expect("the last", self.values[-1])


@pytest.mark.long(seed=3)
@pytest.mark.long(seed=4)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(seed, monkeypatch):
    graph = Graph(seed)
    graph.grow(12)
    processor = list(PROCESSORS.values())[seed % len(PROCESSORS)].portable()
    assert graph.check(monkeypatch, processor, threads=1 + seed % 2)


def test_channels_stay_last_without_a_copy(monkeypatch):
    graph = Graph()
    graph.values = [graph.convolve(graph.argument(graph.codes("i1", 1, 1, 20, 20)))]
    for step in (Graph.look_up, Graph.max_pool, Graph.add_earlier, Graph.depthwise, Graph.convolve):
        graph.values.append(step(graph, graph.values[-1]))
    graph.expect("sums", reduce(graph.emit, graph.values[-1], [2, 3], Accumulator.sum(i32)).value)
    graph.check(monkeypatch, PROCESSORS["avx512vnni"].portable())
    # The only loop with a kernel of its own prepares the argument.
    assert graph.dispatched.count("map") <= 1
    assert len(graph.dispatched) <= 6


@pytest.mark.parametrize("name", ["avx512vnni", "avx2"])
def test_float_reductions_with_tails_and_nan(name, monkeypatch):
    layers = Layers()
    layers.matmul(layers.codes("u1", 2, 4), layers.codes("i1", 4, 2))
    emit = layers.emit

    def whole_numbers(*shape):
        return layers.random.integers(-9, 10, shape).astype(np.float32)

    rows, special = whole_numbers(5, 43), whole_numbers(3, 77)
    special[0, 70], special[1, 0] = math.nan, -math.inf
    total = reduce(emit, layers.argument(rows), [1], Accumulator.sum(f32))
    layers.expect("sums", total.value, rows.sum(1))
    x = layers.argument(special)
    layers.expect("maxima", reduce(emit, x, [1], Accumulator.maximum(f32)).value, special.max(1))
    layers.expect("minima", reduce(emit, x, [1], Accumulator.minimum(f32)).value, special.min(1))
    queries, keys = whole_numbers(2, 7, 18), whole_numbers(2, 19, 18)
    scores = matmul(emit, layers.argument(queries), layers.argument(keys), transpose_rhs=True)
    layers.expect("attention", scores, queries @ keys.transpose(0, 2, 1))
    assert {"rows", "window"} <= layers.check(monkeypatch, PROCESSORS[name].portable())


def test_a_long_chain_of_wide_steps_with_many_operands_and_results(monkeypatch):
    layers = Layers()
    layers.matmul(layers.codes("i1", 3, 4), layers.codes("i1", 4, 23))
    value, expected = layers.results[0], layers.expected[0]

    def body(emit, x, factor):
        wide = emit.mul(emit.convert(x, i64), emit.convert(emit.convert(factor, i32), i64))
        return emit.convert(emit.shift_right(wide, 20), i32)

    for step in range(40):
        factors = layers.codes("i8", 23)
        value = layers.emit.elementwise(value, i32, body, Indexed(layers.constant(factors), [1]))
        expected = (expected.astype(np.int64) * factors.astype(np.int32) >> 20).astype(np.int32)
        layers.expect(f"step {step}", value, expected)
    layers.check(monkeypatch, PROCESSORS["avx2"].portable())
    assert len(layers.dispatched) < 8
