"""`convert-qnn-to-tosa`: what other tools compute from its output, and what it refuses."""

import re
import tempfile

import numpy as np
import pytest
import tflite_arithmetic_cases
import tflite_cases
from quantized_graphs import QuantizedGraph
from tflite_models import pack
from tosa_cases import BYTES, INT8, LAYERS, WIDE, RandomLayers
from tosa_specification import run_by_specification

import quantdialect
from quantdialect.passes import ConvertQnnToTosaPass

from effort import ROUNDS
from support import opt, opt_command, outside

TARGET = "specification_version=1.0 profiles=pro_int level=8k extensions=doubleround"
IREE_FLAGS = (
    "--iree-input-type=tosa",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)
ARITHMETIC = (
    *("conv", "depthwise_conv", "transpose_conv", "fully_connected", "batch_matmul", "add", "sub"),
    *("mul", "prelu", "logistic", "softmax", "average_pool", "max_pool", "mean", "resize_bilinear"),
)
OTHERS = (
    *("extreme", "tanh", "hard_swish", "leaky_relu", "relu6", "resize_nearest", "reshape"),
    *("transpose", "pad", "concatenation", "pack", "strided_slice", "split"),
)


def converted(module):
    """A copy in TOSA alone, which has passed MLIR's strict validation."""
    ConvertQnnToTosaPass().apply(quantdialect.make_context(), module := module.clone())
    assert {op.dialect_name() for op in module.body.walk()} == {"func", "tosa"}
    flags = f"--tosa-attach-target={TARGET}", "--tosa-validate=strict-op-spec-alignment"
    outside("mlir-opt-22", *flags, stdin=quantdialect.print_module(module, generic=True))
    return module


def signed(array):
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def run_on_iree(module, inputs):
    text = quantdialect.print_module(module, generic=True)
    count = len(module.ops.first.function_type.outputs)
    with tempfile.TemporaryDirectory() as folder:
        outside("iree-compile", "-", *IREE_FLAGS, "-o", f"{folder}/model.vmfb", stdin=text)
        flags = [f"--module={folder}/model.vmfb", "--function=main", "--device=local-sync"]
        for number, array in enumerate(inputs):
            np.save(f"{folder}/x{number}.npy", array)
            flags.append(f"--input=@{folder}/x{number}.npy")
        results = [f"{folder}/y{number}.npy" for number in range(count)]
        outside("iree-run-module", *flags, *(f"--output=@{path}" for path in results))
        return [np.load(path) for path in results]


def check(run, module, inputs, expected):
    results = run(converted(module), [*map(signed, inputs)])
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result.astype(wanted.dtype), wanted, f"result {number}")


def check_model(run, model):
    import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model
    module = import_model(pack(model.tables()), runtime="tflite-micro")
    check(run, module, model.arguments, model.run_on("tflite-micro"))


def check_tflite(run, families, seed, dtype=np.int8):
    model = tflite_cases.Cases(seed, dtype)
    for family in families:
        tflite_cases.FAMILIES[family](model)
    check_model(run, model)


def check_own(run, names, seed, storages):
    layers = RandomLayers(seed, storages)
    for name in names:
        LAYERS[name](layers)
    check_as_lowered(run, layers.module(), layers.inputs)


def check_as_lowered(run, module, inputs):
    """Our own arithmetic is what the lowering computes, which other tests hold to the oracle."""
    check(run, module, inputs, quantdialect.Program(module.clone(), engine="numpy").run(inputs))


def test_iree_gives_tflite_micros_bits():
    for seed in range(ROUNDS):
        check_tflite(run_on_iree, ARITHMETIC, seed)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_the_specification_gives_tflite_micros_bits(dtype):
    lacking = ("resize_bilinear", "hard_swish") if dtype == np.int16 else ()
    families = [name for name in ARITHMETIC + OTHERS if name not in lacking]
    for seed in range(ROUNDS):
        check_tflite(run_by_specification, families, 100 + seed, dtype)


@pytest.mark.long(kind="DIV")
@pytest.mark.long(kind="L2_NORMALIZATION")
@pytest.mark.long(kind="LOG_SOFTMAX")
@pytest.mark.parametrize(
    "kind", ["SUM", "SQUARED_DIFFERENCE", "LESS", "DIV", "L2_NORMALIZATION", "LOG_SOFTMAX"]
)
def test_an_op_without_a_conversion_of_its_own_follows_its_formula(kind):
    for seed in range(ROUNDS):
        model = tflite_arithmetic_cases.Numbers(seed, size=1024)
        model.use("int8")
        tflite_arithmetic_cases.FAMILIES[kind](model, kind)
        check_model(run_by_specification, model)


@pytest.mark.parametrize("storages", [INT8, BYTES, WIDE], ids=["int8", "bytes", "wide"])
def test_our_own_arithmetic_keeps_its_bits(storages):
    for seed in range(ROUNDS):
        check_own(run_by_specification, LAYERS, 3 * seed + len(storages), storages)


