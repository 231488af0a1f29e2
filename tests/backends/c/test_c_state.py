"""State that is renewed where it lies: its values against NumPy, and the RAM that this saves."""

import runpy

import numpy as np
import pytest
from c_support import Build

import quantdialect

from effort import ROUNDS
from support import ROOT

TYPE, ROWS, ROW = "tensor<4x4xi8>", "tensor<3x4xi8>", "tensor<1x4xi8>"


def _delay(first, order):
    return f"""
      %rows@ = tensor.extract_slice %a[{first}, 0] [3, 4] [1, 1] : {TYPE} to {ROWS}
      %row@ = tensor.extract_slice %b[2, 0] [1, 4] [1, 1] : {TYPE} to {ROW}
      %v@ = tensor.concat dim(0) %{order[0]}@, %{order[1]}@
        : ({", ".join(ROWS if part == "rows" else ROW for part in order)}) -> {TYPE}"""


OPS = [
    (f"%v@ = arith.addi %a, %b : {TYPE}", np.add),
    (_delay(1, ["rows", "row"]), lambda a, b: np.vstack([a[1:], b[2]])),
    (_delay(0, ["row", "rows"]), lambda a, b: np.vstack([b[2], a[:3]])),
    (_delay(0, ["rows", "row"]), lambda a, b: np.vstack([a[:3], b[2]])),
    (
        f"%v@ = linalg.transpose ins(%a : {TYPE}) outs(%b : {TYPE}) permutation = [1, 0]",
        lambda a, b: a.T,
    ),
    (
        f"%v@ = linalg.matmul ins(%a, %b : {TYPE}, {TYPE}) outs(%a : {TYPE}) -> {TYPE}",
        lambda a, b: a + a @ b,
    ),
    (
        f"""%v@ = scf.for %i@ = %zero to %two step %one iter_args(%last@ = %a) -> ({TYPE}) {{
          %next@ = arith.subi %last@, %b : {TYPE}
          scf.yield %next@ : {TYPE}
        }}""",
        lambda a, b: a - b - b,
    ),
]


def stream(ops, following):
    """
    A function, some calls and their results. Its values are the input, the states and the results
    of `ops`, each of which names two earlier ones. `following` names the next states.
    """
    rng, first = np.random.default_rng(0), len(following) + 1
    # It gives the old states, so that each is checked by the next call. Copies let them go early.
    lines = [f"%old{n} = arith.xori %v{n}, %v0 : {TYPE}" for n in range(1, first)]
    lines += [f"%{x} = arith.constant {n} : index" for n, x in enumerate(["zero", "one", "two"])]
    for number, ((text, _), a, b) in enumerate(ops, first):
        lines += [text.replace("@", str(number)).replace("%a", f"%v{a}").replace("%b", f"%v{b}")]
    marks = [f'state.name = "s{n}"' for n in range(1, first)]
    arguments = [
        f"%v{n}: {TYPE} {{{mark}, state.initial = dense<{n}> : {TYPE}}}"
        for n, mark in enumerate(marks, 1)
    ]
    types = [TYPE] * first + [f"{TYPE} {{{mark}}}" for mark in marks]
    results = [*(f"%old{n}" for n in range(1, first)), *(f"%v{n}" for n in (number, *following))]
    text = f"""func.func @main(%v0: {TYPE}, {", ".join(arguments)}) -> ({", ".join(types)}) {{
      {chr(10).join(lines)}
      return {", ".join(results)} : {", ".join([TYPE] * len(results))}
    }}"""
    inputs, expected = rng.integers(-128, 128, (4, 4, 4), np.int8), []
    state = [np.full((4, 4), n, np.int8) for n in range(1, first)]
    for x in inputs:
        values = [x, *state]
        for (_, compute), a, b in ops:
            values.append(compute(values[a], values[b]))
        expected.append([*(old ^ x for old in state), values[-1]])
        state = [values[n] for n in following]
    return text, inputs[:, None], expected


def random_stream(seed):
    rng = np.random.default_rng(seed)
    ops = [(OPS[rng.integers(len(OPS))], *rng.integers(n, size=2)) for n in range(4, 9)]
    return stream(ops, rng.integers(1, 9, 3))


def test_states_have_numpys_values(tmp_path):
    add, delay, transpose, count = OPS[0], OPS[1], OPS[4], len(OPS)
    # Each op renews a state of its own, with the input.
    own = [(op, number, 0) for number, op in enumerate(OPS, 1)]
    streams = [
        stream([*own, (add, 0, 0)], range(count + 1, 2 * count + 1)),
        stream([(delay, 1, 0), (add, 1, 2)], [2]),
        stream([(add, 0, 0)], [2, 1]),
        stream([(transpose, 1, 0), (add, 2, 0), (add, 3, 0)], [3]),
        *map(random_stream, range(2 * ROUNDS)),
    ]
    build = Build(tmp_path)
    for number, (text, calls, _) in enumerate(streams):
        build.add(quantdialect.parse(text), calls, io_in_arena=number % 2 == 0)
    for (text, _, expected), actual in zip(streams, build.run(), strict=True):
        np.testing.assert_array_equal(actual, expected, text)


@pytest.mark.parametrize("io_in_arena", [False, True])
def test_a_delay_line_is_in_ram_once(io_in_arena, tmp_path):
    model = pytest.importorskip("tflite_recurrent_cases").Recurrent(0, np.int8)
    # The batch, the features, the units, the rank and the memory.
    sizes = iter([1, 40, 128, 1, 32])
    model.size = lambda _: next(sizes)
    model.svdf()
    path = model.save(tmp_path / "m.tflite")
    footprint = quantdialect.compile_model(path, tmp_path / "net.c", io_in_arena=io_in_arena)
    peer = runpy.run_path(str(ROOT / "benchmarks/micro_arena.py"))["tflite_micro_arena"](path)
    assert footprint.ram_bytes < 128 * 32 * 2 + 512 < peer
