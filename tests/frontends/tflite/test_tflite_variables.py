"""Streaming models, which keep resource variables, against the live runtimes call after call."""

import numpy as np
import pytest
from c_support import Build
from tflite_models import Model, Tensor, constant, litert, micro, pack, schema

import quantdialect
from quantdialect import Program, QuantError, QuantWarning

from support import assert_same, calibrate_command, opt_command, run_command

GRID, HIDDEN = (0.05, -3), (0.11, -128)
RUNTIMES = ["tflite-micro", "litert"]


def random(shape, dtype=np.int8, seed=0):
    rng = np.random.default_rng(seed)
    if dtype is np.float32:
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min + 1, np.iinfo(dtype).max, shape).astype(dtype)


class Graph(Model):
    def handle(self, name, container=""):
        tensor = Tensor((), np.int32, name=f"handle {len(self.ops)}")
        return self.op("VAR_HANDLE", [], tensor, container=container, sharedName=name)

    def assign(self, handle, value):
        self.op("ASSIGN_VARIABLE", [handle, value], [])

    def read(self, handle, shape, dtype, *grid):
        return self.op("READ_VARIABLE", [handle], Tensor(shape, dtype, *grid))

    def window(self, name, x, frames, container=""):
        """Joins the last `frames` frames to `x`, and keeps as many for the next call."""
        (_, steps, width), kind = x.shape, (x.dtype, x.scale, x.zero_point)
        handle = self.handle(name, container)
        old = self.read(handle, [1, frames, width], *kind)
        joined = Tensor([1, frames + steps, width], *kind)
        self.op("CONCATENATION", [old, x], joined, axis=1)
        bounds = map(constant, ([0, -frames, 0], [0, 0, 0], [1, 1, 1]))
        new = Tensor(old.shape, *kind)
        self.op("STRIDED_SLICE", [joined, *bounds], new, beginMask=5, endMask=7)
        self.assign(handle, new)
        return joined

    def dense(self, x, units, *grid):
        """A layer over all of `x`, as one frame."""
        size = int(np.prod(x.shape))
        if x.dtype is np.float32:
            weights = constant(random([units, size], np.float32, size) / 4, np.float32)
        else:
            # A large scale, at which the runtimes often round differently.
            weights = constant(random([units, size], seed=size) // 32, np.int8, 2**-4)
        row = self.op("FULLY_CONNECTED", [x, weights, None], Tensor([1, units], x.dtype, *grid))
        return self.op(
            "RESHAPE", [row, constant([1, 1, units])], Tensor([1, 1, units], x.dtype, *grid)
        )


def started_by(**values):
    """A graph, and the one that its CALL_ONCE runs."""
    main, start = Graph(), Graph()
    main.op("CALL_ONCE", [], [], initSubgraphIndex=1)
    for name, value in values.items():
        start.assign(start.handle(name), value)
    return main, start


def saved(path, *graphs, signatures=()):
    tables, *others = (graph.tables() for graph in graphs)
    for other in others:
        for operator in other.subgraphs[0].operators:
            operator.opcodeIndex += len(tables.operatorCodes)
        for tensor in other.subgraphs[0].tensors:
            tensor.buffer += len(tables.buffers)
        tables.operatorCodes += other.operatorCodes
        tables.buffers += other.buffers
        tables.subgraphs += other.subgraphs
    for tensor in (tensor for graph in tables.subgraphs for tensor in graph.tensors):
        if tensor.name.startswith("handle"):
            tensor.type = schema.TensorType.RESOURCE
    tables.signatureDefs = [schema.SignatureDefT([], [], *each) for each in signatures]
    path.write_bytes(pack(tables))
    return path


def live(runtime, path, stream):
    if runtime == "tflite-micro":
        interpreter = micro.Interpreter.from_file(str(path), arena_size=1 << 20)
    else:
        kernels = litert.OpResolverType.BUILTIN_REF
        interpreter = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
    results = []
    for x in stream:
        if runtime == "tflite-micro":
            interpreter.set_input(x, 0)
            interpreter.invoke()
            results.append(interpreter.get_output(0).copy())
            continue
        (details,) = interpreter.get_input_details()
        if tuple(details["shape"]) != x.shape or not results:
            interpreter.resize_tensor_input(details["index"], x.shape)
            interpreter.allocate_tensors()
        interpreter.set_tensor(details["index"], x)
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return results


def spotter(dtype=np.int8):
    """Two layers, each over a window of frames. One window starts with random codes."""
    grid, hidden = {np.int8: (GRID, HIDDEN), np.int16: ((3e-4, 0), (7e-4, 0))}.get(dtype, ((), ()))
    main, start = started_by(
        first=constant(random([1, 3, 4], dtype), dtype, *grid),
        second=constant(np.full([1, 5, 6], hidden[1] if hidden else 0), dtype, *hidden),
    )
    x = main.input(random([1, 2, 4], dtype), *grid)
    layer = main.dense(main.window("first", x, 3), 6, *hidden)
    main.dense(main.window("second", layer, 5), 5, *hidden)
    return main, start


def recursive():
    """Feeds its result back, in a variable of floats, as converters leave it by default."""
    main, start = started_by(memory=constant(np.zeros([1, 1, 4]), np.float32))
    x, handle = main.input(random([1, 2, 4]), *GRID), main.handle("memory")
    old = main.read(handle, [1, 1, 4], np.float32)
    codes = main.op("QUANTIZE", [old], Tensor([1, 1, 4], np.int8, *GRID))
    joined = main.op("CONCATENATION", [codes, x], Tensor([1, 3, 4], np.int8, *GRID), axis=1)
    y = main.dense(joined, 4, *GRID)
    main.assign(handle, main.op("DEQUANTIZE", [y], Tensor([1, 1, 4], np.float32)))
    main.dense(y, 3, *GRID)
    return main, start


def computed_start():
    """Its first value is quantized by the subgraph."""
    main, start = started_by()
    floats = constant(random([1, 3, 4], np.float32), np.float32)
    start.assign(
        start.handle("v"), start.op("QUANTIZE", [floats], Tensor([1, 3, 4], np.int8, *GRID))
    )
    main.dense(main.window("v", main.input(random([1, 2, 4]), *GRID), 3), 5, *HIDDEN)
    return main, start


def swapping():
    """Two variables change places, one is read twice, and a third never changes."""
    values = {n: constant(random([1, 2, 4], seed=i), np.int8, *GRID) for i, n in enumerate("abc")}
    main, start = started_by(**values)
    x, handles = main.input(random([1, 2, 4]), *GRID), [*map(main.handle, "abc")]
    a, b, c = (main.read(handle, x.shape, np.int8, *GRID) for handle in handles)
    main.assign(handles[0], b)
    main.assign(handles[1], main.op("ADD", [a, x], Tensor(x.shape, np.int8, *GRID)))
    again = main.read(main.handle("a"), x.shape, np.int8, *GRID)
    main.op("CONCATENATION", [a, again, c], Tensor([1, 6, 4], np.int8, *GRID), axis=1)
    return main, start


def unwritten():
    main = Graph()
    x = main.input(random([1, 2, 4]), *GRID)
    main.dense(main.window("w", main.window("v", x, 3), 2), 5, *HIDDEN)
    return [main]


MODELS = [spotter, recursive, computed_start, swapping]
STREAM = random([12, 1, 2, 4], seed=1)


def assert_follows(program, stream, expected):
    for x, y in zip(stream, expected, strict=True):
        assert_same(program(x), y)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("model", MODELS)
def test_a_stream_has_the_runtimes_bits(tmp_path, model, runtime):
    path = saved(tmp_path / "m.tflite", *model())
    program, expected = Program(path, runtime=runtime), live(runtime, path, STREAM)
    assert (len(program.input_names), len(program.result_names)) == (1, 1)
    assert_follows(program, STREAM, expected)
    assert not np.array_equal(program(STREAM[0]), expected[0])
    program.reset()
    assert_follows(program, STREAM, expected)


def test_16_bits_and_floats(tmp_path):
    path, stream = saved(tmp_path / "m.tflite", *spotter(np.int16)), random(STREAM.shape, np.int16)
    assert_follows(Program(path, runtime="litert"), stream, live("litert", path, stream))
    path, stream = saved(path, *spotter(np.float32)), random(STREAM.shape, np.float32)
    np.testing.assert_allclose(
        [*map(Program(path), stream)], live("litert", path, stream), atol=1e-5
    )


def test_only_tflite_micro_reads_a_variable_before_it_is_written(tmp_path):
    path = saved(tmp_path / "m.tflite", *unwritten())
    assert_follows(Program(path), STREAM, live("tflite-micro", path, STREAM))
    with pytest.raises(RuntimeError):
        live("litert", path, STREAM)
    with pytest.raises(QuantError, match="LiteRT cannot read variable 'v' before"):
        Program(path, runtime="litert")


def test_in_c(tmp_path):
    build, expected = Build(tmp_path), []
    for model, integer_io in [*((model, False) for model in MODELS), (recursive, True)]:
        path = saved(tmp_path / "m.tflite", *model())
        footprint = build.add(path, [[x] for x in STREAM], integer_io=integer_io)
        expected.append(live("tflite-micro", path, STREAM))
    # The variable of floats has become one of codes.
    assert footprint.state_bytes == 4
    for results, wanted in zip(build.run(), expected, strict=True):
        assert_same(np.array(results)[:, 0], np.array(wanted))


def test_on_iree_from_the_cache_and_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTDIALECT_CACHE", str(tmp_path / "cache"))
    path = saved(tmp_path / "m.tflite", *spotter())
    expected = live("tflite-micro", path, STREAM)
    quantdialect.compile_model(path, tmp_path / "m.vmfb")
    for source in path, path, tmp_path / "m.vmfb":
        program = Program(source, engine="iree")
        assert_follows(program, STREAM, expected)
        program.reset()
        assert_follows(program, STREAM, expected)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--mlir-print-op-generic"],
        ["--strip-func-quant-types", "--normalize-quant-types", "--canonicalize"],
        ["--convert-qnn-to-channels-last", "--simplify-quant-casts", "--fold-quant-constants"],
        ["--integer-io", "--fuse-quant-ops", "--lower-qnn-ops"],
        ["--quant-to-arith"],
    ],
    ids=" ".join,
)
def test_stored_ir_keeps_the_state(tmp_path, flags):
    for model in spotter, recursive:
        path = saved(tmp_path / "m.tflite", *model())
        outcome = opt_command(path, *flags)
        assert (outcome.code, outcome.err) == (0, "")
        program = Program(quantdialect.parse(outcome.out))
        assert_follows(program, STREAM, live("tflite-micro", path, STREAM))


