"""The NumPy engine: functions and control flow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import cf, func, scf, tensor
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from quantdialect.builder.missing_ops import ShapeOfOp, SplitAtOp
from quantdialect.builder.scalars import is_division
from quantdialect.builder.scan import may_insert_in_place
from quantdialect.builder.shapes import format_shape, is_tensor
from quantdialect.builder.structured import Structured
from quantdialect.interpreter.body import Values
from quantdialect.interpreter.functions import element_at
from quantdialect.interpreter.loops import Loop, check_assertion
from quantdialect.interpreter.scalar_ops import ArrayFunction, scalar_kernel
from quantdialect.interpreter.tensor_ops import run_tensor_op
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, op_error, op_name
from quantdialect.support.elements import dtype_of

_UNKNOWN = "cannot run on the NumPy engine"


class UnsupportedOpError(QuantError):
    pass


class _Blank(np.ndarray[Any, Any]):
    """An array of which only the shape is known, for a dry run."""


class Interpreter:
    def __init__(
        self,
        functions: Mapping[str, func.FuncOp] | None = None,
        *,
        observers: Mapping[Operation, Callable[..., Sequence[Array] | None]] | None = None,
        shapes_only: bool = False,
    ):
        """
        An op in `observers` only shows its operands to that function, which gives its results. With
        `shapes_only`, the arguments' values are ignored, loops check the shapes of their operands
        and compute nothing, and only the assertions that sizes alone decide are checked.
        """
        self._functions = functions or {}
        self._observers = observers or {}
        self._shapes_only = shapes_only
        self._kernels: dict[Operation, ArrayFunction | None] = {}
        self._loops: dict[Operation, Loop | None] = {}
        self._last_uses: dict[Block, dict[Operation, list[SSAValue]]] = {}
        self._in_place: set[Operation] = set()

    def call(self, body: Region, arguments: Sequence[Array]) -> list[Array]:
        if self._shapes_only:
            arguments = [np.asarray(argument).view(_Blank) for argument in arguments]
        with np.errstate(all="ignore"):
            return self._region(body, arguments, {})

    def run_op(self, op: Operation, values: Values) -> Sequence[Array]:
        """The results of one op. `values` has its operands, which are not changed."""
        try:
            return self._dry_op(op, values) if self._shapes_only else self._op(op, values)
        except (ValueError, IndexError) as error:
            raise op_error(op, f"cannot run: {error}") from None
        except RecursionError:
            raise op_error(op, "cannot run: its calls go too deep") from None
        except MemoryError as error:
            raise op_error(op, f"needs more memory than there is: {error}") from None

    def _region(self, region: Region, arguments: Sequence[Array], values: Values) -> list[Array]:
        block = region.blocks[0]
        while True:
            values.update(zip(block.args, arguments, strict=True))
            end = self._block(block, values)
            match end:
                case cf.BranchOp():
                    block, passed = end.successor, end.arguments
                case cf.ConditionalBranchOp() if values[end.cond]:
                    block, passed = end.then_block, end.then_arguments
                case cf.ConditionalBranchOp():
                    block, passed = end.else_block, end.else_arguments
                case _ if end.successors:
                    raise UnsupportedOpError(f"'{op_name(end)}' {_UNKNOWN}", end)
                case _:
                    return [values[operand] for operand in end.operands]
            arguments = [values[operand] for operand in passed]

    def _block(self, block: Block, values: Values) -> Operation:
        if block not in self._last_uses:
            self._last_uses[block] = _last_uses(block)
        last_uses = self._last_uses[block]
        *ops, end = block.ops
        for op in ops:
            values.update(zip(op.results, self.run_op(op, values), strict=True))
            for value in last_uses.get(op, ()):
                del values[value]
        if not end.has_trait(IsTerminator, value_if_unregistered=False):
            raise UnsupportedOpError(f"'{op_name(end)}' {_UNKNOWN}", end)
        return end

    def _dry_op(self, op: Operation, values: Values) -> Sequence[Array]:
        blank = [operand for operand in op.operands if _is_blank(values[operand])]
        is_loop = op_name(op).startswith("linalg.")
        if not (blank or is_loop) or isinstance(op, func.CallOp | tensor.DimOp | ShapeOfOp):
            return self._op(op, values)
        match op:
            case cf.AssertOp():
                return []
            case tensor.ExtractOp():
                return [np.zeros((), dtype_of(op.result.type)).view(_Blank)]
            case tensor.InsertOp():
                return [values[op.dest].view(_Blank)]
            case _ if is_division(op) and (divisor := op.operands[1]) in blank:
                known = {op.operands[0]: values[op.operands[0]]}
                known[divisor] = np.ones_like(values[divisor])
                return [result.view(_Blank) for result in self._op(op, known)]
            case _ if _is_steered_by(op, blank):
                raise UnsupportedOpError(f"'{op_name(op)}' depends on more than sizes", op)
            case _:
                return [result.view(_Blank) for result in self._op(op, values)]

    def _op(self, op: Operation, values: Values) -> Sequence[Array]:
        operands = [values[operand] for operand in op.operands]
        if op not in self._kernels:
            structured = Structured.of(op) if op.results else None
            self._loops[op] = structured and Loop(structured, self._body_kernel)
            self._kernels[op] = scalar_kernel(op)
        if kernel := self._kernels[op]:
            if len(shapes := {array.shape for array in operands} - {()}) > 1:
                listed = " and ".join(sorted(map(format_shape, shapes)))
                raise ValueError(f"its operands have shapes {listed}")
            return [np.asarray(kernel(*operands))]
        if loop := self._loops[op]:
            if not self._shapes_only:
                return loop.run(values)
            loop.sizes(values)
            return [values[output] for output in loop.op.outputs]
        if isinstance(op, cf.AssertOp):
            check_assertion(op, *operands)
            return []
        if observer := self._observers.get(op):
            return observer(*operands) or []
        if isinstance(op, SplitAtOp):
            return np.split(operands[0], [int(operands[1])])
        if isinstance(op, tensor.PadOp):
            if any(index.first_use for index in op.region.block.args):
                raise UnsupportedOpError(f"'tensor.pad' with varying padding {_UNKNOWN}", op)
            self._block(op.region.block, values)
        if (result := run_tensor_op(op, values, op in self._in_place)) is not None:
            return [result]
        return self._control_flow(op, operands, values)

    def _control_flow(self, op: Operation, operands: list[Array], values: Values) -> list[Array]:
        match op:
            case func.CallOp():
                callee = self._functions.get(op.callee.string_value())
                if callee is None or callee.is_declaration:
                    raise UnsupportedOpError(f"'{op.name}' cannot run: {op.callee} has no body", op)
                return self._region(callee.body, operands, {})
            case scf.IfOp():
                region = op.true_region if operands[0] else op.false_region
                return self._region(region, [], values) if region.blocks else []
            case scf.ForOp():
                carried = [values[operand] for operand in op.iter_args]
                for number, argument in enumerate(op.body.block.args[1:]):
                    if (user := argument.get_user_of_unique_use()) and may_insert_in_place(user):
                        # One copy for the whole loop, and not one for each step.
                        self._in_place.add(user)
                        carried[number] = carried[number].copy()
                start, stop, step = values[op.lb], values[op.ub], values[op.step]
                for index in range(int(start), int(stop), int(step)):
                    carried = self._region(
                        op.body, [np.array(index, start.dtype), *carried], values
                    )
                return carried
            case scf.WhileOp():
                while True:
                    condition, *passed = self._region(op.before_region, operands, values)
                    if not condition:
                        return passed
                    operands = self._region(op.after_region, passed, values)
            case _:
                raise UnsupportedOpError(f"'{op_name(op)}' {_UNKNOWN}", op)

    def _body_kernel(self, op: Operation) -> ArrayFunction:
        if isinstance(op, tensor.ExtractOp):
            return element_at
        if (kernel := scalar_kernel(op)) is None:
            raise UnsupportedOpError(f"'{op_name(op)}' inside a linalg op {_UNKNOWN}", op)
        return kernel


def _is_blank(values: Array) -> bool:
    return isinstance(values, _Blank)


def _is_steered_by(op: Operation, data: Sequence[SSAValue]) -> bool:
    """Whether `data` decide a size, or whether an assertion is reached."""
    if isinstance(op, tensor.ReshapeOp):
        return op.shape in data
    if op.name.startswith("tensor.") and not isinstance(op, tensor.FromElementsOp):
        return any(isinstance(value.type, IndexType) for value in data)
    is_branch_on_data = op.regions and not all(is_tensor(value.type) for value in data)
    return bool(is_branch_on_data) and any(isinstance(inner, cf.AssertOp) for inner in op.walk())


def _last_uses(block: Block) -> dict[Operation, list[SSAValue]]:
    """Lists the block's values that can be freed after each op."""
    if block.parent is None or len(block.parent.blocks) > 1:
        return {}
    last: dict[SSAValue, Operation] = {}
    for op in block.ops:
        for inner in op.walk():
            last.update(
                (operand, op) for operand in inner.operands if operand.owner.parent is block
            )
    freed: dict[Operation, list[SSAValue]] = {}
    for value, op in last.items():
        freed.setdefault(op, []).append(value)
    return freed
