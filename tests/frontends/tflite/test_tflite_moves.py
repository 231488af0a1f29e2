"""Gathers and other moves of codes, against TFLite Micro and LiteRT themselves."""

import re
import zlib

import numpy as np
import pytest
from tflite_cases import Cases
from tflite_models import Tensor, constant, pack
from tflite_moves import (
    MOVES,
    AnyType,
    assert_results,
    broadcast_args,
    check_or_both_refuse,
    gather,
    gather_nd,
    outcomes,
)

from quantdialect import Program, QuantError, QuantWarning

from effort import ROUNDS

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

MICRO, LITERT = RUNTIMES = ("tflite-micro", "litert")
RARER_TYPES = [
    pytest.param(name, marks=pytest.mark.long)
    for name in ("uint8", "int32", "int64", "float16", "bool")
]


def cases(kinds, dtype, count, seed=0, runtime=LITERT):
    m = AnyType(zlib.crc32(f"{kinds} {dtype} {seed}".encode()), np.dtype(dtype).type)
    for kind in kinds:
        for _ in range(count):
            MOVES[kind](m)
            if kind == "SPACE_TO_BATCH_ND" and runtime == MICRO:
                # Its padding is whatever the arena held.
                _, (x, blocks, pads), (y,), _ = m.ops[-1]
                x.shape = (x.shape[0], *(blocks.data * y.shape[1:-1]).tolist(), x.shape[-1])
                m.feeds[x], pads.data = m.values(x.shape), pads.data * 0
    return m


def check(m, runtime, engine="numpy"):
    assert_results(*outcomes(m.tables(), [m.arguments], runtime, engine), m.run_on(runtime))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("kind", MOVES)
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", *RARER_TYPES])
def test_each_type_has_a_runtimes_bits_or_is_refused_as_there(dtype, kind, runtime):
    for seed in range(ROUNDS):
        check_or_both_refuse(cases([kind], dtype, 5, seed, runtime), runtime)