def test_more_frames_in_each_call(tmp_path):
    main, start = started_by(v=constant(random([1, 3, 4]), np.int8, *GRID))
    joined = main.window("v", main.input(STREAM[0], *GRID, signature=[1, -1, 4]), 3)
    joined.signature = [1, -1, 4]
    main.op("RELU", [joined], Tensor(joined.shape, np.int8, *HIDDEN, signature=[1, -1, 4]))
    path = saved(tmp_path / "m.tflite", main, start)
    program = Program(path, runtime="litert", shapes={"arg0": [1, 5, 4]})
    stream = random([3, 1, 5, 4])
    assert_follows(program, stream, live("litert", path, stream))


def test_one_name_in_two_containers(tmp_path):
    main, start = started_by()
    x = main.input(STREAM[0], *GRID)
    for frames, container in enumerate("ab", 1):
        first = constant(random([1, frames, 4]), np.int8, *GRID)
        start.assign(start.handle("v", container), first)
        x = main.window("v", x, frames, container)
    main.dense(x, 5, *HIDDEN)
    path = saved(tmp_path / "m.tflite", main, start)
    assert_follows(Program(path, runtime="litert"), STREAM, live("litert", path, STREAM))


@pytest.mark.slow
def test_samples_are_one_stream(tmp_path):
    path = saved(tmp_path / "m.tflite", *spotter())
    np.savez(tmp_path / "d.npz", inputs=STREAM, outputs=live("tflite-micro", path, STREAM))
    data = tmp_path / "d.npz"
    # The report and the comparison come first, and must leave the stream at its start.
    for flags in ["--report"], ["--against", "litert"]:
        outcome = run_command(path, "--samples", "--input", data, "--expect", data, *flags)
        assert outcome.code == 0, outcome


