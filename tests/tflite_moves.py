"""Seeded random operators that pick, place or fill elements, and files of several graphs."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from c_support import Build
from tflite_cases import Cases
from tflite_models import Tensor, constant, pack, schema
from tflite_models import _tensor as tensor_table

import quantdialect


class AnyType(Cases):
    """Also makes tensors of the types that have no scale."""

    def grid(self, *arguments):
        return (
            super().grid(*arguments) if self.dtype in (np.int8, np.uint8, np.int16) else (None, 0)
        )

    def values(self, shape, dtype=None):
        if (dtype or self.dtype) in (np.bool_, np.float16):
            return np.asarray(self.rng.integers(2, size=shape) * self.rng.random(shape), self.dtype)
        return np.asarray(super().values(shape, dtype))


def outcomes(tables, calls, runtime, engine="numpy"):
    """For each call, the results or the message of the check that failed. An engine may be "c"."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "m.tflite")).write_bytes(pack(tables))
        if engine == "c":
            (build := Build(Path(folder))).add(path, calls, runtime=runtime)
            return build.run()[0]
        program = quantdialect.Program(path, runtime=runtime, engine=engine)

    def outcome(arguments):
        try:
            return program.run(arguments)
        except quantdialect.QuantError as error:
            return str(error)

    return list(map(outcome, calls))


def assert_results(results, expected, tolerance=0):
    assert not isinstance(results, str), results
    for number, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        # C gives an f16 as its bits.
        got = got.view(np.float16) if (got.dtype, wanted.dtype) == ("u2", "f2") else got
        if tolerance and wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, f"result {number}", strict=True)


def check_or_both_refuse(m, runtime, tolerance=0):
    try:
        expected = m.run_on(runtime)
    except (RuntimeError, ValueError):
        with pytest.raises(quantdialect.QuantError, match=r" has no |neither runtime has"):
            outcomes(m.tables(), [], runtime)
    else:
        assert_results(*outcomes(m.tables(), [m.arguments], runtime), expected, tolerance)


def indices(m, values, dtype=np.int32):
    """Constant or not."""
    return m.pick(constant, lambda v, t: m.input(np.asarray(v, t)))(values, dtype)


def gather(m, index_type=np.int32):
    shape = m.sizes(m.pick(1, 2, 3, 4))
    axis = int(m.rng.integers(len(shape)))
    batch, own = m.pick(0, int(m.rng.integers(axis + 1))), m.sizes(m.pick(0, 1, 1, 2))
    x, places = m.random(shape), m.rng.integers(shape[axis], size=[*shape[:batch], *own])
    result = m.moved([*shape[:axis], *own, *shape[axis + 1 :]], x)
    options = {
        "axis": m.pick(axis, axis - len(shape)),
        "batchDims": m.pick(batch, -len(own) or batch),
    }
    m.op("GATHER", [x, indices(m, places, index_type)], result, **options)


def gather_nd(m, index_type=np.int32):
    shape, own = m.sizes(m.pick(1, 2, 3, 4)), m.sizes(m.pick(0, 1, 2))
    x, count = m.random(shape), int(m.rng.integers(len(shape))) + 1
    places = indices(m, m.rng.integers(shape[:count], size=[*own, count]), index_type)
    m.op("GATHER_ND", [x, places], m.moved([*own, *shape[count:]], x))


def embedding_lookup(m):
    (rows, *others), count = m.sizes(m.pick(2, 3)), m.pick(1, 4)
    table = constant(m.values([rows, *others]), m.dtype, m.grid()[0])
    places = indices(m, m.rng.integers(rows, size=count))
    m.op("EMBEDDING_LOOKUP", [places, table], m.moved([count, *others], table))


def broadcast_to(m):
    shape = m.sizes(m.pick(1, 2, 3, 4, 5), 1, 3)
    x = m.random([m.pick(1, size) for size in shape[m.rng.integers(len(shape)) :]])
    m.op("BROADCAST_TO", [x, constant(shape, m.pick(np.int32, np.int64))], m.moved(shape, x))


def mirror_pad(m):
    shape, mode = m.sizes(m.pick(1, 2, 3, 4)), m.pick(0, 1)
    x, amounts = m.random(shape), np.array([m.sizes(2, 0, size - 1 + mode) for size in shape])
    inputs = [x, constant(amounts, m.pick(np.int32, np.int64))]
    m.op("MIRROR_PAD", inputs, m.moved((shape + amounts.sum(1)).tolist(), x), mode=mode)


def dynamic_update_slice(m):
    shape = m.sizes(m.pick(1, 2, 3, 4))
    x = m.random(shape)
    update = m.random([m.sizes(1, 1, size)[0] for size in shape], x.scale, x.zero_point)
    starts = [m.pick(0, 1, 1, 2, 3, -1, 2**31 - 1, -(2**31)) for _ in shape]
    inputs = [x, update, indices(m, starts, m.pick(np.int32, np.int64))]
    m.op("DYNAMIC_UPDATE_SLICE", inputs, m.moved(shape, x))


