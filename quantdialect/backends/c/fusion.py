"""Which tensors are stored, and which are computed where they are read."""

import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from quantdialect.backends.c.expressions import DataExpr, Expr, Reduction, nodes, nodes_of
from quantdialect.backends.c.indices import Quotient, flatten, index_of
from quantdialect.backends.c.memory import Buffer, Load, buffers_in
from quantdialect.backends.c.scalars import held_as
from quantdialect.backends.c.steps import Check, LoopNest, Step
from quantdialect.backends.c.tensors import LazyTensor, in_memory, new_buffer, splat
from quantdialect.builder.shapes import Shape
from quantdialect.support.diagnostics import describe_location, location_name, op_error, op_name

FEWEST_SAVED = 64
"""Bytes of RAM that are worth a copy, or computing something again."""

_MAX_NODES = 200
_MAX_QUOTIENTS = 8
_MAX_REDUCTIONS = 3
_MAX_WORK_TO_WIDEN = 4
_MAX_WORK_ON_CONSTANTS = 24


class Tensors:
    """
    The tensor of each value, and the steps that store some of them.

    A view, or something as cheap, is never stored. Anything else waits for its only reader, which
    computes it in place unless it would then do so more than once for an element.
    """

    def __init__(self, op: Operation, is_frugal: bool = False):
        self.op = op
        """The op that is being read."""
        self._is_frugal = is_frugal
        """Whether a small view is stored, so that its source need not outlive another layer."""
        self.steps: list[Step] = []
        self._outermost = self.steps
        self._tensors: dict[SSAValue, LazyTensor] = {}
        self._waiting: set[SSAValue] = set()
        self._impatient: list[SSAValue] = []
        """Those that wait only until the next tensor that is not cheap."""
        self._small_views: list[SSAValue] = []

    def define(self, value: SSAValue, tensor: LazyTensor) -> None:
        self._tensors[value] = tensor
        if _is_cheap(tensor):
            if self._is_frugal and _saved_by_storing(tensor) >= FEWEST_SAVED:
                self._small_views.append(value)
            return
        while self._impatient:
            self.often(self._impatient.pop())
        # Those that nothing reads from now on are dropped with the other unread layers.
        while self._small_views:
            view = self._small_views.pop()
            self._tensors[view] = self.stored(self._tensors[view])
        user = value.get_user_of_unique_use()
        block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
        if user is None or user.parent is not block or _is_large(tensor):
            self._tensors[value] = self.stored(tensor)
        else:
            self._waiting.add(value)
            # To wait longer keeps the sources alive, which pays only if they are the smaller.
            if not _widens(tensor):
                self._impatient.append(value)

    def once(self, value: SSAValue) -> LazyTensor:
        """Gives a value's tensor to a reader that needs each element once at most."""
        self._waiting.discard(value)
        return self._tensors[value]

    def often(self, value: SSAValue) -> LazyTensor:
        if value in self._waiting:
            self._tensors[value] = self.stored(self.once(value))
        return self._tensors[value]

    def part(self, value: SSAValue) -> LazyTensor:
        """Gives a value's tensor to a larger reader, stored first if its sources are larger."""
        shrinks = _saved_by_storing(self._tensors[value]) > 0
        return self.often(value) if shrinks else self.once(value)

    def shape(self, value: SSAValue) -> Shape:
        return self._tensors[value].shape

    def scalar(self, value: SSAValue) -> Expr:
        return self.often(value).at([])

    def stored(self, tensor: LazyTensor) -> LazyTensor:
        buffer = new_buffer(tensor.shape, tensor.element)
        self.write(tensor, buffer)
        return in_memory(buffer, tensor.shape, tensor.element)

    def write(self, tensor: LazyTensor, target: Buffer, address: Expr | None = None) -> None:
        """
        Stores a tensor. `address` is in terms of the tensor's axes. By default the tensor fills the
        buffer.
        """
        if address is None:
            address = flatten([index_of(axis) for axis in tensor.axes], tensor.shape)
        if tensor.size:
            names = tensor.layers or (self.layer_name,)
            self.steps.append(LoopNest(names, tensor.axes, target, address, tensor.value))

    def check(self, holds: Expr, complaint: str) -> None:
        """Makes the function fail here unless `holds`. What bounds prove costs nothing."""
        if holds.low:
            return
        if holds.high == 0 and self.steps is self._outermost:
            raise op_error(self.op, f"always fails: {complaint}")
        condition = new_buffer([], i1)
        self.write(splat([], i1, holds), condition)
        self.steps.append(Check(condition, self.layer_name, complaint))

    def computed(self, tensor: LazyTensor, sources: Sequence[LazyTensor]) -> LazyTensor:
        """Gives `tensor` the names of all the layers that are computed in it."""
        names = [name for source in sources if buffers_in(source.value) for name in source.layers]
        return replace(tensor, layers=tuple(dict.fromkeys([*names, self.layer_name])))

    @property
    def layer_name(self) -> str:
        place = describe_location(self.op.location) or op_name(self.op)
        return location_name(self.op.location) or os.path.basename(place)

    @contextmanager
    def inside(self, steps: list[Step]) -> Generator[None]:
        """Sends what is stored to the steps of a branch or a loop."""
        outer = self.steps, self._waiting, self._impatient, self._small_views
        self.steps, self._waiting, self._impatient, self._small_views = steps, set(), [], []
        yield
        self.steps, self._waiting, self._impatient, self._small_views = outer


def _saved_by_storing(tensor: LazyTensor) -> int:
    """The bytes of its sources, less its own."""
    own = new_buffer(tensor.shape, tensor.element).bytes
    return sum(buffer.bytes for buffer in buffers_in(tensor.value)) - own


def _widens(tensor: LazyTensor) -> bool:
    """Whether all that it reads has narrower elements than it has, or far fewer."""
    size = held_as(tensor.element)[0].itemsize
    read = buffers_in(tensor.value)
    return all(buffer.dtype.itemsize < size or buffer.size * 4 <= tensor.size for buffer in read)


def _is_large(tensor: LazyTensor) -> bool:
    parts = nodes([tensor.value])
    return (
        len(parts) > _MAX_NODES
        or sum(isinstance(part, Quotient) for part in parts) > _MAX_QUOTIENTS
        or sum(isinstance(part, Reduction) for part in parts) > _MAX_REDUCTIONS
    )


def _is_cheap(tensor: LazyTensor) -> bool:
    value = tensor.value
    if nodes_of(Reduction, value) or _is_large(tensor):
        return False
    loads = nodes_of(Load, value)
    guards = {node.condition for node in loads if node.condition}
    work = sum(isinstance(part, DataExpr) for part in nodes([value], guards))
    if not buffers_in(value):
        return work <= _MAX_WORK_ON_CONSTANTS
    is_view = len(loads) == 1 and work == 0
    return is_view or (work <= _MAX_WORK_TO_WIDEN and _widens(tensor))
