"""What an op reads, what reads a value, and which values depend on a function's inputs."""

from collections.abc import Iterator

from xdsl.dialects import arith, tensor
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import all_ops, defined_values


def operand_behind(scalar: SSAValue) -> SSAValue | None:
    """Finds the operand of a loop whose elements an argument of its body stands for."""
    if not isinstance(scalar, BlockArgument) or (parent := scalar.block.parent_op()) is None:
        return None
    return parent.operands[scalar.index] if Structured.of(parent) else None


def scalar_ops(op: Operation) -> list[Operation]:
    """Lists the steps of an elementwise op: its body, or itself if it works on whole tensors."""
    loop = Structured.of(op)
    return list(loop.body.ops)[:-1] if loop else [op]


def operands_of(op: Operation) -> list[SSAValue]:
    """Lists an op's operands, and then the values from outside that its regions use, each once."""
    if not op.regions:
        return list(dict.fromkeys(op.operands))
    ops = all_ops(op)
    inside = {value for inner in ops for value in defined_values(inner)}
    used = dict.fromkeys(operand for inner in ops for operand in inner.operands)
    return [value for value in used if value not in inside]


def before_widening(scalar: SSAValue) -> SSAValue:
    """Finds the float that `scalar` was widened from, which is the same number, or else itself."""
    while isinstance(op := scalar.owner, arith.ExtFOp):
        scalar = op.input
    return scalar


def before_conversion(scalar: SSAValue) -> SSAValue:
    """Finds the float that `scalar` was widened or rounded from, or else itself."""
    while isinstance(op := scalar.owner, arith.ExtFOp | arith.TruncFOp):
        scalar = op.input
    return scalar


def data_of(op: Operation) -> list[SSAValue]:
    """Lists the values whose elements the op reads, and not only their sizes."""
    if isinstance(op, tensor.DimOp):
        return []
    if (loop := Structured.of(op)) is None:
        return operands_of(op)
    pairs = zip((*loop.inputs, *loop.outputs), loop.body.args, strict=False)
    read = {operand for operand, argument in pairs if argument.first_use}
    read.update(operand for inner in loop.body.walk() for operand in inner.operands)
    return [value for value in operands_of(op) if value in read]


def readers_of(value: SSAValue) -> list[Operation]:
    """Lists the ops of the value's own block that read its elements."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    users = (block and block.find_ancestor_op_in_block(use.operation) for use in value.uses)
    return [user for user in dict.fromkeys(users) if user and value in data_of(user)]


class Dataflow:
    """Sorts the values of a function's block into constants and those that vary with its inputs."""

    def __init__(self, block: Block):
        self.block = block
        self.constant: set[SSAValue] = set()
        self.varying: set[SSAValue] = set(block.args)
        """A value that only depends on the inputs' sizes is neither."""
        for op in block.ops:
            if any(value in self.varying for value in data_of(op)):
                self.varying.update(op.results)
            elif all(value in self.constant for value in operands_of(op)):
                self.constant.update(op.results)

    def inputs(self, op: Operation) -> list[SSAValue]:
        """Lists the tensors that `op` reads and that vary."""
        return [value for value in data_of(op) if value in self.varying and is_tensor(value.type)]

    def ops(self) -> Iterator[Operation]:
        """Lists the ops that read something that varies, in order."""
        return (op for op in self.block.ops if self.inputs(op))
