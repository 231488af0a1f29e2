"""Writing small programs, and running them here and in outside tools."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Block, Region

import quantdialect
from quantdialect.tools import quant_calibrate, quant_compile, quant_opt, quant_run

from effort import USES_OUTSIDE_TOOLS

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
SCRIPTS = Path(sysconfig.get_path("scripts"))
ENVIRONMENT = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
_NAMES = {np.dtype(dtype): name for name, dtype in FLOATS.items()}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def _in_process(main, arguments, stdin):
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with (
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    out.flush()
    return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())


def opt_command(*arguments, stdin=""):
    return _in_process(quant_opt.main, arguments, stdin)


def run_command(*arguments, stdin=""):
    return _in_process(quant_run.main, arguments, stdin)


def calibrate_command(*arguments, stdin=""):
    return _in_process(quant_calibrate.main, arguments, stdin)


def compile_command(*arguments, stdin=""):
    return _in_process(quant_compile.main, arguments, stdin)


def opt(text, *flags):
    """The output of a run of quant-opt that must succeed."""
    outcome = opt_command(*flags, stdin=text)
    assert outcome.code == 0, outcome.err
    return outcome.out


def outside(name, *arguments, stdin="", check=True):
    """Runs a tool that a user's machine may lack."""
    if not (path := USES_OUTSIDE_TOOLS and shutil.which(name, path=ENVIRONMENT["PATH"])):
        pytest.skip(f"{name} is not installed")
    command = [path, *map(str, arguments)]
    done = subprocess.run(command, input=stdin.encode(), capture_output=True, check=False)
    assert not (check and done.returncode), done.stderr.decode()[:2000]
    return Outcome(done.returncode, done.stdout.decode("latin-1"), done.stderr.decode("latin-1"))


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def type_of(array):
    return tensor(array.shape, _NAMES.get(array.dtype) or f"i{array.itemsize * 8}")


def constant(array):
    array = np.asarray(array)
    return f'dense<"0x{array.tobytes().hex()}"> : {type_of(array)}'


def uniform(storage, expressed, scales, zero_points, blocks=""):
    """`blocks` is the axis of a per-axis type, or the `{axis:size}` of a sub-channel one."""

    def table(scale, zero_point):
        if np.ndim(scale) == 0:
            return f"{float(scale):.17e}:{int(zero_point)}"
        return "{" + ", ".join(map(table, scale, zero_point)) + "}"

    axis = f":{blocks}" if blocks != "" else ""
    return f"!quant.uniform<{storage}:{expressed}{axis}, {table(scales, zero_points)}>"


class Value(NamedTuple):
    name: str
    type: str

    def with_element(self, element):
        prefix = re.match(r"tensor<((?:[\d?*]+x)*)", self.type)
        return f"tensor<{prefix[1]}{element}>" if prefix else element


class Function:
    """One function with many cases in it, so that a compiler is started only once."""

    def __init__(self):
        self.arguments, self.inputs, self.lines, self.results, self.expected = [], [], [], [], []

    def argument(self, array, type=None):
        array = np.asarray(array)
        self.inputs.append(array)
        self.arguments.append(Value(f"%a{len(self.arguments)}", type or type_of(array)))
        return self.arguments[-1]

    def op(self, text, type):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Value(f"%v{len(self.lines) - 1}", type)

    def constant(self, array):
        return self.op(f"arith.constant {constant(array)}", type_of(np.asarray(array)))

    def cast(self, kind, value, element, attributes=""):
        type = value.with_element(element)
        return self.op(f"quant.{kind} {value.name} {attributes} : {value.type} to {type}", type)

    def expect(self, value, expected=None):
        self.results.append(value)
        self.expected.append(expected)

    def __str__(self):
        arguments = ", ".join(f"{name}: {type}" for name, type in self.arguments)
        names, types = (", ".join(column) for column in zip(*self.results, strict=True))
        body = "\n".join(self.lines)
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"

    def run(self, engine="numpy", *flags, **settings):
        text = opt(str(self), *flags) if flags else str(self)
        program = quantdialect.Program(quantdialect.parse(text), engine=engine, **settings)
        return program.run(self.inputs)

    def check(self, engine="numpy", *flags, **settings):
        results = self.run(engine, *flags, **settings)
        for value, actual, expected in zip(self.results, results, self.expected, strict=True):
            assert_same(actual, expected, self.lines[int(value.name[2:])][:400])

    def run_in_llvm(self, *flags):
        """The bytes of each result, from LLVM 22's JIT. All shapes must be static."""
        lowered = opt(str(self), *flags, "--quant-to-arith")
        return run_in_llvm(lowered, self.inputs)