def test_against_finds_a_layer_that_reads_its_own_result(tmp_path):
    path = saved(tmp_path / "m.tflite", *recursive())
    ours, theirs = (np.array(live(runtime, path, STREAM)) for runtime in RUNTIMES)
    rows = quantdialect.compare_runtimes(path, [[x] for x in STREAM], "litert")
    assert rows[-1].differing == (ours != theirs).sum() > 0
    assert [(row.op, row.differing > 0, row.parts_here) for row in rows[:2]] == [
        ("quant.qcast", True, False),
        ("qnn.matmul", True, True),
    ]


def test_calibration_on_samples_is_refused(tmp_path):
    path = saved(tmp_path / "m.tflite", *spotter(np.float32))
    np.save(tmp_path / "x.npy", random(STREAM.shape, np.float32))
    outcome = calibrate_command(path, "--samples", "--input", tmp_path / "x.npy", "-o", "-")
    assert outcome.code == 1
    assert "it keeps state between calls, such as 'first'" in outcome.err


def test_a_variable_that_is_written_first_is_no_state(tmp_path):
    main = Graph()
    x, handle = main.input(STREAM[0], *GRID), main.handle("v")
    main.assign(handle, x)
    main.read(handle, x.shape, np.int8, *GRID)
    path = saved(tmp_path / "m.tflite", main)
    assert "state." not in opt_command(path).out
    assert_same(Program(path)(STREAM[1]), STREAM[1])


