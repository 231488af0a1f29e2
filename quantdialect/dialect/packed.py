"""Codes packed into 32-bit words."""

from abc import ABC

from xdsl.dialects.builtin import (
    I64,
    AnyFloat,
    BoolAttr,
    Float32Type,
    FloatAttr,
    IntegerAttr,
    TensorType,
    UnrankedTensorType,
    bf16,
    f16,
    f32,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import (
    DYNAMIC,
    element_of,
    is_unranked,
    shape_of,
)
from quantdialect.dialect.base import (
    flag,
    float_element,
    integer_attr,
    integer_element,
    invalid_because,
    is_set,
    verify_result,
)
from quantdialect.params.packing import PackedGrid, codes_per_word, packed_grid
from quantdialect.support.elements import dtype_of


class _PackingOp(IRDLOperation, ABC):
    input = operand_def()
    result = result_def()
    num_bits = prop_def(IntegerAttr[I64])

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


@irdl_op_definition
class PackOp(_PackingOp):
    """Packs the low `num_bits` of each code along the last axis, padding with zero codes."""

    name = "quant.pack"

    def __init__(self, input: SSAValue | Operation, num_bits: int = 8):
        input = SSAValue.get(input)
        super().__init__(
            operands=[input],
            result_types=[_packed_type(input.type, num_bits)],
            properties={"num_bits": integer_attr(num_bits)},
        )

    def verify_(self) -> None:
        bits = self.num_bits.value.data
        verify_result(self.result.type, _packed_type(self.input.type, bits))
        if (code := integer_element(self.input.type, "an input")).bitwidth < bits:
            raise VerifyException(f"packs {bits} bits of each code, but the codes are {code}")


@irdl_op_definition
class DequantizePackedOp(_PackingOp):
    """Spreads packed codes over `[min, max]`, rounding to the result type after every step."""

    name = "quant.dequantize_packed"

    min = prop_def(FloatAttr[Float32Type])
    max = prop_def(FloatAttr[Float32Type])
    is_signed = opt_prop_def(BoolAttr)
    transpose_output = opt_prop_def(BoolAttr)

    def __init__(
        self,
        input: SSAValue | Operation,
        min: float,
        max: float,
        num_bits: int = 8,
        element_type: AnyFloat = bf16,
        *,
        is_signed: bool = False,
        transpose_output: bool = False,
    ):
        input = SSAValue.get(input)
        super().__init__(
            operands=[input],
            result_types=[_unpacked_type(input.type, num_bits, element_type, transpose_output)],
            properties={
                "min": FloatAttr(float(min), f32),
                "max": FloatAttr(float(max), f32),
                "num_bits": integer_attr(num_bits),
                "is_signed": flag(is_signed),
                "transpose_output": flag(transpose_output),
            },
        )

    def grid(self) -> PackedGrid:
        low, high, bits = self.min.value.data, self.max.value.data, self.num_bits.value.data
        result = dtype_of(element_of(self.result.type))
        return packed_grid(low, high, bits, is_set(self.is_signed), result)

    def verify_(self) -> None:
        if (word := element_of(self.input.type)) != i32:
            raise VerifyException(f"needs words of i32, not {word}")
        element = float_element(self.result.type, "a result", (bf16, f16, f32))
        bits, transposed = self.num_bits.value.data, is_set(self.transpose_output)
        verify_result(self.result.type, _unpacked_type(self.input.type, bits, element, transposed))
        with invalid_because("has a bad range"):
            self.grid()


def _lanes(input: Attribute, num_bits: int) -> int:
    if not is_unranked(input) and not shape_of(input):
        raise VerifyException(f"needs a tensor of rank 1 or more, not {input}")
    with invalid_because("cannot fill a word"):
        return codes_per_word(num_bits)


def _packed_type(codes: Attribute, num_bits: int) -> Attribute:
    lanes = _lanes(codes, num_bits)
    if is_unranked(codes):
        return UnrankedTensorType(i32)
    *leading, last = shape_of(codes)
    return TensorType(i32, [*leading, last if last == DYNAMIC else -(-last // lanes)])


def _unpacked_type(
    words: Attribute, num_bits: int, element: AnyFloat, transposed: bool
) -> Attribute:
    lanes = _lanes(words, num_bits)
    if is_unranked(words):
        return UnrankedTensorType(element)
    *leading, last = shape_of(words)
    shape = [*leading, last if last == DYNAMIC else last * lanes]
    return TensorType(element, reversed(shape) if transposed else shape)
