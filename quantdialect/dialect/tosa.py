"""
The ops of TOSA 1.0 that xDSL's dialect lacks, in MLIR 22's syntax. They have their operands and
attributes, and the rules of the specification are left to MLIR's `--tosa-validate`.
"""

from abc import ABC

from xdsl.dialects import tosa
from xdsl.dialects.builtin import (
    I32,
    I64,
    BoolAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
)
from xdsl.ir import Data, Dialect, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure


@irdl_attr_definition
class TosaShapeType(Data[int], TypeAttribute):
    """A list of this many sizes."""

    name = "tosa.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class _TosaOp(IRDLOperation, ABC):
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"


@irdl_op_definition
class TosaConstShapeOp(_TosaOp):
    name = "tosa.const_shape"

    values = prop_def(DenseIntOrFPElementsAttr)
    output = result_def(TosaShapeType)

    assembly_format = "attr-dict `:` `(` `)` `->` type($output)"


class _OfOneTensor(_TosaOp, ABC):
    input = operand_def(TensorType)
    output = result_def(TensorType)


class _OfTwoTensors(_TosaOp, ABC):
    input1 = operand_def(TensorType)
    input2 = operand_def(TensorType)
    output = result_def(TensorType)


class _OfTensorAndShape(_TosaOp, ABC):
    input = operand_def(TensorType)
    shape = operand_def(TosaShapeType)
    output = result_def(TensorType)


class _Convolution(_TosaOp, ABC):
    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    bias = operand_def(TensorType)
    input_zp = operand_def(TensorType)
    weight_zp = operand_def(TensorType)
    output = result_def(TensorType)

    stride = prop_def(DenseArrayBase[I64])
    acc_type = prop_def(TypeAttribute)
    local_bound = opt_prop_def(BoolAttr)


class _ForwardConvolution(_Convolution, ABC):
    pad = prop_def(DenseArrayBase[I64])
    dilation = prop_def(DenseArrayBase[I64])


@irdl_op_definition
class TosaTransposeConv2DOp(_Convolution):
    name = "tosa.transpose_conv2d"

    out_pad = prop_def(DenseArrayBase[I64])


@irdl_op_definition
class TosaMatMulOp(_TosaOp):
    """Unlike xDSL's, it takes a batch, and gives sums that are wider than its factors."""

    name = "tosa.matmul"

    a = operand_def(TensorType)
    b = operand_def(TensorType)
    a_zp = operand_def(TensorType)
    b_zp = operand_def(TensorType)
    output = result_def(TensorType)


@irdl_op_definition
class TosaArithmeticRightShiftOp(_OfTwoTensors):
    name = "tosa.arithmetic_right_shift"

    round = prop_def(BoolAttr)


@irdl_op_definition
class TosaSelectOp(_TosaOp):
    name = "tosa.select"

    condition = operand_def(TensorType)
    if_true = operand_def(TensorType)
    if_false = operand_def(TensorType)
    output = result_def(TensorType)


@irdl_op_definition
class TosaPadOp(_TosaOp):
    name = "tosa.pad"

    input = operand_def(TensorType)
    padding = operand_def(TosaShapeType)
    pad_const = operand_def(TensorType)
    output = result_def(TensorType)


@irdl_op_definition
class TosaSliceOp(_TosaOp):
    name = "tosa.slice"

    input = operand_def(TensorType)
    start = operand_def(TosaShapeType)
    size = operand_def(TosaShapeType)
    output = result_def(TensorType)


@irdl_op_definition
class TosaReverseOp(_OfOneTensor):
    name = "tosa.reverse"

    axis = prop_def(IntegerAttr[I32])


@irdl_op_definition
class TosaTransposeOp(_OfOneTensor):
    name = "tosa.transpose"

    perms = prop_def(DenseArrayBase[I32])


_NAMES_BY_FORM: dict[type[_TosaOp], str] = {
    _OfOneTensor: "cast clz identity",
    _OfTwoTensors: "bitwise_and bitwise_or bitwise_xor equal gather greater intdiv "
    "logical_left_shift maximum minimum table",
    _OfTensorAndShape: "reshape tile",
    _ForwardConvolution: "conv2d conv3d depthwise_conv2d",
}
"""The ops that add nothing to their form but a name."""


def _named(form: type[_TosaOp], name: str) -> type[IRDLOperation]:
    members = {"name": f"tosa.{name}", "__module__": __name__}
    return irdl_op_definition(type(f"Tosa{name.title().replace('_', '')}Op", (form,), members))


_ADDED = (
    *(TosaConstShapeOp, TosaTransposeConv2DOp, TosaMatMulOp, TosaArithmeticRightShiftOp),
    *(TosaSelectOp, TosaPadOp, TosaSliceOp, TosaReverseOp, TosaTransposeOp),
    *(_named(form, name) for form, names in _NAMES_BY_FORM.items() for name in names.split()),
)
TOSA_OPS = {op.name: op for op in (*tosa.TOSA.operations, *_ADDED)}

Tosa = Dialect("tosa", [*TOSA_OPS.values()], [*tosa.TOSA.attributes, TosaShapeType])
"""xDSL's dialect with these ops. It is a new object, so other contexts keep the stock one."""
