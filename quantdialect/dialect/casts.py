"""The casts between real values, quantized types and bare codes."""

import math

from xdsl.dialects.builtin import AnyFloat, BoolAttr, DenseIntOrFPElementsAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_attr_def,
    result_def,
    traits_def,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, Pure
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import KeepsShape, element_of, with_element
from quantdialect.dialect.base import (
    RoundingOp,
    flag,
    invalid_because,
    is_set,
    rounding_attributes,
    verify_same_shape,
)
from quantdialect.dialect.types import (
    AnyQuantizedType,
    CalibratedQuantizedType,
    QuantizedType,
    StoredType,
)
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.floats import round_to
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.text.dense import dense_to_array

_FORMAT = "$input attr-dict `:` type($input) `to` type($result)"


class _UndoStorageCast(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if original := before_storage_cast(op.operands[0], op.results[0].type):
            rewriter.replace(op, [], [original])


class _StorageCastPatterns(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_UndoStorageCast(),)


@irdl_op_definition
class QuantizeCastOp(RoundingOp):
    """
    Quantizes floats to `clamp(round(x / scale) + zero_point)`.

    It never folds with a `dcast`, in either order. `dcast(qcast(x))` is the rounding and clamping,
    and `qcast(dcast(q))` changes codes under a directed mode, in f16, or outside narrowed bounds.
    """

    name = "quant.qcast"

    input = operand_def()
    result = result_def()
    add_before_rounding = opt_attr_def(BoolAttr)
    """StableHLO's order: `round(x / scale + zero_point)`."""
    kernel = opt_attr_def(StringAttr)
    """The `Kernel` whose steps this follows, each in the expressed type."""
    inverse_scale = opt_attr_def(DenseIntOrFPElementsAttr)
    """For each scale, what TensorFlow's kernel multiplies by. It is not always `1 / scale`."""
    keeps_floats = opt_attr_def(BoolAttr)
    """The model computes the input in floats on purpose, so forming leaves those ops alone."""

    traits = traits_def(Pure(), KeepsShape())
    assembly_format = _FORMAT

    def __init__(
        self,
        input: SSAValue | Operation,
        type: Attribute,
        *,
        rounding: Rounding | str | None = None,
        precision: AnyFloat | None = None,
        add_before_rounding: bool = False,
        kernel: Kernel | str | None = None,
        inverse_scale: DenseIntOrFPElementsAttr | None = None,
    ):
        """Casts to `type`, which is the quantized element or the whole result type."""
        input = SSAValue.get(input)
        attributes = rounding_attributes(rounding, precision)
        attributes["add_before_rounding"] = flag(add_before_rounding)
        attributes |= {"kernel": _kernel_attr(kernel), "inverse_scale": inverse_scale}
        result = _result_type(input, type)
        super().__init__(operands=[input], result_types=[result], attributes=attributes)

    def verify_(self) -> None:
        _verify_real_cast(self.input.type, self.result.type, "an input", "a result")
        verify_same_shape(self.input.type, self.result.type)
        self.verify_rounding()
        quantized = element_of(self.result.type)
        if not isinstance(quantized, UniformType):
            return
        if quantized.storage.float_format and (
            self.rounding_mode() != Rounding.NEAREST_EVEN or is_set(self.add_before_rounding)
        ):
            raise VerifyException(f"can only round to nearest_even for {quantized.storage.name}")
        self._verify_kernel(quantized)
        if self.precision is not None and (unheld := unheld_scales(quantized, self.precision)).size:
            scale = unheld[0]
            raise VerifyException(f"divides in {self.precision}, which cannot hold scale {scale:g}")

    def _verify_kernel(self, quantized: UniformType) -> None:
        kernel = kernel_of(self)
        if kernel and (self.precision or quantized.storage.float_format):
            raise VerifyException("cannot follow a 'kernel' with a 'precision' or float storage")
        if kernel == Kernel.RECIPROCAL_IN_EIGHTS and quantized.blocks():
            raise VerifyException(f"needs one scale for the kernel '{kernel}'")
        if self.inverse_scale is None:
            return
        if kernel not in (Kernel.TF_FAKE_QUANT, Kernel.TF_QUANTIZE_AND_DEQUANTIZE):
            raise VerifyException("has an 'inverse_scale', which only TensorFlow's kernels use")
        values, count = dense_to_array(self.inverse_scale), quantized.scale_array.size
        expressed = quantized.expressed_type
        if values is None or (values.size, values.dtype) != (count, dtype_of(expressed)):
            raise VerifyException(
                f"needs an 'inverse_scale' with {count} of {expressed}, "
                f"not {self.inverse_scale.get_type()}"
            )
        if not ((values > 0) & (values < math.inf)).all():
            raise VerifyException("needs an 'inverse_scale' that is finite and positive")


@irdl_op_definition
class DequantizeCastOp(IRDLOperation):
    """Dequantizes codes to `(q - zero_point) * scale`."""

    name = "quant.dcast"

    input = operand_def()
    result = result_def()
    kernel = opt_attr_def(StringAttr)
    """With one, the difference and the scale are rounded to the expressed type: no promotion."""
    keeps_floats = opt_attr_def(BoolAttr)
    """The model wants the result as floats, so what reads it is no integer layer."""

    traits = traits_def(Pure(), KeepsShape())
    assembly_format = _FORMAT

    def __init__(self, input: SSAValue | Operation, *, kernel: Kernel | str | None = None):
        input = SSAValue.get(input)
        expressed = _expressed_type(element_of(input.type), "an input")
        super().__init__(
            operands=[input],
            result_types=[with_element(input.type, expressed)],
            attributes={"kernel": _kernel_attr(kernel)},
        )

    def verify_(self) -> None:
        _verify_real_cast(self.result.type, self.input.type, "a result", "an input")
        verify_same_shape(self.input.type, self.result.type)
        element = element_of(self.input.type)
        if kernel_of(self) and isinstance(element, StoredType) and element.storage.float_format:
            raise VerifyException("cannot follow a 'kernel' with float storage")


@irdl_op_definition
class StorageCastOp(IRDLOperation):
    """The same bits, as a quantized type or as its storage type."""

    name = "quant.scast"

    input = operand_def()
    result = result_def()

    traits = traits_def(Pure(), KeepsShape(), _StorageCastPatterns())
    assembly_format = _FORMAT

    def __init__(self, input: SSAValue | Operation, type: Attribute | None = None):
        """Casts to `type`, an element or a whole type. It defaults to the storage type."""
        input = SSAValue.get(input)
        result = storage_of(input.type) if type is None else _result_type(input, type)
        super().__init__(operands=[input], result_types=[result])

    def verify_(self) -> None:
        sides = self.input.type, self.result.type
        quantized, bare = sorted(sides, key=lambda t: not isinstance(element_of(t), QuantizedType))
        element = element_of(quantized)
        if not isinstance(element, QuantizedType) or isinstance(element_of(bare), QuantizedType):
            raise VerifyException(
                f"needs a quantized type on exactly one side, but casts {sides[0]} to {sides[1]}"
            )
        if not isinstance(element, StoredType):
            raise VerifyException(f"cannot cast {element}, which has no storage type")
        if element_of(bare) != element.storage_type:
            raise VerifyException(
                f"needs the storage type {element.storage_type}, not {element_of(bare)}"
            )
        verify_same_shape(*sides)
        if isinstance(element, UniformType):
            element.verify_container(with_element(quantized, element.storage_type))


def kernel_of(cast: QuantizeCastOp | DequantizeCastOp) -> Kernel | None:
    with invalid_because("has a bad 'kernel'"):
        return None if cast.kernel is None else Kernel(cast.kernel.data)


def _kernel_attr(kernel: Kernel | str | None) -> StringAttr | None:
    return None if kernel is None else StringAttr(Kernel(kernel).value)


def before_storage_cast(value: SSAValue, type: Attribute) -> SSAValue | None:
    """The value of `type` that an `scast` made `value` from, if there is one."""
    cast = value.owner
    return cast.input if isinstance(cast, StorageCastOp) and cast.input.type == type else None


def storage_of(type: Attribute) -> Attribute:
    """Replaces a quantized element of `type` by its storage type."""
    element = element_of(type)
    return with_element(type, element.storage_type) if isinstance(element, StoredType) else type


def unheld_scales(quantized: UniformType, precision: AnyFloat) -> Array:
    """The scales that round to zero or infinity in `precision`."""
    scales = quantized.scale_array.ravel()
    rounded = round_to(scales, dtype_of(precision)).astype(float)
    return scales[(rounded == 0) | (rounded == math.inf)]


def _result_type(input: SSAValue, type: Attribute) -> Attribute:
    return with_element(input.type, type) if element_of(type) is type else type


def _expressed_type(element: Attribute, role: str) -> Attribute:
    if not isinstance(element, UniformType | AnyQuantizedType | CalibratedQuantizedType):
        raise VerifyException(f"needs {role} of a quantized type, not {element}")
    if not isinstance(element.expressed_type, AnyFloat):
        raise VerifyException(f"needs an expressed type, and {element} has none")
    return element.expressed_type


def _verify_real_cast(real: Attribute, quantized: Attribute, real_role: str, role: str) -> None:
    element = element_of(quantized)
    if (expressed := _expressed_type(element, role)) != element_of(real):
        raise VerifyException(
            f"needs {real_role} of the expressed type {expressed}, not {element_of(real)}"
        )
    if isinstance(element, UniformType):
        element.verify_container(with_element(quantized, expressed))
