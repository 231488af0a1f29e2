"""Walking a graph, and the functions and branches in it, which are all inlined."""

from collections import ChainMap
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.ir import Attribute, Block
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import DynamicSizeError
from quantdialect.frontends.errors import errors_about
from quantdialect.frontends.onnx import schemas
from quantdialect.frontends.onnx.attributes import WatchedAttributes
from quantdialect.frontends.onnx.clipped_weights import as_nibbles
from quantdialect.frontends.onnx.contrib import CONTRIB_FORMS
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.ops import CONVERTERS, QUANTIZED, kind_of
from quantdialect.frontends.onnx.opsets import check_standard_op, default_opset
from quantdialect.frontends.onnx.order import name_of, needed_nodes, used_names
from quantdialect.frontends.onnx.provenance import Converted, kept_apart
from quantdialect.frontends.onnx.size_tensors import on_sizes
from quantdialect.frontends.onnx.tensors import Sparse, Stored, Tensor, tensor_type
from quantdialect.rewriting.size_table import SizeTable
from quantdialect.support.diagnostics import shorten

MAX_CALL_DEPTH = 64

FunctionKey = tuple[str, str]
"""The kind of op that a function defines, and its overload."""


@dataclass(frozen=True)
class Scope:
    """A graph, or one call of a function."""

    block: Block
    path: str
    """Of the model, beside which its external weights are."""
    functions: Mapping[FunctionKey, onnx.FunctionProto]
    opset: int
    model_opset: int
    """Or 0 in an op's definition from the standard, which has an opset of its own."""
    runtime: str | None
    sizes: SizeTable
    tensors: ChainMap[str, Tensor | None] = field(default_factory=ChainMap[str, Tensor | None])
    """None stands for an optional input that a function was not given."""
    declared: Mapping[str, onnx.TypeProto] = field(default_factory=dict[str, onnx.TypeProto])
    attributes: schemas.Attributes = field(default_factory=dict[str, onnx.AttributeProto])
    callers: tuple[str, ...] = ()
    converted: list[Converted] = field(default_factory=list[Converted])
    """Every node so far, with the model's functions and branches inlined."""

    def run_graph(
        self, graph: onnx.GraphProto, given: Mapping[str, Tensor] | None = None
    ) -> list[Tensor | None]:
        """
        Converts a graph's nodes, and gives its outputs. `given` takes the place of initializers:
        arguments, and data left in the file.
        """
        weights: dict[str, Tensor | None] = {
            proto.name: Stored(proto, self.path) for proto in graph.initializer
        }
        weights.update({s.values.name: Sparse(s, self.path) for s in graph.sparse_initializer})
        weights.update(given or {})
        declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        inner = replace(self, tensors=self.tensors.new_child(weights), declared=declared)
        return inner._run(graph.node, [info.name for info in graph.output])

    def _run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Tensor | None]:
        nodes = needed_nodes(nodes, outputs)
        used = {*outputs, *(name for node in nodes for name in used_names(node))}
        for node in nodes:
            path = (*self.callers, name_of(node))
            with errors_about(f"node {shorten('/'.join(path), 200)!r} ({kind_of(node)})"):
                results = self._node(node, path)
                for number, name in enumerate(node.output):
                    if name and name in self.tensors.maps[0]:
                        raise ValueError(f"its output {name!r} is also an input or an initializer")
                    if number < len(results):
                        self.tensors[name] = results[number]
                    elif name in used:
                        raise ValueError(f"its output {number} is not supported")
        return [self._tensor(name) for name in outputs]

    def _tensor(self, name: str) -> Tensor | None:
        if name and name not in self.tensors:
            raise ValueError(f"{name!r} is not defined")
        return self.tensors[name] if name else None

    def _node(self, proto: onnx.NodeProto, path: tuple[str, ...]) -> Sequence[Tensor | None]:
        kind, attributes = kind_of(proto), self._attributes_of(proto)
        inputs = [self._tensor(name) for name in proto.input]
        if function := self.functions.get((kind, proto.overload)):
            return self._call(function, proto, path, inputs, attributes)
        opset = self.opset
        if form := CONTRIB_FORMS.get(kind):
            schemas.check_form(form, proto, attributes)
        elif schema := schemas.schema_of(kind, opset):
            check_standard_op(kind, opset, self.model_opset)
            schemas.check_node(schema, proto, inputs, attributes)
            opset = max(opset, schema.since_version)
        values = WatchedAttributes({name: self._value_of(a) for name, a in attributes.items()})
        self.sizes.location = location = NameLoc(StringAttr("/".join(path)), NoneAttr())
        node = Node(
            inputs,
            values,
            opset,
            self.runtime,
            Emitter(InsertPoint.at_end(self.block), location),
            self.sizes,
            len(proto.output),
            self._declared_type(proto.output[0]),
        )
        if kind == "If":
            with _blaming_sizes(node):
                holds = node.known(0, "cond").item()
            return self.run_graph(attributes["then_branch" if holds else "else_branch"].g)
        if converter := CONVERTERS.get(kind):
            results = _results(kind, node, converter)
            values.check_all_read(proto.op_type)
        elif schema := schemas.defining_schema(kind, self.opset):
            function = schemas.definition(schema, proto, inputs, attributes)
            definition = replace(self, model_opset=0, converted=[])
            results = definition._call(function, proto, path, inputs, attributes)
        else:
            raise ValueError("this op is not supported")
        self.converted.append(kept_apart(Converted(kind, node, results), self.converted))
        return self.converted[-1].results

    def _call(
        self,
        function: onnx.FunctionProto,
        call: onnx.NodeProto,
        path: tuple[str, ...],
        inputs: Sequence[Tensor | None],
        attributes: schemas.Attributes,
    ) -> list[Tensor | None]:
        if len(path) > MAX_CALL_DEPTH:
            raise ValueError(f"functions call each other more than {MAX_CALL_DEPTH} deep")
        if len(inputs) > len(function.input):
            raise ValueError(f"it cannot take {len(inputs)} inputs")
        arguments: dict[str, Tensor | None] = dict.fromkeys(function.input)
        arguments.update(zip(function.input, inputs, strict=False))
        inner = replace(
            self,
            opset=default_opset(function.opset_import) or self.opset,
            tensors=ChainMap(arguments),
            declared={},
            attributes={**{a.name: a for a in function.attribute_proto}, **attributes},
            callers=path,
        )
        wanted = [name and own for name, own in zip(call.output, function.output, strict=False)]
        return inner._run(function.node, wanted)

    def _attributes_of(self, node: onnx.NodeProto) -> schemas.Attributes:
        """
        Reads a node's attributes. In a function, an attribute may stand for one of the call's.
        """
        attributes: dict[str, onnx.AttributeProto] = {}
        for attribute in node.attribute:
            if str(attribute.name).startswith("__"):
                # The standard keeps these names for tools' own notes.
                continue
            if attribute.name in attributes:
                raise ValueError(f"it has the attribute {attribute.name!r} twice")
            if attribute.ref_attr_name and not self.callers:
                raise ValueError(f"its attribute {attribute.name!r} refers to no function's")
            if not attribute.ref_attr_name:
                attributes[attribute.name] = attribute
            elif given := self.attributes.get(attribute.ref_attr_name):
                attributes[attribute.name] = renamed = onnx.AttributeProto()
                renamed.CopyFrom(given)
                renamed.name = attribute.name
        return attributes

    def _value_of(self, attribute: onnx.AttributeProto) -> Any:
        if attribute.type == attribute.TENSOR:
            return Stored(attribute.t, self.path)
        if attribute.type == attribute.SPARSE_TENSOR:
            return Sparse(attribute.sparse_tensor, self.path)
        if attribute.type == attribute.STRING:
            return attribute.s.decode(errors="replace")
        return onnx.helper.get_attribute_value(attribute)

    def _declared_type(self, name: str) -> Attribute | None:
        try:
            return tensor_type(self.declared[name]) if name in self.declared else None
        except ValueError:
            return None


def _results(kind: str, node: Node, converter: Converter) -> list[Tensor]:
    with _blaming_sizes(node):
        if kind in QUANTIZED:
            return node.convert(converter)
        results = on_sizes(kind, node, converter) or node.evaluate(converter)
    read = node.inputs[:1] if kind == "CastLike" else node.inputs
    if kind == "Clip":
        results[0].nibbles = as_nibbles(node, results[0])
    unknown = [tensor for tensor in read if tensor and not tensor.is_constant]
    if unknown and all(tensor.is_given_by_sizes for tensor in unknown):
        for result in results:
            result.is_given_by_sizes = not result.is_constant
    return results


@contextmanager
def _blaming_sizes(node: Node) -> Generator[None]:
    """A node that is refused may do better once the inputs that follow from sizes are constants."""
    try:
        yield
    except ValueError as error:
        if any(tensor and tensor.is_given_by_sizes for tensor in node.inputs):
            raise DynamicSizeError(str(error)) from None
        raise