def assert_same(actual, expected, context=""):
    """Equal as numbers, with the same NaNs and the same signs of zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, context
    if actual.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected, context)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected, context)
    zeros = actual == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), context)


_TO_LLVM = [
    "--tosa-to-arith=include-apply-rescale",
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--arith-expand=include-f8e8m0 include-f4e2m1",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def to_llvm_dialect(text):
    return outside("mlir-opt-22", *_TO_LLVM, stdin=text).out


def run_in_llvm(text, inputs):
    """Calls @main of a module from a function that writes each result to standard output."""
    signature = re.search(r"@main\(.*\) -> \(?(.*?)\)? \{", text)
    results = signature[1].split(", ")
    lines = [f"%a{i} = arith.constant {constant(array)}" for i, array in enumerate(inputs)]
    names, types = ", ".join(f"%a{i}" for i in range(len(inputs))), ", ".join(map(type_of, inputs))
    lines.append(f"%r:{len(results)} = func.call @main({names}) : ({types}) -> ({signature[1]})")
    lines.append("%stdout = arith.constant 1 : i32")
    sizes = []
    for i, result in enumerate(results):
        *shape, bits = map(int, re.findall(r"\d+", result))
        sizes.append(int(np.prod(shape)) * bits // 8)
        buffer = result.replace("tensor", "memref")
        lines.append(f"""
            %m{i} = bufferization.to_buffer %r#{i} read_only : {result} to {buffer}
            %p{i} = memref.extract_aligned_pointer_as_index %m{i} : {buffer} -> index
            %n{i} = arith.constant {sizes[-1]} : index
            func.call @write(%stdout, %p{i}, %n{i}) : (i32, index, index) -> index""")
    inner = re.sub(r"\A(builtin\.)?module \{(.*)\}\s*\Z", r"\2", text, flags=re.DOTALL)
    caller = "\n".join(["func.func @run() {", *lines, "return", "}"])
    module = f"{inner}\nfunc.func private @write(i32, index, index) -> index\n{caller}"
    lowered = to_llvm_dialect(module)
    data = outside("mlir-runner-22", "-e", "run", "--entry-point-result=void", stdin=lowered).out
    assert len(data) == sum(sizes)
    return np.split(np.frombuffer(data.encode("latin-1"), np.uint8), np.cumsum(sizes)[:-1])


def side_by_side(modules):
    """One function with the arguments and results of each module's, to be compiled only once."""
    body, results, argument_marks, result_marks = Block(), [], [], []
    for module in modules:
        function = module.ops.first.clone()
        argument_marks += function.arg_attrs or ()
        result_marks += function.res_attrs or ()
        for argument in function.args:
            argument.replace_all_uses_with(body.insert_arg(argument.type, len(body.args)))
        *ops, end = function.body.block.ops
        results += end.operands
        body.add_ops([function.body.block.detach_op(op) for op in ops])
    body.add_op(func.ReturnOp(*results))
    signature = body.arg_types, [result.type for result in results]
    marks = {"arg_attrs": argument_marks, "res_attrs": result_marks}
    marks = {key: ArrayAttr(attributes) for key, attributes in marks.items() if attributes}
    return ModuleOp([func.FuncOp("main", signature, Region(body), **marks)])


def onnx_model(nodes, inputs, outputs, constants, opset=21):
    """`inputs` maps names to an array or to (dtype, shape). The types of `outputs` are inferred."""
    onnx = pytest.importorskip("onnx")

    def info(name, given):
        dtype, shape = given if isinstance(given, tuple) else (given.dtype, given.shape)
        element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return onnx.helper.make_tensor_value_info(name, element, shape)

    graph = onnx.helper.make_graph(
        [
            onnx.helper.make_node(op, ins.split(), [out], out, **more)
            for op, ins, out, more in nodes
        ],
        "test",
        [info(name, given) for name, given in inputs.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.shape_inference.infer_shapes(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    )


def run_in_onnx_runtime(model, inputs):
    """With the graph as it is written."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
