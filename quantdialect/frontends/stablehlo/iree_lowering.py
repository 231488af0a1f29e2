"""Having IREE lower StableHLO's ops one by one, and putting the loops in their places."""

import math
from bisect import bisect_right
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects import func, get_all_dialects
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from quantdialect.analysis.dataflow import operands_of
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor, shape_of
from quantdialect.builder.values import constant_value, defined_values
from quantdialect.dialect import QuantizedType
from quantdialect.frontends.mlir.importers import is_unknown
from quantdialect.frontends.mlir.reading import read_mlir, reading_context
from quantdialect.frontends.stablehlo.iree_opt import run_iree_opt
from quantdialect.rewriting.folding import folded
from quantdialect.support.diagnostics import QuantError, Source, op_name, shorten
from quantdialect.support.elements import is_float, without_repeats
from quantdialect.text.dense import dense_from_array
from quantdialect.text.writer import print_module

# Not IREE's whole pipeline for StableHLO, whose rewriting of a gather forgets to clamp its indices.
_PASSES = (
    "func.func(chlo-legalize-to-stablehlo)",
    "func.func(iree-stablehlo-legalize-control-flow)",
    "func.func(iree-stablehlo-preprocessing-einsum-to-dot-general)",
    "func.func(iree-stablehlo-preprocessing-unfuse-batch-norm)",
    "func.func(iree-stablehlo-canonicalize)",
    "iree-stablehlo-to-iree-input",
    "reconcile-unrealized-casts",
    "func.func(lower-affine, canonicalize, cse)",
)


_FLAGS = "--split-input-file", f"--pass-pipeline=builtin.module({', '.join(_PASSES)})"


_STANDARD_DIALECTS = ("arith", "math", "tensor", "linalg", "scf", "cf", "func", "builtin")


_MAX_INLINED_INTEGERS = 16


def _inputs(op: Operation) -> list[SSAValue]:
    """Lists the operands, with their repeats, and then the outer values that the regions use."""
    return [*op.operands, *operands_of(op)[len({*op.operands}) :]]


def _alone(op: Operation) -> str:
    """A function of this op alone. No weights go to IREE, and no casts that it might fold away."""
    inputs = _inputs(op)
    block = Block(arg_types=[value.type for value in inputs])
    copies: dict[SSAValue, SSAValue] = dict(zip(inputs, block.args, strict=True))
    operands: list[SSAValue] = list(block.args[: len(op.operands)])
    for number, operand in enumerate(op.operands):
        # IREE gives simpler loops if it knows a sum's start, a bound or a shape.
        values = constant_value(operand)
        if values is not None and is_tensor(operand.type) and _is_plain(operand.type):
            limit = 1 if is_float(values.dtype) else _MAX_INLINED_INTEGERS
            if values.size <= limit and values.ndim <= (not is_float(values.dtype)):
                constant = UnregisteredOp.with_name("stablehlo.constant").create(
                    result_types=[operand.type],
                    properties={"value": dense_from_array(values, element_of(operand.type))},
                )
                block.add_op(constant)
                operands[number] = constant.results[0]
    copy = op.clone(copies)
    copy.operands = operands
    block.add_ops([copy, func.ReturnOp(*copy.results)])
    function = func.FuncOp("op", (block.arg_types, op.result_types), Region(block))
    return print_module(ModuleOp([function]), generic=True)


def _is_plain(type: Attribute) -> bool:
    return not isinstance(element_of(type), QuantizedType)


def lower_in_iree(ops: list[Operation]) -> dict[Operation, func.FuncOp | str]:
    """Gives each op a function that computes it, or the reason that there is none."""
    texts = {op: _alone(op) for op in ops if _can_stand_alone(op)}
    distinct = list(dict.fromkeys(texts.values()))
    functions = dict(zip(distinct, _lower_modules(distinct), strict=True))
    return {op: functions[texts[op]] if op in texts else _refusal(None) for op in ops}


def _can_stand_alone(op: Operation) -> bool:
    values = [*_inputs(op), *(value for inner in op.walk() for value in defined_values(inner))]
    return bool(op.results) and all(_is_plain(value.type) for value in values)


def _lower_modules(texts: list[str]) -> list[func.FuncOp | str]:
    if not texts:
        return []
    marker = "// -----\n"
    try:
        outcome = run_iree_opt(marker.join(texts), "its lowering", *_FLAGS)
    except QuantError as missing_extra:
        return [missing_extra.message] * len(texts)
    parts = outcome.text.split(marker)
    if len(parts) != len(texts):
        # IREE crashed, so find the op that made it.
        half = len(texts) // 2
        if half == 0:
            return [_refusal(outcome.failures[-1].message)]
        return [*_lower_modules(texts[:half]), *_lower_modules(texts[half:])]
    ctx = reading_context(get_all_dialects(), allow_unregistered=True)
    marker_lines = list(accumulate(text.count("\n") + 1 for text in texts))
    messages = {bisect_right(marker_lines, f.line): f.message for f in reversed(outcome.failures)}
    return [
        _function_in(ctx, part) if part.strip() else _refusal(messages.get(number))
        for number, part in enumerate(parts)
    ]


def _refusal(message: str | None) -> str:
    if message is None or "failed to legalize" in message:
        return "it has no lowering to standard dialects"
    return f"IREE cannot lower it: {shorten(message, 200)}"


def _function_in(ctx: Context, text: str) -> func.FuncOp | str:
    try:
        module = read_mlir(ctx, Source("", text))
    except QuantError as error:
        return f"IREE lowers it to what cannot be read: {error.message}"
    for op in module.walk():
        if is_unknown(op) or not op_name(op).startswith(_STANDARD_DIALECTS):
            return f"IREE lowers it to '{op_name(op)}', which does not run here"
    function = module.body.block.first_op
    assert isinstance(function, func.FuncOp)
    return function


def inline_lowering(function: func.FuncOp, op: Operation) -> None:
    emit, inputs = Emitter.before(op), _inputs(op)
    copies: dict[SSAValue, SSAValue] = dict(zip(function.args, inputs, strict=True))
    *body, end = function.body.block.ops
    for original in body:
        for copy in emit.insert(original.clone(copies, clone_name_hints=False)).walk():
            copy.location = op.location
    results = [copies[value] for value in end.operands]
    constants = [constant_value(value) for value in inputs]
    if len(results) == 1 and all(values is not None for values in constants):
        # Weights that are transposed or reshaped stay constants, but a bias is not repeated.
        sizes = [without_repeats(values).size for values in constants if values is not None]
        if max(sizes, default=0) in (1, math.prod(shape_of(results[0].type))):
            results = [folded(emit, results[0])]
    replace(op, *results)
