"""Quantizing with a scale and zero point that are operands, over any set of axes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    AnyFloat,
    BoolAttr,
    DenseArrayBase,
    IntegerType,
    TensorType,
    UnrankedTensorType,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, Pure
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import (
    DYNAMIC,
    Shape,
    element_of,
    format_shape,
    is_tensor,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.builder.values import constant_value
from quantdialect.dialect.base import (
    RoundingOp,
    flag,
    float_element,
    integer_element,
    is_set,
    rounding_attributes,
    verify_result,
)
from quantdialect.dialect.casts import (
    DequantizeCastOp,
    QuantizeCastOp,
    StorageCastOp,
    unheld_scales,
)
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params.promotion import compute_type
from quantdialect.params.rounding import Rounding
from quantdialect.params.storage import MAX_BITS, Storage
from quantdialect.support.arrays import DType
from quantdialect.support.elements import as_unsigned, dtype_of, float_type_of


class _ToTypedCasts(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, OperandGridOp) and (casts := op.as_typed_casts()):
            rewriter.replace(op, casts)


class _Patterns(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_ToTypedCasts(),)


class OperandGridOp(IRDLOperation, ABC):
    """
    A cast whose scale and zero point are operands. The scale and zero point have the input's shape
    restricted to `axes`, in ascending order.
    """

    input = operand_def()
    scale = operand_def()
    zero_point = operand_def()
    result = result_def()

    axes = opt_prop_def(DenseArrayBase.constr(i64))
    is_signed = opt_prop_def(BoolAttr)

    traits = traits_def(Pure(), _Patterns())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    def _build(
        self,
        operands: Iterable[SSAValue | Operation],
        axes: Iterable[int],
        is_signed: bool,
        attributes: dict[str, Attribute | None],
    ) -> None:
        input, scale, zero_point = map(SSAValue.get, operands)
        axes = list(axes)
        element = element_of((zero_point if isinstance(self, QuantizeOp) else scale).type)
        super().__init__(
            operands=[input, scale, zero_point],
            result_types=[infer_type(input.type, scale.type, zero_point.type, axes, element)],
            properties={"axes": DenseArrayBase.from_list(i64, axes), "is_signed": flag(is_signed)},
            attributes=attributes,
        )

    @property
    def sorted_axes(self) -> list[int]:
        return [] if self.axes is None else sorted(self.axes.get_values())

    @property
    def storage(self) -> Storage:
        bits = cast(IntegerType, element_of(self.zero_point.type)).bitwidth
        return Storage.integer(bits, is_set(self.is_signed))

    @property
    def expressed_type(self) -> AnyFloat:
        return cast(AnyFloat, element_of(self.scale.type))

    def compute_type(self, quantized: UniformType | None = None) -> DType:
        """The type of the arithmetic, here or in a cast to `quantized`."""
        known = (quantized.scale_array, quantized.zero_point_array) if quantized else ()
        dequantizing = isinstance(self, DequantizeOp)
        expressed = dtype_of(self.expressed_type)
        return compute_type(expressed, self.storage, *known, dequantizing=dequantizing)

    def _verify_types(
        self, real: Attribute, real_role: str, codes: Attribute, codes_role: str
    ) -> None:
        code = integer_element(codes, f"an {codes_role}")
        if not 2 <= code.bitwidth <= MAX_BITS:
            raise VerifyException(f"needs an {codes_role} of 2 to {MAX_BITS} bits, not {code}")
        if (scale := element_of(self.scale.type)) != element_of(real):
            raise VerifyException(
                f"has a scale of {scale}, which must match the {real_role}'s {element_of(real)}"
            )
        float_element(real, f"a scale and {real_role}")
        if (zero_point := element_of(self.zero_point.type)) != code:
            raise VerifyException(
                f"has a zero point of {zero_point}, which must match the {codes_role}'s {code}"
            )
        declared = self.result.type
        types = self.input.type, self.scale.type, self.zero_point.type
        inferred = infer_type(*types, self.sorted_axes, element_of(declared))
        verify_result(declared, inferred)

    def as_typed_casts(self) -> list[Operation] | None:
        """Casts with the same values, if the parameters are constant on at most one axis."""
        scales, zero_points = constant_value(self.scale), constant_value(self.zero_point)
        axes, storage = self.sorted_axes, self.storage
        if scales is None or zero_points is None or len(axes) > 1:
            return None
        if not storage.is_signed:
            zero_points = as_unsigned(zero_points, storage.bits)
        try:
            axis = axes[0] if axes else None
            quantized = uniform_type(storage, self.expressed_type, scales, zero_points, axis)
            quantized.verify_container(self.input.type)
        except VerifyException:
            return None
        casts = self._casts(quantized)
        if casts and (last := casts[-1].results[0]).type != self.result.type:
            casts.append(tensor.CastOp.create(operands=[last], result_types=[self.result.type]))
        for op in casts:
            op.location = self.location
        return casts

    @abstractmethod
    def _casts(self, quantized: UniformType) -> list[Operation]: ...


@irdl_op_definition
class QuantizeOp(OperandGridOp, RoundingOp):
    """Computes `clamp(round(x / scale) + zero_point)`, as signless integers."""

    name = "quant.quantize"

    def __init__(
        self,
        input: SSAValue | Operation,
        scale: SSAValue | Operation,
        zero_point: SSAValue | Operation,
        axes: Iterable[int] = (),
        *,
        is_signed: bool = False,
        rounding: Rounding | str | None = None,
        precision: AnyFloat | None = None,
    ):
        attributes = rounding_attributes(rounding, precision)
        self._build((input, scale, zero_point), axes, is_signed, attributes)

    def verify_(self) -> None:
        self._verify_types(self.input.type, "input", self.result.type, "output")
        self.verify_rounding()

    def _casts(self, quantized: UniformType) -> list[Operation]:
        precision = self.precision
        # Knowing the parameters can change the promotion, and the division must not follow it.
        if precision is None and self.compute_type() != self.compute_type(quantized):
            precision = float_type_of(self.compute_type())
        if precision is not None and unheld_scales(quantized, precision).size:
            return []
        rounding = self.rounding and self.rounding.data
        qcast = QuantizeCastOp(self.input, quantized, rounding=rounding, precision=precision)
        return [qcast, StorageCastOp(qcast)]


@irdl_op_definition
class DequantizeOp(OperandGridOp):
    """Computes `(q - zero_point) * scale`, from signless integers."""

    name = "quant.dequantize"

    def __init__(
        self,
        input: SSAValue | Operation,
        scale: SSAValue | Operation,
        zero_point: SSAValue | Operation,
        axes: Iterable[int] = (),
        *,
        is_signed: bool = False,
    ):
        self._build((input, scale, zero_point), axes, is_signed, {})

    def verify_(self) -> None:
        self._verify_types(self.result.type, "output", self.input.type, "input")

    def _casts(self, quantized: UniformType) -> list[Operation]:
        # Up to 16 bits, the wider of two compute types holds the product exactly.
        if self.storage.bits > 16 and self.compute_type() != self.compute_type(quantized):
            return []
        scast = StorageCastOp(self.input, quantized)
        return [scast, DequantizeCastOp(scast)]


def infer_type(
    input: Attribute, scale: Attribute, zero_point: Attribute, axes: list[int], element: Attribute
) -> Attribute:
    """The input's type with `element`, and with any sizes that only the parameters state."""
    axes = sorted(axes)
    if len(set(axes)) != len(axes):
        raise VerifyException(f"repeats an axis in {axes}")
    for axis in axes:
        if axis < 0:
            raise VerifyException(f"has the negative axis {axis}")
        if not is_unranked(input) and axis >= (rank := len(shape_of(input))):
            raise VerifyException(f"has axis {axis}, but the input has rank {rank}")
    parameters = _parameter_shape(scale, zero_point)
    if parameters is not None and len(parameters) != len(axes):
        raise VerifyException(
            f"has a scale and zero point of rank {len(parameters)}, but {len(axes)} axes"
        )
    if not is_tensor(input):
        return element
    if is_unranked(input) or parameters is None:
        return UnrankedTensorType(element)
    shape, stated = shape_of(input), dict(zip(axes, parameters, strict=True))
    merged = merge_shapes(shape, [stated.get(axis, DYNAMIC) for axis in range(len(shape))])
    if merged is None:
        raise VerifyException(
            f"has a scale and zero point of shape {format_shape(parameters)}, which does not "
            f"match the input's shape {format_shape(shape)} on axes {axes}"
        )
    return TensorType(element, merged)


def _parameter_shape(scale: Attribute, zero_point: Attribute) -> Shape | None:
    shapes = [shape_of(type) for type in (scale, zero_point) if not is_unranked(type)]
    if not shapes:
        return None
    if (merged := merge_shapes(shapes[0], shapes[-1])) is None:
        raise VerifyException(
            f"has a scale of shape {format_shape(shapes[0])}, but a zero point of shape "
            f"{format_shape(shapes[1])}"
        )
    return merged