def test_a_variable_that_another_signature_writes(tmp_path):
    (main, start), (other, _) = spotter(), started_by()
    other.assign(other.handle("second"), other.input(random([1, 5, 6]), *HIDDEN))
    path = saved(tmp_path / "m.tflite", main, start, other, signatures=[("step", 0), ("set", 2)])
    with pytest.warns(QuantWarning, match="signature 'set' also writes variable 'second'"):
        program = Program(path, "step", runtime="litert")
    assert_follows(program, STREAM, live("litert", path, STREAM))


def test_refusals(tmp_path):
    def error(*graphs, **options):
        with pytest.raises(QuantError) as caught:
            Program(saved(tmp_path / "m.tflite", *graphs), **options)
        return caught.value.message

    assert "the state keeps the file's batch" in error(*spotter(), shapes={"arg0": [2, 2, 4]})
    main, start = started_by(v=constant(random([1, 3, 4]), np.int8, *GRID))
    x, handle = main.input(STREAM[0], *GRID), main.handle("v")
    main.read(handle, [1, 3, 4], np.int8, *GRID)
    main.assign(handle, x)
    assert "variable 'v' has the shape [1, 3, 4], not [1, 2, 4]" in error(main, start)
    main.ops[-1][1][0] = x
    assert "must come from a VAR_HANDLE" in error(main, start)
    main.ops.pop()
    assert "nothing in this graph writes variable 'v'" in error(main, Graph())
    main, start = spotter()
    main.ops.append(main.ops.pop(0))
    assert "it must come before any variable" in error(main, start)
    main, start = spotter()
    start.op("WHILE", [], [])
    assert "not supported: WHILE" in error(main, start)
