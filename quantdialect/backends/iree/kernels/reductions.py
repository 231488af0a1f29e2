"""Which kernel a reduction gets, and how its operands must lie for that."""

import math
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.backends.iree.kernels.bodies import Bodies
from quantdialect.backends.iree.kernels.depthwise import MAX_COLUMN, Depthwise
from quantdialect.backends.iree.kernels.extents import are_fixed, fixed, typical
from quantdialect.backends.iree.kernels.formulas import (
    EXTENSIONS,
    Apply,
    Formula,
    Number,
    Total,
    VectorLoad,
    element_in,
    operation,
)
from quantdialect.backends.iree.kernels.kernel import VectorKernel
from quantdialect.backends.iree.kernels.memory import DTYPES, KernelBuffer, Loops, View, bits_of
from quantdialect.backends.iree.kernels.nests import Nest, NestOperand
from quantdialect.backends.iree.kernels.processors import DotStep
from quantdialect.backends.iree.kernels.products import Products, runs_of
from quantdialect.backends.iree.kernels.tensors import KernelTensors, StoredForm
from quantdialect.backends.iree.kernels.unpacked_products import UnpackedProducts
from quantdialect.backends.iree.kernels.vector_reductions import IDENTITIES, ReductionInLanes
from quantdialect.backends.iree.kernels.winograd import Patches, TransformedInput, Winograd
from quantdialect.support.arrays import Array
from quantdialect.support.elements import largest_absolute_sum
from quantdialect.support.polynomials import product

_MIN_RUN = 8
MAX_FLOAT_WEIGHTS = 1 << 16
_MIN_COLUMNS_IN_A_GROUP = 4
_MAX_FLOATS_IN_A_LANE = 2048
"""A longer float sum would drift, so the engine's own route splits it."""

Planned = tuple[VectorKernel, Formula]
"""A kernel, and the result of its reduction."""


