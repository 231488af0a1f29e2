"""The nodes of a quantized ONNX model, read back from the marks on its ops."""

from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.analysis.dataflow import operands_of, scalar_ops
from quantdialect.analysis.reductions import is_reduction
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, shape_of
from quantdialect.builder.values import all_ops, constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.onnx_nodes import NodeMark
from quantdialect.dialect.uniform import UniformType

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"

_ARITHMETIC = (arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.NegfOp)


@dataclass(eq=False)
class GraphNode:
    """A node, or with the kind "" an argument or a constant."""

    result: SSAValue
    mark: NodeMark
    ops: list[Operation] = field(default_factory=list[Operation])
    """Those that compute its floats, last first."""
    inputs: list["GraphNode"] = field(default_factory=list["GraphNode"])
    """Its float tensors in order, each once. A DequantizeLinear has its QuantizeLinear here."""
    users: list["GraphNode"] = field(default_factory=list["GraphNode"])

    @property
    def kind(self) -> str:
        return self.mark.kind

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.result.type)

    def fact(self, name: str, default: float = 0) -> float:
        return self.mark.facts.get(name, default)

    @property
    def sole_user(self) -> "GraphNode | None":
        return self.users[0] if self.users and not self.mark.is_shared else None

    @property
    def is_constant(self) -> bool:
        """Whether it is a constant, or a cast of constants."""
        if self.kind == DEQUANTIZE and not self.inputs:
            casts = (op for op in self.ops if isinstance(op, DequantizeCastOp))
            return any(constant_codes(cast.input) is not None for cast in casts)
        if self.kind in (QUANTIZE, DEQUANTIZE):
            return all(input.is_constant for input in self.inputs)
        return constant_value(self.result) is not None

    @property
    def cast_type(self) -> UniformType | None:
        """The quantized type, if the node is one typed cast and nothing else."""
        op = defining_op(self.result)
        if len(self.ops) > 1 or not isinstance(op, QuantizeCastOp | DequantizeCastOp):
            return None
        quantized = element_of((op.result if isinstance(op, QuantizeCastOp) else op.input).type)
        return quantized if isinstance(quantized, UniformType) else None

    @property
    def computes(self) -> bool:
        """Whether it does more than move, compare and choose elements."""
        return any(map(does_arithmetic, self.ops))

    @property
    def sums(self) -> bool:
        steps = (step for op in self.ops if is_reduction(op) for step in scalar_ops(op))
        return any(isinstance(step, arith.AddfOp) for step in steps)

    def reached(self, stops: Callable[["GraphNode"], bool], forward: bool) -> list["GraphNode"]:
        """The nodes after or before this one, up to and including those that `stops` holds of."""
        found, seen = list[GraphNode]([self]), set[GraphNode]([self])
        for node in found:
            if node is self or not stops(node):
                others = dict.fromkeys(node.users if forward else node.inputs)
                found += [other for other in others if other not in seen]
                seen.update(others)
        return found[1:]

    def replace_input(self, input: "GraphNode", value: SSAValue) -> None:
        """Changes the ops alone. `value` must come before them."""
        ops = set(self.ops)
        input.result.replace_uses_with_if(value, lambda use: use.operation in ops)


def does_arithmetic(op: Operation) -> bool:
    return any(isinstance(each, _ARITHMETIC) or each.name.startswith("math.") for each in op.walk())


def read_graph(root: Operation) -> list[GraphNode]:
    """The marked nodes, each after its inputs."""
    nodes, ops = dict[SSAValue, GraphNode](), all_ops(root)
    for op in ops if any(map(NodeMark.of, ops)) else ():
        if len(op.results) == 1 and (mark := NodeMark.of(op) or _transpose(op, nodes)):
            node = nodes[op.results[0]] = GraphNode(op.results[0], mark, [op])
            for value in _gather(node, nodes):
                input = nodes.setdefault(value, GraphNode(value, NodeMark("")))
                node.inputs.append(input)
                input.users.append(node)
    return [node for node in nodes.values() if node.kind]


def _transpose(op: Operation, known: dict[SSAValue, GraphNode]) -> NodeMark | None:
    """The mark that a transpose of an argument or of a node's result does not need to carry."""
    if not isinstance(op, linalg.TransposeOp):
        return None
    if op.inputs[0] not in known and defining_op(op.inputs[0]):
        return None
    readers = {use.operation for use in op.results[0].uses if use.operation.name != "tensor.dim"}
    return NodeMark("Transpose", {"readers": len(readers)})


def _gather(node: GraphNode, known: dict[SSAValue, GraphNode]) -> list[SSAValue]:
    """Fills in the node's ops, and gives the values that they read."""
    inputs: list[SSAValue] = []
    pending, seen = _read_by(node.ops[0])[::-1], set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        op = defining_op(value)
        if not is_float_type(element_of(value.type)):
            if node.kind == DEQUANTIZE and (codes := _before_storage_casts(value)) in known:
                inputs.append(codes)
        elif value in known or op is None or isinstance(op, arith.ConstantOp):
            inputs.append(value)
        elif not isinstance(op, tensor.EmptyOp):
            node.ops.append(op)
            pending += _read_by(op)[::-1]
    return inputs


def _read_by(op: Operation) -> list[SSAValue]:
    return [value for value in operands_of(op) if is_tensor(value.type)]


def _before_storage_casts(value: SSAValue) -> SSAValue:
    while isinstance(cast := defining_op(value), StorageCastOp):
        value = cast.input
    return value
