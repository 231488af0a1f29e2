"""
Where each tensor of a function is.

A kernel stores nothing until a reader asks, and then stores it as that reader needs it: in the
kernel's own order of axes, padded, and widened. So channels stay last from kernel to kernel, and
transposes, reshapes and slices only change strides.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.backends.iree.kernels.extents import Extent, are_fixed, divided, fixed, typical
from quantdialect.backends.iree.kernels.formulas import (
    Apply,
    Formula,
    Lookup,
    Number,
    VectorLoad,
    element_in,
)
from quantdialect.backends.iree.kernels.kernel import MAX_BUFFERS, Border, Store, VectorKernel
from quantdialect.backends.iree.kernels.loops import Concatenation, Elementwise
from quantdialect.backends.iree.kernels.memory import (
    DTYPES,
    KernelBuffer,
    View,
    strides_of,
)
from quantdialect.backends.iree.kernels.nests import fits_a_buffer, has_shape
from quantdialect.backends.iree.kernels.processors import Processor
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.structured import padding_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.rewriting.checked_sizes import CheckedSizes
from quantdialect.support.arrays import Array
from quantdialect.support.elements import without_repeats
from quantdialect.support.polynomials import product

_RESHAPES = (tensor.ExpandShapeOp, tensor.CollapseShapeOp, tensor.CastOp)


class StoredForm(NamedTuple):
    """A change of each element on its way to memory."""

    extension: str | None = None
    """The op that widens a byte to 16 bits."""
    flips_sign: bool = False

    def of(self, formula: Formula) -> Formula:
        if self.flips_sign:
            return Apply("arith.xori", [formula, Number(-128, "i8")], "i8")
        return Apply(self.extension, [formula], "i16") if self.extension else formula


AS_IT_IS = StoredForm()


class InRegisters(NamedTuple):
    """A tensor that a kernel has in its registers."""

    kernel: VectorKernel
    formula: Formula
    shape: tuple[Extent, ...]
    indices: Array
    """For each axis, how far a turn of each of the kernel's loops moves along it."""

    @property
    def order(self) -> list[int]:
        def innermost(axis: int) -> int:
            loops = enumerate(self.kernel.order)
            return max((n for n, loop in loops if self.indices[axis, loop]), default=-1)

        return sorted(range(len(self.shape)), key=innermost)

    def can_be_stored(self, order: Sequence[int]) -> bool:
        """Whether the lanes would lie side by side."""
        strides = np.array(strides_of(self.shape, order), object) @ self.indices
        return all(strides[loop] == 1 for loop in self.kernel.order[-1:])

    def reshaped(self, shape: tuple[Extent, ...]) -> "InRegisters | None":
        """Gives the tensor another shape, or None if a loop would run along two axes."""
        flat: list[Extent] = (np.array(strides_of(self.shape), object) @ self.indices).tolist()
        indices = np.zeros((len(shape), len(flat)), object)
        for loop in self.kernel.order:
            reach = flat[loop] * self.kernel.sizes[loop]
            for axis, stride in enumerate(strides_of(shape)):
                if (step := divided(flat[loop], stride)) and divided(stride * shape[axis], reach):
                    indices[axis, loop] = step
            if not any(indices[:, loop]):
                return None
        reshaped = self._replace(shape=shape, indices=indices)
        return reshaped if reshaped.can_be_stored(reshaped.order) else None


def is_movement(op: Operation, sizes: CheckedSizes) -> bool:
    """Whether `KernelTensors` sees through the op."""
    if len(op.results) != 1 or op in sizes.unproven or not has_shape(sizes, op.results[0]):
        return False
    if isinstance(op, tensor.PadOp):
        amounts = [*op.static_low.get_values(), *op.static_high.get_values()]
        is_uniform = constant_value(padding_of(op)) is not None or _scalar_tensor(op) is not None
        return fits_a_buffer(sizes, op.source) and min(amounts, default=0) >= 0 and is_uniform
    if isinstance(op, tensor.ConcatOp):
        return len(op.operands) < MAX_BUFFERS and all(fits_a_buffer(sizes, x) for x in op.operands)
    is_view = isinstance(op, (*_RESHAPES, linalg.TransposeOp, tensor.ExtractSliceOp))
    return is_view and has_shape(sizes, op.operands[0])