def _blocks(m):
    """The shapes in space and in the batch, the blocks and the margins."""
    count, (batch, channels) = m.pick(1, 2, 2), m.sizes(2, 1, 3)
    blocks, steps = np.array(m.sizes(count, 1, 3)), m.sizes(count, 3, 4)
    margins = np.array([m.sizes(2, 0, block) for block in blocks])
    space = [batch, *(blocks * steps - margins.sum(1)).tolist(), channels]
    return space, [batch * int(blocks.prod()), *steps, channels], map(constant, (blocks, margins))


def space_to_batch_nd(m):
    space, batch, operands = _blocks(m)
    m.op("SPACE_TO_BATCH_ND", [x := m.random(space), *operands], m.moved(batch, x))


def batch_to_space_nd(m):
    space, batch, operands = _blocks(m)
    m.op("BATCH_TO_SPACE_ND", [x := m.random(batch), *operands], m.moved(space, x))


def space_to_depth(m):
    n, h, w, c, block = m.sizes(5, 1, 3)
    x = m.random([n, h * block, w * block, c])
    m.op("SPACE_TO_DEPTH", [x], m.moved([n, h, w, c * block**2], x), blockSize=block)


def depth_to_space(m):
    n, h, w, c, block = m.sizes(5, 1, 3)
    x = m.random([n, h, w, c * block**2])
    m.op("DEPTH_TO_SPACE", [x], m.moved([n, h * block, w * block, c], x), blockSize=block)


def reverse_v2(m):
    x = m.random(shape := m.sizes(m.pick(1, 2, 3, 4)))
    first = int(m.rng.integers(len(shape)))
    axes = list(range(first, m.sizes(1, first + 1, len(shape))[0]))
    m.op("REVERSE_V2", [x, constant(m.rng.permutation(axes))], m.moved(shape, x))


def fill(m):
    shape, x = m.sizes(m.pick(1, 2, 3)), m.random([])
    m.op("FILL", [constant(shape, m.pick(np.int32, np.int64)), x], m.moved(shape, x))


def zeros_like(m):
    x = m.random(shape := m.sizes(m.pick(1, 2, 3)))
    m.op("ZEROS_LIKE", [x], m.moved(shape, x))


def broadcast_args(m):
    shape = m.sizes(3)
    parts = [[m.pick(1, size) for size in shape[m.pick(0, 1) :]], shape][:: m.pick(1, -1)]
    inputs = [m.input(np.array(part, m.dtype)) for part in parts]
    m.op("BROADCAST_ARGS", inputs, Tensor([3], m.dtype))


MOVES = {
    add.__name__.upper(): add
    for add in (
        *(gather, gather_nd, embedding_lookup, broadcast_to, mirror_pad, dynamic_update_slice),
        *(space_to_batch_nd, batch_to_space_nd, space_to_depth, depth_to_space),
        *(reverse_v2, fill, zeros_like),
    )
}


def with_blocks(m, tables):
    """Gives `tables` the blockwise scales of each tensor that has a `blocks` attribute."""
    graph = tables.subgraphs[0]
    used = {tensor.name: tensor for _, inputs, _, _ in m.ops for tensor in inputs if tensor}
    for table in list(graph.tensors):
        if hasattr(tensor := used.get(table.name), "blocks"):
            size, scales = tensor.blocks
            details = schema.BlockwiseQuantizationT(len(graph.tensors), -1, size)
            table.quantization = schema.QuantizationParametersT(detailsType=2, details=details)
            graph.tensors.append(tensor_table(scales, len(graph.tensors), tables.buffers))
    return tables


def composite(outer, *bodies):
    """The tables of `outer`, whose composites run `bodies`, the first of which is graph 1."""
    tables, *others = (model.tables() for model in (outer, *bodies))
    for other in others:
        (graph,) = other.subgraphs
        for tensor in graph.tensors:
            tensor.buffer += len(tables.buffers) * bool(tensor.buffer)
        for op in graph.operators:
            op.opcodeIndex += len(tables.operatorCodes)
        tables.buffers += other.buffers
        tables.operatorCodes += other.operatorCodes
        tables.subgraphs.append(graph)
    for model, graph in zip((outer, *bodies), tables.subgraphs, strict=True):
        for (kind, _, _, options), op in zip(model.ops, graph.operators, strict=True):
            if kind == "STABLEHLO_COMPOSITE":
                op.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
                op.builtinOptions2 = schema.StableHLOCompositeOptionsT(
                    "test.layer", options["body"], np.zeros(3, np.uint8)
                )
    return tables
