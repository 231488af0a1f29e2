"""Functions whose last arguments and results are marked as state."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from c_support import Build

import quantdialect
from quantdialect import Program, QuantError, parse

from support import assert_same

COUNTER = """
func.func @main(%x: tensor<2xi32>,
    %sum: tensor<2xi32> {state.name = "sum", state.initial = dense<[5, 7]> : tensor<2xi32>})
    -> (tensor<2xi32>, tensor<2xi32> {state.name = "sum"}) {
  %new = arith.addi %sum, %x : tensor<2xi32>
  %y = arith.divsi %sum, %x : tensor<2xi32>
  return %y, %new : tensor<2xi32>, tensor<2xi32>
}"""
ONES = np.ones(2, np.int32)


def delay(*variables):
    """Gives each input back one call later. Each variable is a type and its initial value."""
    types = [type for type, _ in variables]
    names = [f'state.name = "v{number}"' for number in range(len(types))]
    arguments = [f"%x{n}: {type}" for n, type in enumerate(types)] + [
        f"%v{n}: {type} {{{names[n]}, state.initial = dense<{initial}> : {type}}}"
        for n, (type, initial) in enumerate(variables)
    ]
    results = types + [f"{type} {{{name}}}" for type, name in zip(types, names, strict=True)]
    values = [f"%{kind}{number}" for kind in "vx" for number in range(len(types))]
    return parse(f"""
    func.func @main({", ".join(arguments)}) -> ({", ".join(results)}) {{
      return {", ".join(values)} : {", ".join(types * 2)}
    }}""")


def test_a_failed_call_leaves_the_state(tmp_path):
    program, stream = Program(parse(COUNTER)), np.int32([[1, 1], [3, 0], [1, 1]])
    assert program.input_names == ("x",)
    assert len(program.argument_types) == len(program.result_types) == 1
    assert program(stream[0]).tolist() == [5, 7]
    for bad in [stream[1]], [np.float32([1, 1])], [ONES, ONES]:
        with pytest.raises(QuantError):
            program.run(bad)
    assert program(stream[2]).tolist() == [6, 8]

    build = Build(tmp_path)
    build.add(parse(COUNTER), [[x] for x in stream])
    ((first, failure, last),) = build.run()
    assert (first[0].tolist(), last[0].tolist()) == ([5, 7], [6, 8])
    assert "zero" in failure


def test_callers_cannot_reach_the_state():
    program, x = Program(delay(("tensor<2xi32>", "[5, 7]"))), np.int32([1, 2])
    program(x)[:] = 0
    x[:] = 9
    assert program(x).tolist() == [1, 2]
    program.reset()
    assert program(x).tolist() == [5, 7]


def test_threads_take_turns_and_programs_share_nothing():
    module = parse(COUNTER)
    program, other = Program(module), Program(module)
    with ThreadPoolExecutor(4) as pool:
        counts = [int(y[0]) for y in pool.map(program, [ONES] * 200)]
    assert sorted(counts) == [*range(5, 205)]
    assert other(ONES).tolist() == [5, 7]


@pytest.mark.parametrize("engine", ["numpy", "vmfb", "c"])
def test_every_kind_of_element(tmp_path, engine):
    if engine == "vmfb":
        pytest.importorskip("iree.compiler")
    first = {
        "tensor<3xi8>": np.int8([-128, 0, 127]),
        "tensor<200xi4>": np.arange(200, dtype=np.int8) % 16 - 8,
        "tensor<200xi1>": np.arange(200) % 3 == 0,
        "tensor<i64>": np.array(-(2**62) - 1),
        "tensor<2xf32>": np.float32([0.1, -0.0]),
        "tensor<300xi16>": np.arange(-150, 150, dtype=np.int16),
    }
    module = delay(*((type, str(array.tolist()).lower()) for type, array in first.items()))
    second = [np.array(np.flip(array)) for array in first.values()]
    if engine == "c":
        build = Build(tmp_path)
        assert build.add(module, [second] * 2).state_bytes == 3 + 200 + 200 + 8 + 8 + 600 + 7
        (results,) = build.run()
    else:
        if engine == "vmfb":
            quantdialect.compile_model(module, module := tmp_path / "m.vmfb")
        program = Program(module)
        results = [program.run(second) for _ in range(2)]
    for actual, expected in zip(
        [*results[0], *results[1]], [*first.values(), *second], strict=True
    ):
        assert_same(actual.view(expected.dtype), expected)


def test_dynamic_inputs_beside_state():
    module = parse("""
    func.func @main(%x: tensor<?xi32>,
        %last: tensor<1xi32> {state.name = "last", state.initial = dense<4> : tensor<1xi32>})
        -> (tensor<?xi32>, tensor<1xi32> {state.name = "last"}) {
      %y = tensor.concat dim(0) %last, %x : (tensor<1xi32>, tensor<?xi32>) -> tensor<?xi32>
      %new = tensor.extract_slice %x[0] [1] [1] : tensor<?xi32> to tensor<1xi32>
      return %y, %new : tensor<?xi32>, tensor<1xi32>
    }""")
    pytest.importorskip("iree.compiler")
    program = Program(module, engine="iree")
    assert program([1, 2]).tolist() == [4, 1, 2]
    with pytest.raises(QuantError):
        program(np.int32([]))
    assert program([3]).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (' {state.name = "sum"})', ")", "its arguments name ['sum'], but its results []"),
        ('state.name = "sum", ', "", "needs a string of its own as its 'state.name'"),
        ("dense<[5, 7]> : tensor<2xi32>", "dense<5> : tensor<2xi8>", "a dense tensor<2xi32>"),
        (", state.initial = dense<[5, 7]> : tensor<2xi32>", "", "needs a 'state.initial'"),
        (
            'tensor<2xi32>, tensor<2xi32> {state.name = "sum"}',
            'tensor<2xi32> {state.name = "sum"}, tensor<2xi32>',
            "the marked results must be the last ones",
        ),
    ],
)
def test_bad_marks(old, new, message):
    assert old in COUNTER
    with pytest.raises(QuantError) as caught:
        Program(parse(COUNTER.replace(old, new)))
    assert message in caught.value.message


@pytest.mark.slow
def test_the_report_counts_what_a_quantizer_leaves_in_the_state():
    """A running sum in codes, whose rounding errors add up, with and without a loop."""
    step = """
      %old = quant.dcast %SUM : tensor<8x!q> to tensor<8xf32>
      %added = arith.addf %old, %x : tensor<8xf32>
      %new = quant.qcast %added : tensor<8xf32> to tensor<8x!q>"""
    loop = f"""
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %two = arith.constant 2 : index
      %last = scf.for %i = %zero to %two step %one iter_args(%s = %sum) -> tensor<8x!q> {{
        {step.replace("SUM", "s")}
        scf.yield %new : tensor<8x!q>
      }}"""
    stream = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float32)
    for steps, body in (1, step.replace("SUM", "sum").replace("%new", "%last")), (2, loop):
        module = parse(f"""
        !q = !quant.uniform<u8:f32, 0.5:128>
        func.func @main(%x: tensor<8xf32>,
            %sum: tensor<8x!q> {{state.name = "sum", state.initial = dense<130> : tensor<8xi8>}})
            -> (tensor<8x!q>, tensor<8x!q> {{state.name = "sum"}}) {{ {body}
          return %last, %last : tensor<8x!q>, tensor<8x!q>
        }}""")
        exact = 1 + steps * stream.astype(float).cumsum(0)
        rounded = 1 + steps * (np.round(stream * 2) / 2).cumsum(0)
        expected = 10 * np.log10((exact**2).sum() / ((exact - rounded) ** 2).sum())
        (row,) = quantdialect.report(module, [[x] for x in stream])
        assert row.values == steps * stream.size
        assert row.output_snr_db == pytest.approx(expected, abs=0.01)