@pytest.mark.long
def test_our_own_arithmetic_keeps_its_bits_on_iree():
    for seed in range(ROUNDS // 2):
        check_own(run_on_iree, LAYERS, seed, BYTES)


INTEGER_STEPS = [
    *(f"%r = arith.{name} %a, %b : T" for name in ("addi", "subi", "muli", "andi", "ori", "xori")),
    *(f"%r = arith.{name} %a, %b : T" for name in ("maxsi", "minui")),
    *(f"%r = arith.{name} %a, %n : T" for name in ("shli", "shrsi", "shrui")),
    *(f"%r = arith.{name} %a, %d : T" for name in ("divsi", "divui", "remsi", "floordivsi")),
    *(
        f"%c = arith.cmpi {p}, %a, %b : T\n%r = arith.extsi %c : i1 to T"
        for p in ("sle", "ugt", "ne")
    ),
    "%r = math.ctlz %a : T",
    *(f"%r = arith.{name} %a, %least : T" for name in ("addi", "muli", "divsi", "remui")),
]


def integer_loop(number, step, type):
    """Applies a step to two integers that are made of the inputs, and gives all of its bits."""
    loop = f"""
      %r{number} = linalg.generic {{indexing_maps = [#each, #each, #each, #each],
          iterator_types = ["parallel"]}} ins(%xs, %ys, %ks : !t, !t, !t) outs(%e : !t) {{
        ^bb0(%x: i32, %y: i32, %k: i32, %out: i32):
        {OPERANDS[type]}
        %mask = arith.constant {int(type[1:]) - 1} : T
        %n = arith.andi %b, %mask : T
        %least = arith.constant 64 : T
        %d = arith.addi %n, %least : T
        {step}
        {RESULT[type]}
      }} -> !t"""
    return re.sub(r"\bT\b", type, loop)


OPERANDS = {
    "i32": "%a = arith.addi %x, %k : i32\n%b = arith.subi %y, %k : i32",
    "i64": "".join(f"%w{name} = arith.extsi %{name} : i32 to i64\n" for name in "xyk")
    + "%a = arith.muli %wx, %wk : i64\n%b = arith.muli %wy, %wk : i64",
}
RESULT = {
    "i32": "linalg.yield %r : i32",
    "i64": """%half = arith.constant 32 : i64
        %upper = arith.shrui %r, %half : i64
        %both = arith.xori %r, %upper : i64
        %low = arith.trunci %both : i64 to i32
        linalg.yield %low : i32""",
}


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_integer_loops_wrap_as_arith_does(type):
    random, count = np.random.default_rng(0), len(INTEGER_STEPS)
    ends = np.int32([0, 1, -1, 2**14, -(2**14), 2**28 - 1, 2**31 - 1, -(2**31)])
    inputs = [
        np.concatenate([grid.ravel(), random.integers(-(2**31), 2**31, 488, np.int32)])
        for grid in np.meshgrid(ends, ends, ends)
    ]
    types = ", ".join(["!t"] * count)
    text = f"""
    #each = affine_map<(i) -> (i)>
    !t = tensor<1000xi32>
    func.func @main(%xs: !t, %ys: !t, %ks: !t) -> ({types}) {{
      %e = tensor.empty() : !t
      {"".join(integer_loop(number, step, type) for number, step in enumerate(INTEGER_STEPS))}
      return {", ".join(f"%r{number}" for number in range(count))} : {types}
    }}"""
    check_as_lowered(run_by_specification, quantdialect.parse(text), inputs)


@pytest.mark.parametrize("name", ["divsi", "remsi", "floordivsi"])
def test_a_divisor_may_be_any_i32(name):
    module = quantdialect.parse(f"""!t = tensor<6xi32>
    func.func @main(%a: !t, %b: !t) -> !t {{
      %y = arith.{name} %a, %b : !t
      return %y : !t
    }}""")
    a = np.int32([100, -(2**31), -3, 2**31 - 1, -(2**31), 5])
    b = np.int32([-7, 1, 2, -1, 2**31 - 1, -(2**31)])
    rest = np.fmod(a, b)
    expected = {"divsi": (a - rest) // b, "remsi": rest, "floordivsi": a // b}[name]
    check(run_by_specification, module, [a, b], [expected])


@pytest.mark.slow
def test_both_forms_of_the_output_read_back():
    layers = RandomLayers(1, INT8)
    for name in ("conv", "matmul", "average_pool", "take", "prelu", "activation"):
        LAYERS[name](layers)
    custom = opt(quantdialect.print_module(layers.module()), "--convert-qnn-to-tosa")
    assert opt(custom) == custom
    assert opt(opt(custom, "--mlir-print-op-generic")) == custom
    outside("mlir-opt-22", stdin=custom)


def test_xdsls_own_dialect_is_left_as_it_is():
    from xdsl.dialects import tosa

    assert quantdialect.make_context().get_op("tosa.conv2d").name == "tosa.conv2d"
    assert "tosa.conv2d" not in [op.name for op in tosa.TOSA.operations]


def test_a_dropped_check_is_reported_and_no_read_leaves_the_tensor(tmp_path):
    g, table = QuantizedGraph(), np.int8([10, 20, 30])
    g.output("Gather", table, g.input(indices := np.int32([-1, 1, 99, -(2**31)])))
    with pytest.warns(quantdialect.QuantWarning, match="Gather.* no checks: an index is outside"):
        check(
            run_by_specification,
            quantdialect.load(g.save(tmp_path)),
            [indices],
            [table[[2, 1, 2, 0]]],
        )


def test_a_refusal_names_the_layer_and_writes_no_file(tmp_path):
    text = """
    !q = tensor<4x!quant.uniform<u8:f32, 0.3:7>>
    !r = tensor<4x!quant.uniform<u8:f32, 0.7:3>>
    func.func @main(%x: !q) -> !r {
      %y = qnn.add %x, %x {runtime = "onnxruntime"} : (!q, !q) -> !r loc("block/add")
      return %y : !r
    }"""
    outcome = opt_command("--convert-qnn-to-tosa", "-o", tmp_path / "out.mlir", stdin=text)
    assert outcome.code == 1
    assert "'qnn.add' (block/add) cannot be written as TOSA: it computes in f32" in outcome.err
    assert not list(tmp_path.iterdir())
