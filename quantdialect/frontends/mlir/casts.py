"""Constants, and casts whose parameters are in their types: LiteRT, StableHLO, the quant forks."""

from functools import partial
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.broadcasting import converted
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_unranked
from quantdialect.builder.values import attribute_value
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    QuantizedType,
    StatisticsOp,
    StorageCastOp,
    UniformQuantizedType,
)
from quantdialect.dialect.qnn import RequantizeOp
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.mlir.importers import Importers, most_shaped
from quantdialect.params import Rounding
from quantdialect.params.packing import check_fits
from quantdialect.params.promotion import compute_type
from quantdialect.params.rounding import Kernel
from quantdialect.support.elements import dtype_of, is_float, without_repeats
from quantdialect.support.runtime_registry import TFLITE_MICRO


def _checked(emit: Emitter, op: Operation) -> SSAValue:
    op.verify_()
    return emit.value(op)


def _is_quantized(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), QuantizedType)


def quantize(
    emit: Emitter,
    value: SSAValue,
    quantized: Attribute,
    rounding: Rounding | None,
    kernel: Kernel | None,
) -> SSAValue:
    """Quantizes from real values, or through them from another quantized type."""
    if _is_quantized(value):
        value = dequantize(emit, value, kernel)
    if isinstance(quantized, StoredType) and quantized.storage.float_format:
        rounding = kernel = None
    is_stablehlo = kernel == Kernel.STABLEHLO
    qcast = QuantizeCastOp(
        value, quantized, rounding=rounding, add_before_rounding=is_stablehlo, kernel=kernel
    )
    return _checked(emit, qcast)


def dequantize(emit: Emitter, value: SSAValue, kernel: Kernel | None) -> SSAValue:
    needs_kernel = kernel is not None and _is_promoted(element_of(value.type))
    return _checked(emit, DequantizeCastOp(value, kernel=kernel if needs_kernel else None))


def _is_promoted(quantized: Attribute) -> bool:
    """Whether a plain `dcast` computes in a wider type than the expressed one."""
    if not isinstance(quantized, UniformType) or quantized.storage.float_format:
        return False
    expressed = dtype_of(quantized.expressed_type)
    parameters = quantized.storage, quantized.scale_array, quantized.zero_point_array
    return compute_type(expressed, *parameters, dequantizing=True) != expressed


def _quantize(
    emit: Emitter, op: Operation, rounding: Rounding | None = None, kernel: Kernel | None = None
) -> SSAValue:
    value = most_shaped(emit, op.operands[0])
    return quantize(emit, value, element_of(op.results[0].type), rounding, kernel)


def _check_qtype(op: Operation) -> None:
    stated, quantized = op.get_attr_or_prop("qtype"), element_of(op.results[0].type)
    if stated is not None and element_of(stated) != quantized:
        raise ValueError(f"its 'qtype' is {stated}, but its result holds {quantized}")


def _tflite_quantize(emit: Emitter, op: Operation) -> SSAValue:
    _check_qtype(op)
    value, target = most_shaped(emit, op.operands[0]), element_of(op.results[0].type)
    has_integer_kernel = not is_unranked(value.type) and all(
        isinstance(side, UniformQuantizedType)
        and not side.storage.float_format
        and side.storage.name != "u32"
        for side in (element_of(value.type), target)
    )
    if has_integer_kernel:
        # It is in fixed point, and the same in both runtimes.
        return _checked(emit, RequantizeOp(value, target, runtime=TFLITE_MICRO))
    return quantize(emit, value, target, Rounding.NEAREST_AWAY, None)


def _dequantize(emit: Emitter, op: Operation, kernel: Kernel | None = None) -> SSAValue | None:
    value, real = most_shaped(emit, op.operands[0]), element_of(op.results[0].type)
    if _is_quantized(value):
        return dequantize(emit, value, kernel)
    # LiteRT also uses this op to widen f16 weights.
    is_widening = is_float_type(element_of(value.type)) and is_float_type(real)
    return converted(emit, value, real) if is_widening and not is_unranked(value.type) else None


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
    _check_qtype(op)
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


def _constant(emit: Emitter, op: Operation) -> SSAValue | None:
    value = op.get_attr_or_prop("value")
    if not isinstance(value, DenseIntOrFPElementsAttr | DenseResourceAttr):
        return None
    # arith has no signed or unsigned types, and no quantized constants.
    type = value.get_type()
    element = element_of(type)
    if str(element).startswith(("si", "ui")) or element != element_of(op.results[0].type):
        return None
    properties = {"value": cast(Attribute, value)}
    return emit.value(arith.ConstantOp.create(result_types=[type], properties=properties))


def _identity(emit: Emitter, op: Operation) -> SSAValue | None:
    is_plain = element_of(op.operands[0].type) == element_of(op.results[0].type)
    return most_shaped(emit, op.operands[0]) if is_plain else None


IMPORTERS: Importers = {
    "tf.Const": (0, _constant),
    "tf.Identity": (1, _identity),
    "tfl.quantize": (1, _tflite_quantize),
    "tfl.dequantize": (1, _dequantize),
    "tfl.pseudo_qconst": (0, _quantized_constant),
    **{
        f"{dialect}.{name}": entry
        for dialect in ("stablehlo", "mhlo")
        for name, entry in {
            "constant": (0, _constant_if_quantized),
            "uniform_quantize": (
                1,
                partial(_quantize, rounding=Rounding.NEAREST_EVEN, kernel=Kernel.STABLEHLO),
            ),
            "uniform_dequantize": (1, partial(_dequantize, kernel=Kernel.STABLEHLO)),
        }.items()
    },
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
