"""What the ONNX standard says about an op: its inputs, its attributes, and any definition."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx import TensorProto
from onnx.defs import OpSchema

from quantdialect.frontends.onnx.contrib import CONTRIB_FORMS, NodeSchema
from quantdialect.frontends.onnx.opsets import NEWEST_OPSET
from quantdialect.frontends.onnx.tensors import Tensor, TensorSequence, data_type_name

_NEWEST_OPSET = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())

Attributes = Mapping[str, onnx.AttributeProto]

_IN_F32 = {
    **dict.fromkeys(
        (
            "Attention",
            "Celu",
            "Elu",
            "LogCumSumExp",
            "NegativeLogLikelihoodLoss",
            "Selu",
            "SoftmaxCrossEntropyLoss",
        ),
        (TensorProto.FLOAT16, TensorProto.BFLOAT16),
    ),
    "Shrink": tuple(
        TensorProto.DataType.Value(f"{sign}INT{bits}")
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    ),
}
"""The types in which an op's definition would overflow, cancel or truncate an attribute."""


@cache
def schema_of(op: str, opset: int = _NEWEST_OPSET) -> OpSchema | None:
    """An op that is newer than the model's opset gets its first schema."""
    if not op.isidentifier() or not onnx.defs.has(op):
        return None
    opsets = (number for number in range(opset, _NEWEST_OPSET + 1) if onnx.defs.has(op, number))
    return onnx.defs.get_schema(op, first) if (first := next(opsets, 0)) else None


def is_built_in(kind: str, opset: int) -> bool:
    """Whether the op is known without a function, which ONNX Runtime then does not call."""
    return kind in CONTRIB_FORMS or (kind.isidentifier() and onnx.defs.has(kind, opset))


def check_form(form: NodeSchema, node: onnx.NodeProto, attributes: Attributes) -> None:
    if not form.min_inputs <= len(node.input) <= form.max_inputs:
        raise ValueError(f"it cannot take {len(node.input)} inputs")
    if len(node.output) > form.max_outputs:
        raise ValueError(f"it cannot give {len(node.output)} outputs")
    for name, attribute in attributes.items():
        if (type := form.attributes.get(name)) is None:
            raise ValueError(f"in the model's opset, this op has no attribute {name!r}")
        if attribute.type != onnx.AttributeProto.AttributeType.Value(type):
            raise ValueError(f"its attribute '{name}' must be of type {type}")


def check_node(
    schema: Any, node: onnx.NodeProto, inputs: Sequence[Tensor | None], attributes: Attributes
) -> None:
    types = {name: formal.type.name for name, formal in schema.attributes.items()}
    check_form(
        NodeSchema(schema.min_input, schema.max_input, types, schema.max_output), node, attributes
    )
    for name, formal in schema.attributes.items():
        if formal.required and name not in attributes:
            raise ValueError(f"its attribute '{name}' is missing")
    formals, bound = schema.inputs, dict[str, str]()
    for number, tensor in enumerate(inputs):
        if tensor is None:
            continue
        formal, type = formals[min(number, len(formals) - 1)], _type_text(tensor)
        # Producers use the types that later opsets add, and they mean the same.
        opsets = schema.since_version, _NEWEST_OPSET
        if not any(type in _input_types(schema.name, opset, formal.name) for opset in opsets):
            raise ValueError(f"its input '{formal.name}' cannot be a {type}")
        if formal.is_homogeneous and bound.setdefault(formal.type_str, type) != type:
            raise ValueError(f"its inputs are a {bound[formal.type_str]} and a {type}")


def _type_text(tensor: Tensor) -> str:
    text = f"tensor({data_type_name(tensor.data_type).lower()})"
    return f"seq({text})" if isinstance(tensor, TensorSequence) else text


@cache
def _input_types(op: str, opset: int, input_name: str) -> set[str]:
    # An input's own `types` cannot be read in onnx 1.20.
    schema = onnx.defs.get_schema(op, opset)
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    names = (formal.type_str for formal in schema.inputs if formal.name == input_name)
    return {type for name in names for type in allowed.get(name, [name])}


def defining_schema(op: str, opset: int) -> OpSchema | None:
    """A schema that defines the op as a function of others, which older ones may not do."""
    schemas: list[Any] = [schema_of(op, opset), schema_of(op)]
    defining = (s for s in schemas if s and (s.has_function or s.has_context_dependent_function))
    return next(defining, None)


def definition(
    schema: Any, node: onnx.NodeProto, inputs: Sequence[Tensor | None], attributes: Attributes
) -> onnx.FunctionProto:
    """The function for one node. Its own attributes are the op's defaults."""
    narrow = _narrow_type(schema.name, inputs)
    widened = [n for n, tensor in enumerate(inputs) if tensor and tensor.data_type == narrow]
    inputs = [
        Tensor(TensorProto.FLOAT, tensor.shape) if tensor and number in widened else tensor
        for number, tensor in enumerate(inputs)
    ]
    if schema.has_function:
        data = schema.get_function_with_opset_version(min(schema.function_opset_versions))
    else:
        call = onnx.helper.make_node(node.op_type, node.input, node.output)
        call.attribute.extend(attributes.values())
        data = schema.get_context_dependent_function_with_opset_version(
            min(schema.context_dependent_function_opset_versions),
            call.SerializeToString(),
            [_type_proto(tensor).SerializeToString() for tensor in inputs],
        )
    function = onnx.FunctionProto.FromString(data)
    if not function.node:
        raise ValueError("its attributes or types are not supported")
    defaults = (formal.default_value for formal in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.type)
    if narrow:
        _cast_around(function, widened, narrow)
    return function


def _narrow_type(op: str, inputs: Sequence[Tensor | None]) -> int | None:
    """The one type of the op's numbers, if they are to be widened."""
    given = {tensor.data_type for tensor in inputs if tensor}
    narrow = given.intersection(_IN_F32.get(op, ()))
    is_mixed = len(narrow) != 1 or given & {TensorProto.FLOAT, TensorProto.DOUBLE}
    return None if is_mixed else narrow.pop()


def _cast_around(function: onnx.FunctionProto, inputs: Sequence[int], narrow: int) -> None:
    """Makes a function of f32 take and give `narrow`."""
    for number in inputs:
        inner = function.input[number]
        function.input[number] = outer = f"narrow {inner}"
        function.node.append(onnx.helper.make_node("Cast", [outer], [inner], to=TensorProto.FLOAT))
    for number, inner in enumerate(list(function.output)):
        function.output[number] = outer = f"narrow {inner}"
        function.node.append(onnx.helper.make_node("Cast", [inner], [outer], to=narrow))


def _type_proto(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    sizes = [size if size >= 0 else None for size in tensor.shape]
    return onnx.helper.make_tensor_type_proto(tensor.data_type, sizes)
