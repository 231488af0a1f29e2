"""The variables of a graph, followed from op to op, and then made the state of its function."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import TensorType, UnknownLoc
from xdsl.ir import Attribute, Block, BlockArgument, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, format_shape, shape_of
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.state import StateVariable, add_state
from quantdialect.frontends.tflite.reader import STORED_AS, FileTensor, Operator
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of


def cleared(tensor: FileTensor) -> Array:
    """What the runtimes clear a variable to: the zero point if it is int8, and else zeros."""
    zero = tensor.zero_points[:1].sum() if tensor.type == "INT8" else 0
    return np.broadcast_to(np.array(zero).astype(STORED_AS[tensor.type]), tensor.shape)


class Resource(NamedTuple):
    """What a VAR_HANDLE names. Subgraphs share it, where a variable tensor belongs to one."""

    container: str
    name: str


class Variables:
    """A variable becomes an argument of `block` if it is read before it is written."""

    def __init__(self, block: Block, writers: Mapping[Resource, Operator]):
        self.block, self.writers = block, writers
        self.latest: dict[Hashable, SSAValue] = {}
        self.carried: dict[Hashable, tuple[StateVariable, BlockArgument]] = {}
        self.handles: dict[FileTensor, Resource] = {}
        self.initial: dict[Resource, SSAValue] = {}
        """What CALL_ONCE writes."""

    def carry(self, key: Hashable, name: str, initial: Array, element: Attribute) -> None:
        """Takes a variable from the call before."""
        argument = self.block.insert_arg(TensorType(element, initial.shape), len(self.block.args))
        codes = initial.view(dtype_of(storage_of(element)))
        self.carried[key], self.latest[key] = (
            (StateVariable(name or "state", codes), argument),
            argument,
        )

    def write(self, key: Hashable, value: SSAValue) -> None:
        if key in self.carried:
            variable, argument = self.carried[key]
            old, new = (format_shape(shape_of(each.type)) for each in (argument, value))
            if old != new:
                raise ValueError(f"variable {variable.name!r} has the shape {old}, not {new}")
        self.latest[key] = value

    def finish(self, function: func.FuncOp) -> None:
        """Adds the variables that change to the signature. The others become constants."""
        names: set[str] = set()
        for key, (variable, argument) in self.carried.items():
            if self.latest[key] is argument:
                constant = self._constant(variable.initial, argument.type)
                argument.replace_all_uses_with(constant)
                self.latest |= {k: constant for k, held in self.latest.items() if held is argument}
                self.block.erase_arg(argument)
                continue
            name = variable.name
            while name in names:
                name += f"_{len(names)}"
            names.add(name)
            add_state(function, variable._replace(name=name), argument, self.latest[key])

    def _constant(self, codes: Array, type: Attribute) -> SSAValue:
        emit, element = Emitter(InsertPoint.at_start(self.block), UnknownLoc()), element_of(type)
        constant = emit.tensor_constant(codes, storage_of(element))
        return constant if constant.type == type else emit.value(StorageCastOp(constant, element))
