"""Custom ops, which become calls to functions that the module only declares."""

import struct
from importlib import import_module
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
    f32,
    i8,
)
from xdsl.ir import Attribute, Region

from quantdialect.frontends.marks import CUSTOM_CODE_MARK, UNSIGNED_MARK
from quantdialect.frontends.tflite.node import ModelScope, Node, element_type
from quantdialect.frontends.tflite.reader import FileTensor, Graph, Operator, check_shape, quoted

_flexbuffers: Any = import_module("flatbuffers.flexbuffers")
_DETECTOR = "TFLite_Detection_PostProcess"


class CustomOps:
    """Declares a function for each custom op, and another wherever its types differ."""

    def __init__(self, entry: str):
        self._declared: dict[tuple[object, ...], func.FuncOp] = {}
        self._names = {entry}

    @property
    def declarations(self) -> list[func.FuncOp]:
        return [*self._declared.values()]

    def call(self, node: Node, graph: Graph) -> None:
        """Passes the inputs that hold values, and then the bytes of the options if it has any."""
        operator, scope = node.operator, node.scope
        inputs = [x for x in operator.inputs if x and not _is_scratch(x, scope, graph)]
        operands = [scope.value(node.emit, tensor) for tensor in inputs]
        for tensor, operand in zip(inputs, operands, strict=True):
            if tensor.is_variable:
                raise ValueError(f"it may change the variable {quoted(tensor)}, which no call can")
            if operand.type != TensorType(element_type(tensor), tensor.shape):
                raise ValueError("only its kernel knows what shapes it gives for other sizes")
        unsigned = [tensor.type == "UINT8" for tensor in inputs]
        if (options := operator.options["CustomOptions"]).size:
            operands.append(node.emit.tensor_constant(options.view("i1"), i8))
            unsigned.append(True)
        types = _detections(operator) or [_result_type(y, graph) for y in operator.outputs]
        callee = self._declaration(
            operator.options["CustomCode"],
            list(zip([operand.type for operand in operands], unsigned, strict=True)),
            list(zip(types, [tensor.type == "UINT8" for tensor in operator.outputs], strict=True)),
        )
        call = node.emit.insert(func.CallOp(callee.sym_name.data, operands, types))
        for tensor, result in zip(operator.outputs, call.results, strict=True):
            scope.define(tensor, result)

    def _declaration(
        self, code: str, inputs: list[tuple[Attribute, bool]], outputs: list[tuple[Attribute, bool]]
    ) -> func.FuncOp:
        """Each input and output is a type, and whether it is unsigned."""
        if (key := (code, len(inputs), *inputs, *outputs)) not in self._declared:
            name = code or "custom"
            while name in self._names:
                name = f"{code}_{len(self._names)}" if name == code else f"{name}_"
            self._names.add(name)
            types = [type for type, _ in inputs], [type for type, _ in outputs]
            marks = {"arg_attrs": _signs(inputs), "res_attrs": _signs(outputs)}
            self._declared[key] = function = func.FuncOp(name, types, Region(), "private", **marks)
            function.attributes[CUSTOM_CODE_MARK] = StringAttr(code)
        return self._declared[key]


def _signs(ports: list[tuple[Attribute, bool]]) -> ArrayAttr[DictionaryAttr] | None:
    """A quantized type has its sign too, but only the mark outlasts lowering."""
    if not any(is_unsigned for _, is_unsigned in ports):
        return None
    unsigned = DictionaryAttr({UNSIGNED_MARK: UnitAttr()})
    return ArrayAttr(unsigned if is_unsigned else DictionaryAttr({}) for _, is_unsigned in ports)


def _is_scratch(tensor: FileTensor, scope: ModelScope, graph: Graph) -> bool:
    """Whether it only reserves memory for the kernel, as some inputs of Vela's `ethos-u` do."""
    if tensor.data is not None or tensor in scope.values or tensor.is_variable or tensor.refusal:
        return False
    return 0 not in tensor.shape and all(tensor not in op.outputs for op in graph.operators)


def _detections(operator: Operator) -> list[Attribute] | None:
    """Types the boxes, classes, scores and count of TFLite's detector, as its options imply."""
    if operator.options["CustomCode"] != _DETECTOR or len(operator.outputs) != 4:
        return None
    try:
        options = _flexbuffers.GetRoot(operator.options["CustomOptions"].tobytes()).AsMap
        count: int = options["max_detections"].AsInt * options["max_classes_per_detection"].AsInt
    except (LookupError, TypeError, ValueError, struct.error):
        raise ValueError("its options do not say how many detections it gives") from None
    check_shape(boxes := (1, count, 4))
    return [TensorType(f32, shape) for shape in (boxes, boxes[:2], boxes[:2], boxes[:1])]


def _result_type(tensor: FileTensor, graph: Graph) -> Attribute:
    """Converters leave out a shape that only the kernel knows."""
    if tensor.has_rank or any(tensor in operator.inputs for operator in graph.operators):
        return TensorType(element_type(tensor), tensor.shape)
    return UnrankedTensorType(element_type(tensor))
