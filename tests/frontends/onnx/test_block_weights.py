"""Weights in blocks give ONNX Runtime's values, and stay packed."""

import gc
import re
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from c_support import Build
from kernel_cases import runnable
from quantized_graphs import QuantizedGraph, random_codes, session

import quantdialect
from quantdialect.backends.iree import input as iree_input

from support import assert_same, opt_command, run_in_llvm

N_BITS, GATHER = "com.microsoft.MatMulNBits", "com.microsoft.GatherBlockQuantized"


def exact_scales(random, *shape, dtype=np.float32):
    """With these and whole inputs, sums are exact in any order. Some are negative or zero."""
    return random.choice([0.5, 0.25, 1, -0.5, -1, 0], shape).astype(dtype)


def whole_numbers(random, *shape, dtype=np.float32):
    return random.integers(-2, 3, shape).astype(dtype)


def add_n_bits(graph, random, x, length, bits=4, block=16, zero_points=None, bias=False, rows=5):
    blocks, dtype = -(-length // block), graph.feeds[x].dtype
    codes = random_codes(random, np.uint8, rows, blocks, block * bits // 8)
    zeros = {
        None: None,
        "packed": random_codes(random, np.uint8, rows, -(-blocks * bits // 8)),
        "whole": random.integers(0, 16, (rows, blocks)).astype(dtype),
        "fractions": (random.integers(0, 32, (rows, blocks)) / 2).astype(dtype),
    }[zero_points]
    scales = exact_scales(random, rows * blocks, dtype=dtype)
    offsets = whole_numbers(random, rows, dtype=dtype) if bias else None
    sizes = {"K": length, "N": rows, "bits": bits, "block_size": block}
    graph.output(N_BITS, x, codes, scales, zeros, None, offsets, **sizes)


def products():
    graph, random = QuantizedGraph(), np.random.default_rng(0)
    x = graph.input(whole_numbers(random, 2, 3, 48), ["batch", 3, 48])
    ragged = graph.input(whole_numbers(random, 1, 40))
    for bits in (2, 4, 8):
        add_n_bits(graph, random, x, 48, bits)
        add_n_bits(graph, random, ragged, 40, bits, zero_points="packed", bias=True)
    add_n_bits(graph, random, ragged, 40, block=64, rows=1)
    add_n_bits(graph, random, graph.input(whole_numbers(random, 32)), 32, zero_points="whole")
    add_n_bits(graph, random, graph.input(whole_numbers(random, 2, 32, dtype="f2")), 32)
    for dtype, (low, high) in {
        ml_dtypes.int4: (-8, 8),
        ml_dtypes.uint4: (0, 16),
        "i1": (-128, 128),
    }.items():
        for value, length in ((x, 48), (ragged, 40)):
            codes, zeros = (random.integers(low, high, (n, 7)).astype(dtype) for n in (length, 3))
            parameters = exact_scales(random, 3, 7), zeros
            weights = graph.node("DequantizeLinear", codes, *parameters, axis=0, block_size=16)
            graph.output("MatMul", value, weights)
    parameters = codes.T, -np.abs(exact_scales(random, 7, 3)) - 1
    weights = graph.node("DequantizeLinear", *parameters, axis=1, block_size=16)
    graph.output("Gemm", ragged, weights, transB=1)
    graph.output("MatMul", ragged, graph.node("Transpose", weights))
    return graph


def gathers():
    graph, random = QuantizedGraph(), np.random.default_rng(1)
    indices = graph.input(np.array([[0, 5, -1], [2, 2, -6]]))
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        codes, zeros = (random.integers(low, low + 16, (6, n)).astype(dtype) for n in (40, 3))
        scales = exact_scales(random, 6, 3)
        graph.output(GATHER, codes, indices, scales, block_size=16)
        graph.output(GATHER, codes, indices, scales.astype("f2"), zeros, block_size=16)
        graph.output(GATHER, codes.T, indices, scales.T, zeros.T, block_size=16, quantize_axis=0)
        graph.output(GATHER, codes, indices, scales, zeros, block_size=16, gather_axis=1)
    for bits in (4, 8):
        codes, scales = random_codes(random, "u1", 6, 6 * bits), exact_scales(random, 6, 3)
        for zeros in (None, random_codes(random, "u1", 6, -(-3 * bits // 8))):
            graph.output(GATHER, codes, indices, scales, zeros, block_size=16, bits=bits)
    return graph


def test_products_equal_onnx_runtime(tmp_path, engine):
    graph = products()
    add_n_bits(
        graph, np.random.default_rng(2), next(iter(graph.feeds)), 48, zero_points="fractions"
    )
    for name, actual, expected in graph.compared(tmp_path, engine):
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["avx512vnni", *(pytest.param(name, marks=pytest.mark.long) for name in ("avx2", "dotprod"))],
)
def test_products_of_any_number_of_rows_equal_onnx_runtime(tmp_path, monkeypatch, name):
    """Tiles, blocks of rows and strips of columns all have tails, and one sum has two pieces."""
    pytest.importorskip("iree.compiler")
    graph, random = QuantizedGraph(), np.random.default_rng(8)
    long = graph.input(whole_numbers(random, 1, 1, 1280), ["batch", "count", 1280])
    short = graph.input(whole_numbers(random, 13, 192))
    add_n_bits(graph, random, long, 1280, block=32, zero_points="packed", bias=True, rows=37)
    add_n_bits(graph, random, short, 192, bits=8, block=64, rows=16)
    add_n_bits(graph, random, short, 192, bits=2, block=64, rows=19)
    path = graph.save(tmp_path)
    peer = session(path)
    monkeypatch.setattr(iree_input, "processor_with", lambda _: runnable(name))
    program = quantdialect.Program(path, engine="iree", threads=2)
    for rows in (*((1, n) for n in (0, 1, 3, 5, 11, 12, 13, 14, 15, 144, 145)), (2, 7), (3, 101)):
        feeds = graph.feeds | {long: whole_numbers(random, *rows, 1280)}
        for actual, expected in zip(program.run(feeds), peer.run(None, feeds), strict=True):
            np.testing.assert_array_equal(actual, expected, str(rows))


def test_scales_that_arrive_at_run_time(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(6)
    x, scales = graph.input(whole_numbers(random, 2, 32)), graph.input(exact_scales(random, 3, 2))
    codes, sizes = random_codes(random, "u1", 3, 2, 8), {"K": 32, "N": 3, "block_size": 16}
    for zeros in (None, random_codes(random, "u1", 3)):
        graph.output(N_BITS, x, codes, scales, zeros, bits=4, **sizes)
    for name, actual, expected in graph.compared(tmp_path):
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.long(engine="iree")
def test_gathers_equal_onnx_runtime(tmp_path, engine):
    for name, actual, expected in gathers().compared(tmp_path, engine):
        assert_same(actual, expected, name)


@pytest.mark.parametrize("flags", [[], ["--fuse-quant-ops"]])
@pytest.mark.parametrize("make", [products, gathers])
def test_weights_never_become_floats(tmp_path, make, flags):
    graph = make()
    assert "!quant.uniform<u4:f32:{0:1, 1:16}" in opt_command(graph.save(tmp_path)).out
    lowered = opt_command(graph.save(tmp_path), *flags, "--quant-to-arith").out
    assert "xi4>" not in lowered
    assert not re.search(r"tensor<(5x48|48x7|40x7|7x40|6x40|40x6|6x48)xf", lowered)


def test_the_packed_loop_means_the_same_to_llvm(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(3)
    add_n_bits(graph, random, graph.input(whole_numbers(random, 2, 64)), 64, block=32)
    lowered = opt_command(graph.save(tmp_path), "--quant-to-arith").out
    assert "tensor<5x2x16xi8>" in lowered
    ((_, _, expected),) = graph.compared(tmp_path)
    plain = re.sub(r" \{onnx\.name = \"\w+\"\}", "", lowered)
    (actual,) = run_in_llvm(plain, list(graph.feeds.values()))
    np.testing.assert_array_equal(actual.view("f4"), expected.ravel())


def test_the_packed_loops_in_c(tmp_path):
    graph, build = gathers(), Build(tmp_path)
    random = np.random.default_rng(7)
    add_n_bits(graph, random, graph.input(whole_numbers(random, 2, 40)), 40, zero_points="packed")
    graph.outputs = graph.outputs[::4]
    build.add(graph.save(tmp_path), [list(graph.feeds.values())])
    ((results,),) = build.run()
    for actual, (name, _, expected) in zip(results, graph.compared(tmp_path), strict=True):
        np.testing.assert_array_equal(actual, expected, name)


def test_mxfp4(tmp_path, engine):
    """ONNX Runtime has no kernel for it. The value is the code times the scale."""
    graph, random = QuantizedGraph(opset=24), np.random.default_rng(4)
    codes = random.choice([-6, -1.5, -0.0, 0.5, 3, 4], (64, 3)).astype(ml_dtypes.float4_e2m1fn)
    scales = (2.0 ** random.integers(-4, 4, (2, 3))).astype(ml_dtypes.float8_e8m0fnu)
    weights = codes.astype("f4") * scales.astype("f4").repeat(32, axis=0)
    x = whole_numbers(random, 2, 64)
    attributes = {"axis": 0, "block_size": 32, "output_dtype": 1}
    graph.output(
        "MatMul", graph.input(x), graph.output("DequantizeLinear", codes, scales, **attributes)
    )
    actual_weights, product = graph.run(tmp_path, engine)
    assert_same(actual_weights, weights)
    assert_same(product, x @ weights)


def test_loading_and_lowering_take_little_more_than_the_file(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(5)
    x = graph.input(whole_numbers(random, 1, 4096))
    add_n_bits(graph, random, x, 4096, block=32, rows=4096)
    path = graph.save(tmp_path)
    quantdialect.Program(path)
    tracemalloc.start()
    program = quantdialect.Program(path, fuse=True)
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert program.result_types
    assert peak < 3 * path.stat().st_size
    assert kept < 1.1 * path.stat().st_size


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"K": 64}, "16 bytes do not hold [1, 64] codes of 4 bits"),
        ({"K": [32]}, "its attribute 'K' must be of type INT"),
        ({"bits": 3}, "codes of 3 bits are not supported"),
        ({"block_size": 0}, "block_size must be a positive integer"),
        ({"block_size": 16}, "its input 2 has the shape [1], but needs [1, 2]"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(tmp_path, change, complaint):
    graph, sizes = QuantizedGraph(), {"K": 32, "N": 1, "bits": 4, "block_size": 32} | change
    x = graph.input(np.zeros((1, 32), "f4"))
    graph.output(N_BITS, x, np.zeros((1, 1, 16), "u1"), np.ones(1, "f4"), **sizes)
    with pytest.raises(quantdialect.QuantError, match=re.escape(complaint)):
        graph.run(tmp_path)