@dataclass
class ReductionPlanner:
    tensors: KernelTensors
    nest: Nest

    def plan(self) -> Planned | None:
        nest = self.nest
        if (accumulation := nest.structured.accumulation()) is None:
            return None
        combine, term = accumulation
        if combine.name not in IDENTITIES:
            return None
        bodies = Bodies(self.tensors, nest)
        start = bodies.argument(nest.output)
        is_integer_sum = combine.name == "arith.addi" and term.type == i32
        planned = self._products(bodies, term) if is_integer_sum else None
        planned = planned or self._loops(bodies, combine.name, term)
        if planned is None:
            return None
        kernel, total = planned
        return kernel, Apply(combine.name, [start, total], element_in(total))

    def _products(self, bodies: Bodies, term: SSAValue) -> Planned | None:
        step = bodies.formula(term)
        if not isinstance(step, Apply) or step.name != "arith.muli":
            return None
        if not are_fixed(*(self.nest.sizes[loop] for loop in self.nest.reduced)):
            return None
        for x, other in (step.operands, step.operands[::-1]):
            if not (isinstance(x, Apply) and x.name in EXTENSIONS):
                continue
            operand, weights = bodies.operand_of(x.operands[0]), _numbers(other)
            kind = (x.name, element_in(x.operands[0]))
            is_narrow = kind[1] == "i8" or kind == ("arith.extsi", "i16")
            if operand and is_narrow and weights is not None and weights.itemsize <= 2:
                weights = weights.reshape(weights.shape or [1] * len(self.nest.sizes))
                dense = self._dense(operand, *kind, weights)
                return dense or self._depthwise(operand, x.name, weights)
        return None

    def _depthwise(self, operand: NestOperand, extension: str, weights: Array) -> Planned | None:
        nest, processor = self.nest, self.tensors.processor
        channels = [loop for loop in nest.parallel if weights.shape[loop] > 1]
        channel = max(channels, key=lambda loop: typical(nest.sizes[loop]), default=None)
        element, is_signed = str(operand.argument.type), extension == "arith.extsi"
        step, form = self._step(element, is_signed, weights)
        if channel is None or not (processor.multiplies_slowly or step is processor.bytes):
            return None
        view = self.tensors.view(operand.value, form._replace(extension=None))
        axis = operand.axis_of(channel)
        if axis is not None and nest.seen(operand, view).strides[channel] not in (0, 1):
            view = self.tensors.with_innermost(view, axis)
        x = nest.seen(operand, view)
        taps = _as_they_lie(nest.reduced, x)
        down, across = (taps, ()) if len(taps) < 2 else (taps[:-1], taps[-1:])
        if math.prod(fixed(nest.sizes[loop]) for loop in down) > MAX_COLUMN:
            return None
        shape = [
            fixed(nest.sizes[n]) if n in taps else size for n, size in enumerate(weights.shape)
        ]
        weights = np.broadcast_to(weights, shape)
        order = (*(loop for loop in nest.parallel if loop != channel), channel)
        signed = is_signed != form.flips_sign
        kernel = Depthwise(processor, nest.sizes, order, step, x, signed, weights, down, across)
        return kernel, self._total(weights, element, form, is_signed)

    def _step(self, element: str, is_signed: bool, weights: Array) -> tuple[DotStep, StoredForm]:
        processor = self.tensors.processor
        if (step := processor.bytes) and element == "i8" and weights.itemsize == 1:
            return step, StoredForm(flips_sign=is_signed != step.has_signed_input)
        extension = "arith.extsi" if is_signed else "arith.extui"
        return processor.words, StoredForm(extension if element == "i8" else None)

    def _total(self, weights: Array, element: str, form: StoredForm, is_signed: bool) -> Formula:
        """The sum of products, less what it gains where flipping the sign moves every input."""
        reduced = self.nest.reduced
        total = Total("i32", largest_absolute_sum(weights, reduced) << bits_of(element))
        if not form.flips_sign:
            return total
        excess = weights.sum(reduced, np.int64, keepdims=True) * (128 if is_signed else -128)
        table = View.of_array(excess.astype(np.int32), "i32")
        seen = table.indexed(np.diag(np.array(excess.shape) > 1), self.nest.sizes)
        return operation("subi", total, VectorLoad(seen))

    def _dense(
        self, operand: NestOperand, extension: str, element: str, weights: Array
    ) -> Planned | None:
        nest, processor = self.nest, self.tensors.processor
        columns = [loop for loop in nest.parallel if not operand.indices[:, loop].any()]
        columns = [loop for loop in columns if are_fixed(nest.sizes[loop])]
        if not columns:
            return None
        column = max(reversed(columns), key=lambda loop: typical(nest.sizes[loop]))
        others = [loop for loop in nest.parallel if loop != column]
        groups = tuple(loop for loop in others if weights.shape[loop] > 1)
        rows = tuple(loop for loop in others if loop not in groups)
        if groups and fixed(nest.sizes[column]) < _MIN_COLUMNS_IN_A_GROUP:
            return None
        shape = [1 if loop in rows else fixed(size) for loop, size in enumerate(nest.sizes)]
        weights, is_signed = np.broadcast_to(weights, shape), extension == "arith.extsi"
        common = processor, nest.sizes, (*rows, *groups, column)
        step, form = self._step(element, is_signed, weights)
        total = self._total(weights, element, form, is_signed)
        if form.extension and not groups:
            x, reduced = self._input(operand, StoredForm(), 1)
            if patches := Patches.of(x, is_signed, weights, rows, reduced):
                transformed = KernelBuffer("i16", patches.count * patches.stride)
                self.tensors.finish(TransformedInput(processor, (), (), patches, transformed))
                step = replace(step, half_intrinsic=None)
                return Winograd(*common, step, x, weights, (), reduced, patches, transformed), total
        x, reduced = self._input(operand, form, step.depth)
        return Products(*common, step, x, weights, groups, reduced), total

    def _input(self, operand: NestOperand, form: StoredForm, depth: int) -> tuple[View, Loops]:
        """The input with long runs that a step may read past, and the loops along those runs."""
        nest, tensors = self.nest, self.tensors
        view = tensors.view(operand.value, form)

        def run(view: View) -> int:
            x = nest.seen(operand, view)
            return runs_of(x, _as_they_lie(nest.reduced, x))[-1][0]

        for loop in nest.reduced:
            if (axis := operand.axis_of(loop)) is not None and fixed(nest.sizes[loop]) > run(view):
                view = tensors.with_innermost(view, axis)
        if run(view) % depth:
            if view.buffer.value is not None or view.buffer.constant is not None:
                view = tensors.copied(view, view.order)
            view.buffer.slack = max(view.buffer.slack, depth)
        x = nest.seen(operand, view)
        return x, _as_they_lie(nest.reduced, x)

    def _loops(self, bodies: Bodies, combine: str, term: SSAValue) -> Planned | None:
        nest, processor = self.nest, self.tensors.processor
        views = [bodies.seen(operand) for operand in nest.operands]
        varying = [view for view in views if view.buffer.constant is None]
        if not varying or any(_is_large_float_weight(view, nest.reduced) for view in views):
            return None
        count = product(nest.sizes[loop] for loop in nest.reduced)
        # A sum of a dynamic count is added in pieces.
        terms = count if isinstance(count, int) else 0
        most = _MAX_FLOATS_IN_A_LANE if combine == "arith.addf" else math.inf
        total = Total(str(term.type))

        # The lanes go where the inputs lie side by side: along results if they can, or else along
        # the terms. Failing both, an operand is copied to lie that way.
        plain = [loop for loop in nest.parallel if not self._slides(loop)]
        adjacent = [
            loop for loop in plain if max(typical(view.strides[loop]) for view in varying) == 1
        ]
        reduced = _as_they_lie(nest.reduced, varying[0])
        has_run = _has_run(views, reduced, _MIN_RUN if nest.parallel else 2)
        if not adjacent and (len(varying) == 1 or not plain) and has_run:
            if terms > most * 2 * processor.lanes:
                return None
            loops = nest.sizes, nest.parallel, reduced
            return UnpackedProducts(processor, *loops, combine, bodies.formula(term)), total
        if terms > most or not nest.parallel:
            return None
        lanes = [*nest.parallel, *plain, *adjacent][-1]
        for operand, view in zip(nest.operands, views, strict=True):
            if view.strides[lanes] not in (0, 1) and (axis := operand.axis_of(lanes)) is not None:
                bodies.put_innermost(operand, axis)
        order = (*(loop for loop in nest.parallel if loop != lanes), lanes)
        loops = nest.sizes, order, reduced
        return ReductionInLanes(processor, *loops, combine, bodies.formula(term)), total

    def _slides(self, loop: int) -> bool:
        """Whether the loop moves a window."""
        operands = self.nest.operands
        return any(o.indices[:, loop].any() and o.axis_of(loop) is None for o in operands)