@pytest.mark.parametrize("engine", ["iree", "c"])
@pytest.mark.parametrize("dtype", ["int8", pytest.param("float32", marks=pytest.mark.long)])
def test_the_same_when_compiled(dtype, engine):
    kinds = [kind for kind in MOVES if dtype != "int8" or kind != "ZEROS_LIKE"]
    for seed in range(ROUNDS):
        check(cases(kinds, dtype, 1, seed), LITERT, engine)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_other_types_of_indices(dtype, runtime):
    m = Cases(0, np.int8)
    for add in (gather, gather_nd) * 3:
        add(m, dtype)
    m.op("GATHER", [x := m.random([40000]), m.input(np.array([30000], dtype))], m.moved([1], x))
    check_or_both_refuse(m, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_broadcast_args(runtime):
    m = Cases(0, np.int32)
    for _ in range(4):
        broadcast_args(m)
    check(m, runtime)
    m.arguments[0][-1], m.arguments[1][-1] = 2, 3
    assert "its shapes differ" in outcomes(m.tables(), [m.arguments], runtime)[0]


def changed(m, number, place, value):
    """The model's arguments, with other elements in one of them."""
    arguments = [each.copy() for each in m.arguments]
    arguments[number].flat[place] = value
    return arguments


def lookups(index=None):
    """One of each op, along an axis of 5, with indices that are constant or else inputs."""
    m = Cases(0, np.int8)
    x = constant(m.values([5, 3]), np.int8, 0.1)

    def places(values, dtype=np.int32):
        return m.input(np.array(values, dtype)) if index is None else constant(values, dtype)

    m.op("GATHER", [x, places([1, 4], np.int64)], m.moved([2, 3], x))
    m.op("GATHER_ND", [x, places([[0, 2], [4, 0]])], m.moved([2], x))
    m.op("EMBEDDING_LOOKUP", [places([0, 4]), x], Tensor([2, 3], np.float32))
    return m


@pytest.mark.parametrize("engine", ["numpy", "iree", "c"])
def test_an_index_outside_its_axis_stops_the_call(engine):
    m, calls, messages = lookups(), [], []
    for number, (kind, *_) in enumerate(m.ops):
        limits = np.iinfo(m.arguments[number].dtype)
        # The last is 0 if it is cut to 32 bits.
        for index in (5, -1, limits.max, limits.min, min(2**32, limits.max)):
            calls.append(changed(m, number, 0, index))
            messages.append(rf"in {kind} .*outside an axis of size 5")
    # This one lies inside the tensor as a whole.
    calls.append(changed(m, 1, 1, 3))
    messages.append("outside an axis of size 3")
    *failures, results = outcomes(m.tables(), [*calls, m.arguments], LITERT, engine)
    assert_results(results, m.run_on(LITERT))
    for failure, message in zip(failures, messages, strict=True):
        assert re.search(message, failure)


@pytest.mark.parametrize("index", [5, -1])
@pytest.mark.parametrize("number", range(3))
def test_a_constant_index_outside_its_axis_is_refused(number, index):
    m = lookups("constant")
    kind, inputs, _, _ = m.ops[number]
    inputs[kind != "EMBEDDING_LOOKUP"].data.flat[0] = index
    with pytest.raises(QuantError, match=rf"{kind} .*an index is outside an axis of size 5"):
        import_model(pack(m.tables()))


def embeddings(*tables):
    m = Cases(0, np.float32)
    for dtype, scales, is_int4 in tables:
        codes = m.values([3, 2, 4], dtype) >> 4 * is_int4
        table = constant(codes, dtype, scales, is_int4=is_int4)
        m.op("EMBEDDING_LOOKUP", [m.input(np.int32([2, 0, 2, 1])), table], m.result([4, 2, 4]))
    return m


ROWS = [0.013, 0.7, 1.9e-3]


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_quantized_tables_with_float_results(engine):
    forms = [(np.int8, False), (np.uint8, False), (np.int8, True)]
    m = embeddings(*((dtype, s, is_int4) for dtype, is_int4 in forms for s in (0.013, ROWS)))
    table = constant(m.values([5, 6], np.int8) >> 4, np.int8, 0.3, is_int4=True)
    for _, inputs, _, _ in m.ops[:2]:
        m.op("EMBEDDING_LOOKUP", inputs, Tensor([4, 2, 4], np.float16))
    picked = Tensor([2, 6], np.int8, 0.3, is_int4=True)
    m.op("GATHER", [table, m.input(np.int32([4, 1]))], picked)
    m.op("DEQUANTIZE", [picked], m.result([2, 6]))
    check(m, LITERT, engine)


def test_micro_has_only_one_scale_for_a_table(tmp_path):
    check(embeddings((np.int8, 0.013, False)), MICRO)
    m = embeddings((np.int8, ROWS, False))
    assert not np.array_equal(m.run_on(MICRO), m.run_on(LITERT))
    assert_literts_unless_micro_is_named(m, "per-channel EMBEDDING_LOOKUP", tmp_path)


def assert_literts_unless_micro_is_named(m, kernel, tmp_path):
    path = m.save(tmp_path / "m.tflite")
    with pytest.warns(QuantWarning, match=f"TFLite Micro has no {kernel}"):
        assert_results(Program(path, cache=False).run(m.arguments), m.run_on(LITERT))
    with pytest.raises(QuantError, match=f"TFLite Micro has no {kernel}"):
        Program(path, runtime=MICRO)


def test_micro_does_not_pad_a_space_with_its_zero_point(tmp_path):
    m = Cases(0, np.int8)
    inputs = [x := m.random([1, 2, 1], 0.1, 7), constant([2]), constant([[1, 1]])]
    m.op("SPACE_TO_BATCH_ND", inputs, m.moved([2, 2, 1], x))
    assert_literts_unless_micro_is_named(m, "defined padding for a zero point", tmp_path)


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_shapes_and_paddings_at_run_time(engine):
    m = Cases(0, np.int8)
    x = m.random([3, 4])
    for mode in (0, 1):
        amounts = m.input(np.int32([[2 + mode, 0], [1, 3]]))
        m.op("MIRROR_PAD", [x, amounts], m.moved([5 + mode, 8], x), mode=mode)
    m.op("BROADCAST_TO", [x, m.input(np.int32([2, 3, 4]))], m.moved([2, 3, 4], x))
    m.op("FILL", [m.input(np.int64([2, 3])), one := m.random([])], m.moved([2, 3], one))
    right = [m.arguments, changed(m, 1, np.s_[:], [0, 2, 3, 1])]
    wrong = [changed(m, 1, 0, 1), changed(m, 1, np.s_[2:], [0, 4]), changed(m, 3, 0, 1)]
    found = outcomes(m.tables(), right + wrong, LITERT, engine)
    for results, arguments in zip(found, right, strict=False):
        assert_results(results, m.run_on(LITERT, arguments))
    assert all("would not give that" in failure for failure in found[2:])


@pytest.mark.parametrize(
    ("kind", "shape", "operands", "options", "message"),
    [
        ("GATHER", [2, 3], [[[0]] * 3], {"axis": 1, "batchDims": 1}, "do not share 1 axes"),
        ("GATHER_ND", [2], [[[0, 0]]], {}, r"indices of shape \[1, 2\] do not fit"),
        ("BROADCAST_TO", [2, 3], [[2, 1]], {}, "does not broadcast"),
        ("MIRROR_PAD", [3], [[[3, 0]]], {}, r"cannot mirror \[3, 0\] elements"),
        ("MIRROR_PAD", [3], [[[0, -1]]], {}, r"cannot mirror \[0, -1\] elements"),
        ("SPACE_TO_BATCH_ND", [1, 3, 1], [[2], [[0, 0]]], {}, "size 3 does not split"),
        ("SPACE_TO_BATCH_ND", [1, 3, 1], [[0], [[0, 0]]], {}, "margins do not fit"),
        ("BATCH_TO_SPACE_ND", [2, 1, 1], [[2], [[2, 1]]], {}, "remove more than"),
        ("BATCH_TO_SPACE_ND", [3, 2, 1], [[2], [[0, 0]]], {}, "no size for -1"),
        ("SPACE_TO_DEPTH", [1, 2, 2, 1], [], {}, "blocks of 0"),
        ("DEPTH_TO_SPACE", [1, 1, 1, 6], [], {"blockSize": 2}, "size 6 does not split"),
    ],
)
def test_operands_that_do_not_fit(kind, shape, operands, options, message):
    m = Cases(0, np.int8)
    m.op(kind, [x := m.random(shape), *map(constant, operands)], m.moved(shape, x), **options)
    with pytest.raises(QuantError, match=message):
        import_model(pack(m.tables()))


def test_another_batch():
    m = Cases(0, np.int8)
    table = constant(m.values([9, 4]), np.int8, 0.1)
    x = m.op("GATHER", [table, m.input(np.int32([[[1], [8]]]))], m.moved([1, 2, 1, 4], table))
    x = m.op("BROADCAST_TO", [x, constant([1, 2, 3, 4])], m.moved([1, 2, 3, 4], x))
    m.op("DEPTH_TO_SPACE", [x], m.moved([1, 4, 6, 1], x), blockSize=2)
    batch = m.rng.integers(9, size=[3, 2, 1], dtype=np.int32)
    expected = np.concatenate([m.run_on(MICRO, [sample[None]])[0] for sample in batch])
    module = import_model(pack(m.tables()), shapes={"t0": batch.shape})
    assert_results(Program(module).run([batch]), [expected])
    m.op("REVERSE_V2", [x, constant([0])], m.moved(x.shape, x))
    with pytest.raises(QuantError, match=r"REVERSE_V2 .* does not keep the samples apart"):
        import_model(pack(m.tables()), shapes={"t0": batch.shape})