def _scalar_tensor(op: tensor.PadOp) -> SSAValue | None:
    """The tensor that holds a padding which is known only at run time."""
    source = defining_op(padding_of(op))
    is_outside = isinstance(source, tensor.ExtractOp) and source.parent is op.parent
    return source.operands[0] if source and is_outside and len(source.operands) == 1 else None


class KernelTensors:
    def __init__(self, processor: Processor, sizes: CheckedSizes):
        self.processor, self.sizes = processor, sizes
        self.computed: dict[SSAValue, InRegisters] = {}
        self.finished: dict[VectorKernel, None] = {}
        """The kernels that something reads, in an order to run them in. Nothing more joins them."""
        self._views: dict[tuple[SSAValue, StoredForm], View] = {}

    def shape(self, value: SSAValue) -> tuple[Extent, ...]:
        shape = self.sizes.shape(value)
        assert shape is not None
        return shape

    def follow(self, op: Operation) -> None:
        """Notes a transpose or a reshape of what a kernel computes."""
        if (source := self.computed.get(op.operands[0])) is None:
            return
        shape = self.shape(op.results[0])
        if isinstance(op, linalg.TransposeOp):
            indices = source.indices[list(op.permutation.get_values())]
            self.computed[op.results[0]] = source._replace(shape=shape, indices=indices)
        elif isinstance(op, _RESHAPES) and (reshaped := source.reshaped(shape)):
            self.computed[op.results[0]] = reshaped

    def finish(self, kernel: VectorKernel) -> None:
        self.finished.setdefault(kernel)

    def view(self, value: SSAValue, form: StoredForm = AS_IT_IS) -> View:
        if (value, form) not in self._views:
            self._views[value, form] = self._find(value, form)
        return self._views[value, form]

    def plain(self, value: SSAValue) -> View:
        """Gives a view of the value in row-major order, as IREE's own kernels read it."""
        order = range(len(shape_of(value.type)))
        computed = self.computed.get(value)
        if computed and computed.can_be_stored(order) and not self.view(value).is_plain:
            return self._store(computed, AS_IT_IS, order)
        view = self.view(value)
        return view if view.is_plain else self.rearranged(view, order)

    def rearranged(self, view: View, order: Sequence[int]) -> View:
        values = view.array() if are_fixed(*view.shape) else None
        if values is not None and view.buffer.element in DTYPES:
            moved = np.broadcast_to(values, [*map(fixed, view.shape)]).transpose(order)
            return View.whole(View.of_array(moved, view.buffer.element).buffer, view.shape, order)
        return self.copied(view, order)

    def copied(self, view: View, order: Sequence[int]) -> View:
        return self._store(self._copy(view, order), AS_IT_IS, order)

    def with_innermost(self, view: View, axis: int) -> View:
        return self.rearranged(view, [*(other for other in view.order if other != axis), axis])

    def _find(self, value: SSAValue, form: StoredForm) -> View:
        if computed := self.computed.get(value):
            return self._store(computed, form, computed.order)
        op, shape = defining_op(value), self.shape(value)
        if op is None or not is_movement(op, self.sizes):
            if form == AS_IT_IS:
                return View.whole(_buffer_of(value, product(shape)), shape)
            copy = self._copy_of(value)
            return self._store(copy, form, copy.order)
        if isinstance(op, tensor.PadOp):
            return self._padded(op, form)
        if isinstance(op, tensor.ConcatOp):
            parts = [self.view(operand, form) for operand in op.operands]
            return self._joined(parts, op.dim.value.data, shape)
        source = self.view(op.operands[0], form)
        if isinstance(op, linalg.TransposeOp):
            return source.transposed(op.permutation.get_values())
        if isinstance(op, tensor.ExtractSliceOp):
            source = source.sliced(*self.sizes.ranges(op) or ())
        if view := source.reshaped(shape):
            return view
        return View.whole(self.rearranged(source, range(len(source.shape))).buffer, shape)

    def _copy_of(self, value: SSAValue) -> InRegisters:
        view = self.view(value)
        return self._copy(view, view.order)

    def _copy(self, view: View, order: Sequence[int]) -> InRegisters:
        loops = tuple(axis for axis in order if view.shape[axis] != 1)
        indices = np.diag(np.array([size != 1 for size in view.shape], np.int64))
        kernel = Elementwise(self.processor, view.shape, loops)
        return InRegisters(
            kernel, VectorLoad(view.indexed(indices, view.shape)), view.shape, indices
        )

    def _padded(self, op: tensor.PadOp, form: StoredForm) -> View:
        source = self.computed.get(op.source) or self._copy_of(op.source)
        padding: Formula
        if (number := constant_value(padding_of(op))) is not None:
            padding = Number(number.item(), element_in(source.formula))
        else:
            # The producer may run before the padding is known, so a copy does the padding.
            scalar = _scalar_tensor(op)
            assert scalar is not None
            padding, source = Lookup(self.view(scalar), []), self._copy_of(op.source)
        shape, low = self.shape(op.result), op.static_low.get_values()
        formula, steps = form.of(source.formula), [1] * len(shape)
        whole = View.whole(KernelBuffer(element_in(formula), product(shape)), shape, source.order)
        starts, sizes = list[Extent]([0] * len(shape)), list(shape)
        for axis in source.order:
            end = low[axis] + source.shape[axis]
            for start, size in ((0, low[axis]), (end, shape[axis] - end)):
                starts[axis], sizes[axis] = start, size
                if size:
                    border = Border(form.of(padding), whole.sliced(starts, sizes, steps))
                    source.kernel.borders.append(border)
            starts[axis], sizes[axis] = low[axis], source.shape[axis]
        self._write(source, formula, inside := whole.sliced(starts, sizes, steps))
        if number is not None and number == (-128 if form.flips_sign else 0) and are_fixed(*shape):
            whole.buffer.nonzero = inside
        return whole

    def _joined(self, parts: Sequence[View], axis: int, shape: Sequence[Extent]) -> View:
        order = max(parts, key=lambda part: typical(part.shape[axis])).order
        whole = View.whole(KernelBuffer(parts[0].buffer.element, product(shape)), shape, order)
        starts, copies = list[Extent]([0] * len(shape)), [self._copy(part, order) for part in parts]
        for copy in copies:
            place = whole.sliced(starts, copy.shape, [1] * len(shape))
            copy.kernel.stores.append(Store(copy.formula, place))
            starts[axis] += copy.shape[axis]
        self.finish(Concatenation(self.processor, (), (), [copy.kernel for copy in copies]))
        return whole

    def _store(self, computed: InRegisters, form: StoredForm, order: Sequence[int]) -> View:
        formula = form.of(computed.formula)
        buffer = KernelBuffer(element_in(formula), product(computed.shape))
        view = View.whole(buffer, computed.shape, order)
        self._write(computed, formula, view)
        return view

    def _write(self, computed: InRegisters, formula: Formula, view: View) -> None:
        kernel = computed.kernel
        kernel.stores.append(Store(formula, view.indexed(computed.indices, kernel.sizes)))
        self.finish(kernel)


def _buffer_of(value: SSAValue, size: Extent) -> KernelBuffer:
    if (values := constant_value(value)) is not None:
        distinct = without_repeats(values)
        values = (
            np.broadcast_to(distinct.reshape(1), values.size)
            if distinct.size == 1
            else values.ravel()
        )
    return KernelBuffer(str(element_of(value.type)), size, value, values)
