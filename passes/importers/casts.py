"""Ops whose parameters are already in quantized types: LiteRT, StableHLO and the quant forks."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import attribute_value
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    QuantizedType,
    StatisticsOp,
    StorageCastOp,
)
from quantdialect.dialect.types import StoredType
from quantdialect.params import Rounding
from quantdialect.params.packing import check_fits
from quantdialect.passes._common import with_known_rank
from quantdialect.support.elements import is_float, without_repeats

Importer = Callable[[Emitter, Operation], SSAValue | None]
"""Gives the value that replaces the op's result, or None to leave the op."""


def _checked(emit: Emitter, op: Operation) -> SSAValue:
    op.verify_()
    return emit.value(op)


def _is_quantized(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), QuantizedType)


def _quantize(
    emit: Emitter, op: Operation, rounding: Rounding | None = None, add_first: bool = False
) -> SSAValue:
    value, quantized = with_known_rank(emit, op.operands[0]), element_of(op.results[0].type)
    if _is_quantized(value):
        value = _checked(emit, DequantizeCastOp(value))
    if isinstance(quantized, StoredType) and quantized.storage.float_format:
        rounding, add_first = None, False
    qcast = QuantizeCastOp(value, quantized, rounding=rounding, add_before_rounding=add_first)
    return _checked(emit, qcast)


def _dequantize(emit: Emitter, op: Operation) -> SSAValue | None:
    # LiteRT also uses this op to widen f16 weights.
    if not _is_quantized(op.operands[0]):
        return None
    return _checked(emit, DequantizeCastOp(with_known_rank(emit, op.operands[0])))


def _storage_cast(emit: Emitter, op: Operation) -> SSAValue:
    return _checked(emit, StorageCastOp(op.operands[0], element_of(op.results[0].type)))


def _statistics(emit: Emitter, op: Operation) -> SSAValue:
    names = StatisticsOp.get_irdl_definition().properties
    properties = {name: attr for name in names if (attr := op.get_attr_or_prop(name)) is not None}
    stats = StatisticsOp.create(
        operands=op.operands, result_types=op.operand_types, properties=properties
    )
    return _checked(emit, stats)


def _quantized_constant(emit: Emitter, op: Operation) -> SSAValue:
    quantized, attr = element_of(op.results[0].type), op.get_attr_or_prop("value")
    if not isinstance(quantized, StoredType):
        raise ValueError(f"its result must be quantized, not {quantized}")
    codes = None if attr is None else attribute_value(attr)
    if codes is None or is_float(codes.dtype) != bool(quantized.storage.float_format):
        raise ValueError(f"its 'value' must be a dense constant of {quantized.storage_type} codes")
    if not quantized.storage.float_format:
        check_fits(without_repeats(codes), quantized.storage.bits, "code")
    constant = emit.tensor_constant(codes, quantized.storage_type)
    return _checked(emit, StorageCastOp(constant, quantized))


def _constant_if_quantized(emit: Emitter, op: Operation) -> SSAValue | None:
    return _quantized_constant(emit, op) if _is_quantized(op.results[0]) else None


IMPORTERS: dict[str, tuple[int, Importer]] = {
    "tfl.quantize": (1, partial(_quantize, rounding=Rounding.NEAREST_AWAY)),
    "tfl.dequantize": (1, _dequantize),
    "tfl.pseudo_qconst": (0, _quantized_constant),
    "stablehlo.constant": (0, _constant_if_quantized),
    "stablehlo.uniform_quantize": (
        1,
        partial(_quantize, rounding=Rounding.NEAREST_EVEN, add_first=True),
    ),
    "stablehlo.uniform_dequantize": (1, _dequantize),
    # These two are copies of MLIR's dialect. They have no kernels, and so no rounding of their own.
    **{
        f"{dialect}.{name}": (1, importer)
        for dialect in ("quantization", "quantfork")
        for name, importer in [
            ("qcast", _quantize),
            ("dcast", _dequantize),
            ("scast", _storage_cast),
            ("stats", _statistics),
        ]
    },
}
"""For each op: how many operands it has, and its importer."""
