"""From MLIR text to a verified module."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, TensorType, UnrankedTensorType
from xdsl.ir import Dialect, Operation

from quantdialect.frontends.mlir.op_repairs import repair
from quantdialect.support.diagnostics import Position, QuantError, Source, op_error
from quantdialect.support.limits import room_to_recurse
from quantdialect.text.context import SelectiveContext
from quantdialect.text.reader import read_module
from quantdialect.text.verifier import verify_module

_PRODUCERS = frozenset(
    {"tf", "tf_type", "tf_saved_model", "tfl", "quantization", "quantfork"}
    | {"stablehlo", "mhlo", "chlo"}
)
_MLIR_SYNTAX = re.compile(
    r"(?<![\w.$%@#!\"])(?:stablehlo|mhlo|chlo|linalg|arith|math|tensor|shape|scf)\.[a-z]\w*"
)
"""Ops whose custom syntax MLIR knows, and xDSL may not."""
_PARTLY_READ = ("linalg.", "arith.select", "arith.cmp")
"""Ops with valid forms on which xDSL's parser gives an ordinary error."""
_ONLY_SCALARS_IN_XDSL = frozenset(
    {f"arith.{name}" for name in ("fptosi", "fptoui", "sitofp", "uitofp", "extsi", "extui")}
    | {f"arith.{name}" for name in ("trunci", "index_cast", "index_castui")}
    | {"arith.cmpf", "arith.cmpi", "arith.select", "math.isnan", "math.isinf", "math.isfinite"}
)


def reading_context(
    dialects: Mapping[str, Callable[[], Dialect]], allow_unregistered: bool
) -> Context:
    """A context with `dialects`, in which the ops of the producers that we import are allowed."""
    ctx = SelectiveContext(
        allow_unregistered=allow_unregistered,
        # xDSL lacks most named linalg ops, but their generic form says all there is to know.
        opaque_dialects=_PRODUCERS | {"linalg"},
        closed_dialects=frozenset({"quant", "qnn"}),
    )
    dialects = {"shape": lambda: Dialect("shape"), **dialects}
    for name in dialects.keys() - _PRODUCERS:
        is_incomplete = name in ("arith", "math", "shape")
        load = partial(_completed, dialects[name]) if is_incomplete else dialects[name]
        ctx.register_dialect(name, load)
    return ctx


def _completed(load: Callable[[], Dialect]) -> Dialect:
    from quantdialect.builder.missing_ops import MISSING_OPS

    dialect = load()
    added = [op for op in MISSING_OPS if op.name.startswith(f"{dialect.name}.")]
    return Dialect(dialect.name, [*dialect.operations, *added], [*dialect.attributes])


def read_mlir(ctx: Context, source: Source) -> ModuleOp:
    try:
        module = read_module(ctx, source, repair)
    except QuantError as error:
        module = _read_by_mlir(ctx, source, error)
    with room_to_recurse():
        _refuse_rounding_modes(module)
        _adapt_whole_tensor_ops(module)
    verify_module(module)
    _fold_packed_codes(module)
    return module


def _fold_packed_codes(module: ModuleOp) -> None:
    # Only a loop without inputs can be one, and other modules need not pay for NumPy.
    for op in [op for op in module.walk() if op.name == "linalg.generic" and len(op.operands) == 1]:
        from quantdialect.frontends.mlir.packed_codes import fold_unpacking

        fold_unpacking(op)


def _read_by_mlir(ctx: Context, source: Source, ours: QuantError) -> ModuleOp:
    """A second opinion, if we stopped at an op whose syntax may be valid all the same."""
    if ours.position is None or (op := _custom_op_around(ours.position)) is None:
        raise ours
    from quantdialect.frontends.mlir.custom_syntax import read_custom_syntax

    is_beyond_us = "cannot be read" in ours.message or op.startswith(_PARTLY_READ)
    try:
        return read_custom_syntax(ctx, source)
    except QuantError as theirs:
        if theirs.position is None and is_beyond_us:
            link = "Otherwise" if "cannot be read" in ours.message else "If this is valid MLIR,"
            raise QuantError(f"{ours.message}. {link} {theirs.message}", ours.where) from None
        is_further = theirs.position and theirs.position.line > ours.position.line
        is_known_there = is_beyond_us and "is unknown" not in theirs.message
        raise (theirs if theirs.position and (is_further or is_known_there) else ours) from None


def _custom_op_around(position: Position) -> str | None:
    """The last op of MLIR's own dialects that starts on this line or a few before it."""
    text, offset = position.source.text, position.offset
    start = offset
    for _ in range(4):
        start = max(text.rfind("\n", 0, start), 0)
    names = [
        op[0] for op in _MLIR_SYNTAX.finditer(text, start, offset + 64) if op.start() <= offset
    ]
    return names[-1] if names else None


def _refuse_rounding_modes(module: ModuleOp) -> None:
    """Refuses a rounding mode other than number 0, to even, since xDSL would ignore it."""
    for op in module.walk():
        mode = op.get_attr_or_prop("roundingmode") if op.name.startswith("arith.") else None
        if mode == IntegerAttr(0, 32):
            op.properties.pop("roundingmode", None)
        elif mode is not None:
            raise op_error(op, "has a rounding mode other than to_nearest_even, which is not read")


def _adapt_whole_tensor_ops(module: ModuleOp) -> None:
    for op in [op for op in module.walk() if _is_beyond_xdsl(op)]:
        from quantdialect.frontends.mlir import whole_tensors

        if op.name == "tensor.reshape":
            whole_tensors.as_unranked_reshape(op)
        else:
            whole_tensors.as_loop(op)


def _is_beyond_xdsl(op: Operation) -> bool:
    if op.name == "tensor.reshape" and len(op.results) == 1:
        return any(
            isinstance(value.type, UnrankedTensorType) for value in (*op.operands, *op.results)
        )
    if op.name not in _ONLY_SCALARS_IN_XDSL or not op.operands:
        return False
    return isinstance(op.operands[0].type, TensorType)
