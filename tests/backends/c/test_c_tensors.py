"""Views, loops and control flow in C, against NumPy."""

import math

import numpy as np
import pytest
from c_support import STRICT, Build, assert_same_values
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, UnknownLoc, i8, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect.builder import movement, windows
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator, reduce

from effort import ROUNDS
from support import outside

GRAPHS = 16 * ROUNDS


class Graph:
    """Random ops on i8 tensors, each applied to IR and to an array."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.block = Block()
        self.emit = Emitter(InsertPoint.at_end(self.block), UnknownLoc())
        self.inputs = []

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def tensor(self, shape):
        array = self.rng.integers(-128, 128, shape).astype(np.int8)
        if self.rng.random() < 0.5:
            return self.emit.tensor_constant(array, i8), array
        self.inputs.append(array)
        return self.block.insert_arg(TensorType(i8, array.shape), len(self.block.args)), array

    def narrowed(self, value, array):
        def body(emit, x):
            return emit.convert(emit.shift_right(x, 3), i8)

        return self.emit.elementwise(value, i8, body), (array >> 3).astype(np.int8)

    def transpose(self, value, array):
        order = self.rng.permutation(array.ndim).tolist()
        return self.emit.transpose(value, order), array.transpose(order)

    def reshape(self, value, array):
        shape, rest = [], array.size
        for _ in range(self.rng.integers(1, 4)):
            shape.append(self.pick([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        return movement.reshape(self.emit, value, [*shape, rest]), array.reshape(*shape, rest)

    def slice(self, value, array):
        axis = int(self.rng.integers(array.ndim))
        kept = range(array.shape[axis])[min(1, array.shape[axis] - 1) :: self.pick([1, 2, 3, -1])]
        return movement.sliced(self.emit, value, {axis: kept}), array.take(kept, axis)

    def pad(self, value, array):
        sides, number = self.rng.integers(0, 3, (2, array.ndim)), self.pick([-128, 5])
        padded = np.pad(array, sides.T, constant_values=number)
        return self.emit.pad(value, *sides.tolist(), number), padded

    def spread(self, value, array):
        strides = self.rng.integers(1, 3, array.ndim).tolist()
        result = np.full(
            [(n - 1) * s + 1 for n, s in zip(array.shape, strides, strict=True)], 5, "i1"
        )
        result[tuple(slice(None, None, stride) for stride in strides)] = array
        return movement.spread_out(self.emit, value, strides, 5), result

    def concatenate(self, value, array):
        axis = int(self.rng.integers(array.ndim))
        values, arrays = zip((value, array), self.add(*self.tensor(array.shape)), strict=True)
        return movement.concatenate(self.emit, values, axis), np.concatenate(arrays, axis)

    def take(self, value, array):
        places = self.rng.integers(0, array.shape[0], 3)
        return movement.take(self.emit, value, {0: places}), array[places]

    def add(self, value, array):
        other = self.pick([(value, array), self.tensor(array.shape[-1:])])
        return broadcasting(self.emit, Emitter.add, value, other[0]), array + other[1]

    def maximum(self, value, array):
        axis = int(self.rng.integers(array.ndim))
        if array.ndim == 1:
            return value, array
        largest = reduce(self.emit, value, [axis], Accumulator.maximum(i8, True))
        return largest.value, array.max(axis)

    def matmul(self, value, array):
        other, weights = self.tensor([array.shape[-1], self.pick([3, 8, 80])])
        product = matmul(self.emit, value, other, Accumulator.products(i32, True, True))
        return self.narrowed(product, array.astype(np.int32) @ weights)

    def convolve(self, value, array):
        value, array = self.reshape(value, array)
        channels, stride = array.shape[-1], self.pick([1, 2])
        image = array.reshape(1, -1, channels)
        groups = self.pick([n for n in range(1, channels + 1) if channels % n == 0])
        each = self.pick([1, 4])
        filter, weights = self.tensor([groups * each, 3, channels // groups])
        total = windows.convolution(
            self.emit,
            movement.reshape(self.emit, value, image.shape),
            filter,
            windows.window_of([3], [stride], [1], [(1, 1)]),
            "NWC",
            "OWI",
            Accumulator.products(i32, True, True),
            groups=groups,
            padding_value=-7,
        )
        padded = np.pad(image[0].astype(np.int32), [(1, 1), (0, 0)], constant_values=-7)
        patches = np.lib.stride_tricks.sliding_window_view(padded, 3, 0)[::stride]
        patches = patches.reshape(len(patches), groups, -1, 3)
        sums = np.einsum("wgik,goki->wgo", patches, weights.reshape(groups, each, 3, -1))
        return self.narrowed(total, sums.reshape(1, len(sums), -1))

    def module(self):
        steps = [self.transpose, self.reshape, self.slice, self.take, self.maximum, self.add]
        growing = [self.pad, self.spread, self.concatenate, self.matmul, self.convolve]
        made = [self.tensor(self.pick([[4, 6, 8], [2, 3, 4, 4], [5, 16]]))]
        for _ in range(8):
            made.append(self.pick(steps + (growing if made[-1][1].size < 600 else []))(*made[-1]))
        values, self.expected = zip(self.pick(made), made[-1], strict=True)
        self.emit.insert(func.ReturnOp(*values))
        types = [argument.type for argument in self.block.args], [value.type for value in values]
        return ModuleOp([func.FuncOp("main", types, Region(self.block))])


def test_random_graphs(tmp_path):
    build, graphs = Build(tmp_path), [Graph(seed) for seed in range(GRAPHS)]
    for graph in graphs:
        build.add(graph.module(), [graph.inputs])
    for target in ("sanitized", "native"):
        for seed, (graph, (results,)) in enumerate(zip(graphs, build.run(target), strict=True)):
            for actual, expected in zip(results, graph.expected, strict=True):
                assert_same_values(actual, expected, f"seed {seed}")


CONTROL_FLOW = """
func.func private @swap(%a: tensor<4xi32>, %b: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
  %sum = arith.addi %a, %b : tensor<4xi32>
  return %b, %sum : tensor<4xi32>, tensor<4xi32>
}
func.func @main(%x: tensor<4xi32>, %count: index) -> (tensor<4xi32>, tensor<4xi32>, i32) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %square = arith.muli %x, %x : tensor<4xi32>
  %r:2 = scf.for %i = %zero to %count step %one iter_args(%a = %x, %b = %x)
      -> (tensor<4xi32>, tensor<4xi32>) {
    %s:2 = func.call @swap(%a, %b)
      : (tensor<4xi32>, tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>)
    %element = tensor.extract %square[%i] : tensor<4xi32>
    %changed = tensor.insert %element into %s#0[%i] : tensor<4xi32>
    scf.yield %s#1, %changed : tensor<4xi32>, tensor<4xi32>
  }
  %is_long = arith.cmpi sgt, %count, %one : index
  %chosen = scf.if %is_long -> (tensor<4xi32>) {
    %difference = arith.subi %r#0, %square : tensor<4xi32>
    scf.yield %difference : tensor<4xi32>
  } else {
    scf.yield %x : tensor<4xi32>
  }
  %start = tensor.extract %x[%one] : tensor<4xi32>
  %limit = arith.constant 1000 : i32
  %power = scf.while (%n = %start) : (i32) -> i32 {
    %goes_on = arith.cmpi slt, %n, %limit : i32
    scf.condition(%goes_on) %n : i32
  } do {
  ^bb(%m: i32):
    %next = arith.muli %m, %start : i32
    scf.yield %next : i32
  }
  return %chosen, %r#1, %power : tensor<4xi32>, tensor<4xi32>, i32
}"""


def test_calls_branches_and_loops(tmp_path):
    x, counts = np.int32([2, 3, -5, 7]), [0, 1, 4]
    build = Build(tmp_path)
    build.add(quantdialect.parse(CONTROL_FLOW), [[x, np.int64(count)] for count in counts])
    for count, results in zip(counts, build.run()[0], strict=True):
        a, b = x, x
        for i in range(count):
            a, b = a + b, np.where(np.arange(4) == i, x * x, b)
        expected = [a - x * x if count > 1 else x, b, 3**7]
        assert [result.tolist() for result in results] == [np.array(e).tolist() for e in expected]


ARGMAX_AND_GATHER = """
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#each = affine_map<(i) -> (i)>
func.func @main(%x: tensor<8x5xf32>, %places: tensor<3xi64>, %none: tensor<0x5xf32>)
    -> (tensor<8xf32>, tensor<8xi32>, tensor<3xf32>, tensor<8x5xf32>, tensor<0x5xf32>) {
  %least = arith.constant dense<-1.0e30> : tensor<8xf32>
  %first = arith.constant dense<0> : tensor<8xi32>
  %r:2 = linalg.generic {indexing_maps = [#all, #row, #row],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<8x5xf32>) outs(%least, %first : tensor<8xf32>, tensor<8xi32>) {
  ^bb(%value: f32, %best: f32, %where: i32):
    %j = linalg.index 1 : index
    %place = arith.index_cast %j : index to i32
    %is_better = arith.cmpf ogt, %value, %best : f32
    %new_best = arith.select %is_better, %value, %best : f32
    %new_where = arith.select %is_better, %place, %where : i32
    linalg.yield %new_best, %new_where : f32, i32
  } -> tensor<8xf32>, tensor<8xi32>
  %empty = tensor.empty() : tensor<3xf32>
  %taken = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%places : tensor<3xi64>) outs(%empty : tensor<3xf32>) {
  ^bb(%place: i64, %unused: f32):
    %index = arith.index_cast %place : i64 to index
    %value = tensor.extract %r#0[%index] : tensor<8xf32>
    linalg.yield %value : f32
  } -> tensor<3xf32>
  %same = tensor.concat dim(0) %none, %x : (tensor<0x5xf32>, tensor<8x5xf32>) -> tensor<8x5xf32>
  return %r#0, %r#1, %taken, %same, %none
    : tensor<8xf32>, tensor<8xi32>, tensor<3xf32>, tensor<8x5xf32>, tensor<0x5xf32>
}"""


def test_several_results_and_indices_from_data(tmp_path):
    x = np.random.default_rng(0).normal(size=(8, 5)).astype(np.float32)
    build = Build(tmp_path)
    build.add(quantdialect.parse(ARGMAX_AND_GATHER), [[x, np.int64([0, 2, 7]), x[:0]]])
    expected = [x.max(1), x.argmax(1).astype(np.int32), x.max(1)[[0, 2, 7]], x, x[:0]]
    for actual, wanted in zip(build.run()[0][0], expected, strict=True):
        assert_same_values(actual, wanted)


COMPUTED_SHAPE = """
func.func @main(%x: tensor<?x2x3xi8>) -> tensor<?x6xi8> {
  %zero = arith.constant 0 : index
  %count = tensor.dim %x, %zero : tensor<?x2x3xi8>
  %rows = tensor.from_elements %count : tensor<1xindex>
  %six = arith.constant dense<6> : tensor<1xindex>
  %shape = tensor.concat dim(0) %rows, %six : (tensor<1xindex>, tensor<1xindex>) -> tensor<2xindex>
  %again = tensor.insert %count into %shape[%zero] : tensor<2xindex>
  %size = tensor.extract %again[%zero] : tensor<2xindex>
  %flat = tensor.collapse_shape %x [[0, 1, 2]] : tensor<?x2x3xi8> into tensor<?xi8>
  %y = tensor.expand_shape %flat [[0, 1]] output_shape [%size, 6]
    : tensor<?xi8> into tensor<?x6xi8>
  return %y : tensor<?x6xi8>
}"""


def test_a_shape_that_follows_from_the_inputs_is_known(tmp_path):
    x, build = np.arange(30, dtype=np.int8).reshape(5, 2, 3), Build(tmp_path)
    build.add(quantdialect.parse(COMPUTED_SHAPE), [[x]], shapes={"x": x.shape})
    assert_same_values(build.run()[0][0][0], x.reshape(5, 6))


@pytest.mark.parametrize("shape", [(8, 6), (7, 5)])
def test_four_bit_weights_take_half_a_byte(shape, tmp_path):
    rng = np.random.default_rng(0)
    weights, x = rng.integers(-8, 8, shape), rng.integers(-128, 128, (2, shape[1]), np.int8)
    block = Block(arg_types=[TensorType(i8, x.shape)])
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    constant = emit.tensor_constant(weights, IntegerType(4))
    sums = Accumulator.products(i32, True, True)
    total = matmul(emit, block.args[0], constant, sums, transpose_rhs=True)
    emit.insert(func.ReturnOp(total))
    module = ModuleOp([func.FuncOp("main", ([block.args[0].type], [total.type]), Region(block))])
    build = Build(tmp_path)
    assert build.add(module, [[x]]).constant_bytes == math.ceil(weights.size / 2)
    np.testing.assert_array_equal(build.run()[0][0][0], x @ weights.T)


def test_a_maximum_that_is_known_assigns_nothing_to_itself(tmp_path):
    """Clang warns of `x = x`."""
    text = """
    func.func @main(%x: tensor<4xi8>) -> tensor<i8> {
      %least = arith.constant dense<-128> : tensor<4xi8>
      %start = arith.constant dense<5> : tensor<i8>
      %known = arith.minsi %x, %least : tensor<4xi8>
      %y = linalg.reduce ins(%known : tensor<4xi8>) outs(%start : tensor<i8>) dimensions = [0]
        (%a: i8, %b: i8) {
          %larger = arith.maxsi %b, %a : i8
          linalg.yield %larger : i8
        }
      return %y : tensor<i8>
    }"""
    build = Build(tmp_path)
    build.add(quantdialect.parse(text), [[np.int8([9, 0, -9, 127])]])
    outside("clang", *STRICT, "-fsyntax-only", tmp_path / "net0.c")
    assert build.run() == [[[5]]]