def _as_they_lie(loops: Loops, view: View) -> Loops:
    return tuple(sorted(loops, key=lambda loop: -typical(view.strides[loop]) or -math.inf))


def _is_large_float_weight(view: View, reduced: Loops) -> bool:
    """Whether it is a large constant of floats, which IREE packs and multiplies by faster."""
    buffer = view.buffer
    is_weight = buffer.constant is not None and all(view.strides[loop] for loop in reduced)
    return is_weight and buffer.element.startswith("f") and typical(buffer.size) > MAX_FLOAT_WEIGHTS


def _has_run(views: list[View], reduced: Loops, least: int) -> bool:
    runs = [view.runs(reduced)[-1] for view in views if reduced]
    return bool(runs) and all(typical(size) >= least and stride in (0, 1) for size, stride in runs)


def _numbers(formula: Formula) -> Array | None:
    """The weights that a factor stands for, in the narrowest type that holds them."""
    if element_in(formula) == "i1":
        return None
    match formula:
        case Number(number, element) if element in DTYPES:
            values = np.array(int(number))
        case VectorLoad(view):
            values = view.array()
        case Apply("arith.extsi", [source]):
            values = _numbers(source)
        case Apply("arith.extui", [source]):
            codes, element = _numbers(source), element_in(source)
            values = None if codes is None else codes.astype(f"u{bits_of(element) // 8}")
        case Apply("arith.andi", [source, Number(mask)]):
            codes = _numbers(source)
            values = None if codes is None else codes & np.int64(mask)
        case _:
            return None
    if values is None:
        return None
    reach = max(-int(values.min()), int(values.max()) + 1)
    return values.astype(np.min_scalar_type(-reach), copy=False)
