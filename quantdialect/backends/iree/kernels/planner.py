"""Gives each loop of a function a kernel, or a place in the kernel before it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from xdsl.dialects import cf, func, tensor
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.windows import sliding_axes
from quantdialect.backends.iree.engine import marked_failure
from quantdialect.backends.iree.kernels.bodies import Bodies
from quantdialect.backends.iree.kernels.dispatches import Dispatcher, Handover
from quantdialect.backends.iree.kernels.extents import typical
from quantdialect.backends.iree.kernels.formulas import Formula, tables_in
from quantdialect.backends.iree.kernels.kernel import MAX_BUFFERS, VectorKernel
from quantdialect.backends.iree.kernels.loops import Elementwise
from quantdialect.backends.iree.kernels.memory import Loops
from quantdialect.backends.iree.kernels.nests import Nest, NestOperand
from quantdialect.backends.iree.kernels.processors import Processor
from quantdialect.backends.iree.kernels.reductions import MAX_FLOAT_WEIGHTS, ReductionPlanner
from quantdialect.backends.iree.kernels.tensors import InRegisters, KernelTensors, is_movement
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.rewriting.checked_sizes import CheckedSizes
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import is_integer
from quantdialect.support.polynomials import product


def use_kernels(module: ModuleOp, processor: Processor) -> None:
    """Leaves alone a function without quantized weights, whose loops IREE compiles well."""
    dispatcher = Dispatcher(module)
    for function in list(module.ops):
        if isinstance(function, func.FuncOp) and len(function.body.blocks) == 1:
            sizes = CheckedSizes(block := function.body.block)
            if _has_integer_weights(block, sizes):
                _Planner(KernelTensors(processor, sizes)).run(block, dispatcher)


def gets_kernels(function: func.FuncOp) -> bool:
    """Whether it does, and they leave IREE no large convolution of floats."""
    block, *others = function.body.blocks
    if others or not _has_integer_weights(block, sizes := CheckedSizes(block)):
        return False
    return not any(
        not is_integer(weights.argument.type)
        and typical(product(weights.shape)) > MAX_FLOAT_WEIGHTS
        and sliding_axes(nest.structured, 0)
        for nest, weights in _weights_in(block, sizes)
    )


def _has_integer_weights(block: Block, sizes: CheckedSizes) -> bool:
    return any(is_integer(weights.argument.type) for _, weights in _weights_in(block, sizes))


def _weights_in(block: Block, sizes: CheckedSizes) -> Iterator[tuple[Nest, NestOperand]]:
    """Yields the constants of each sum of products that has the form that kernels run."""

    def is_constant(value: SSAValue) -> bool:
        op = defining_op(value)
        if op and is_movement(op, sizes) and not isinstance(op, tensor.PadOp | tensor.ConcatOp):
            return is_constant(op.operands[0])
        return constant_value(value) is not None

    for op in block.ops:
        structured = Structured.of(op) if op.results else None
        nest = Nest.of(op, sizes) if structured and structured.reductions else None
        if nest and len(nest.operands) > 1:
            yield from ((nest, operand) for operand in nest.operands if is_constant(operand.value))


class _Planner:
    def __init__(self, tensors: KernelTensors):
        self._tensors = tensors
        self._joined = Counter[VectorKernel]()
        self._numbers: dict[VectorKernel, int] = {}

    def run(self, block: Block, dispatcher: Dispatcher) -> None:
        # IREE computes whatever depends on no argument once, when the module loads.
        varying: set[SSAValue] = set(block.args)
        taken: set[SSAValue] = set()
        handovers: list[Handover] = []
        anchors: dict[VectorKernel, Operation] = {}
        sizes = self._tensors.sizes
        for op in list(block.ops):
            used = operands_of(op)
            if not varying.isdisjoint(used):
                varying.update(op.results)
            if op.results and sizes.number(op.results[0]) is not None:
                continue
            moves = is_movement(op, sizes)
            if moves and not taken.isdisjoint(op.operands):
                self._tensors.follow(op)
                taken.update(op.results)
            elif not moves and not varying.isdisjoint(op.results) and self._take(op):
                taken.update(op.results)
            else:
                ours = [value for value in used if value in taken]
                handovers += [Handover(op, value, self._tensors.plain(value)) for value in ours]
            # Those that have just finished run before this op.
            for kernel in reversed(self._tensors.finished):
                if anchors.setdefault(kernel, op) is not op:
                    break
        in_order = {kernel: anchors[kernel] for kernel in self._tensors.finished}
        dispatcher.dispatch(in_order, handovers, sizes)
        for check in sizes.prologue.ops:
            if isinstance(check, cf.AssertOp):
                check.msg = StringAttr(marked_failure(op_error(check, f"failed: {check.msg.data}")))
        sizes.share()
        erase_unused([*taken, *(op.result for op in block.ops if isinstance(op, tensor.DimOp))])

    def _take(self, op: Operation) -> bool:
        nest = None if isinstance(op, linalg.FillOp) else Nest.of(op, self._tensors.sizes)
        if nest is None or nest.buffers > MAX_BUFFERS:
            return False
        if not nest.structured.reductions:
            computed = self._join(nest) or self._start(nest)
        elif planned := ReductionPlanner(self._tensors, nest).plan():
            computed = InRegisters(*planned, nest.output.shape, nest.output.indices)
        else:
            return False
        self._tensors.computed[op.results[0]] = computed
        self._joined[computed.kernel] += nest.buffers
        self._numbers.setdefault(computed.kernel, len(self._numbers))
        return True

    def _join(self, nest: Nest) -> InRegisters | None:
        """Computes the loop in a kernel that has one of its operands in registers."""
        tensors = self._tensors
        for host in sorted(nest.operands, key=self._age, reverse=True):
            source = tensors.computed.get(host.value)
            if source is None or source.kernel in tensors.finished or not _covers(nest, host):
                continue
            if self._joined[source.kernel] + nest.buffers > MAX_BUFFERS:
                continue
            kernel, loops = source.kernel, host.indices.T @ source.indices
            bodies = Bodies(tensors, nest, loops, kernel.sizes)
            for operand in nest.operands:
                other = tensors.computed.get(operand.value)
                if other and other.kernel is kernel and _is_in_step(operand, loops, other):
                    bodies.arguments[operand.argument] = other.formula
            formula = bodies.formula(nest.structured.yielded[0])
            # Reading another operand from memory may have needed this very kernel to finish.
            return None if kernel in tensors.finished else _result(nest, kernel, formula, loops)
        return None

    def _age(self, operand: NestOperand) -> int:
        computed = self._tensors.computed.get(operand.value)
        return self._numbers[computed.kernel] if computed else -1

    def _start(self, nest: Nest) -> InRegisters:
        bodies = Bodies(self._tensors, nest)
        kernel = Elementwise(self._tensors.processor, nest.sizes, self._order(nest, bodies))
        loops = np.eye(len(nest.sizes), dtype=np.int64)
        return _result(nest, kernel, bodies.formula(nest.structured.yielded[0]), loops)

    def _order(self, nest: Nest, bodies: Bodies) -> Loops:
        """The loops as they lie in an operand, so that channels that come last stay last."""
        for operand in nest.operands:
            if _covers(nest, operand) and splat_of(operand.value) is None:
                return tuple(loop for loop in bodies.seen(operand).order if loop in nest.parallel)
        for table in tables_in(nest.structured.body):
            if len(shape_of(table.type)) == len(nest.sizes):
                axes = nest.structured.maps[-1].results
                loops = (plain_loop(axes[axis]) for axis in self._tensors.view(table).order)
                return tuple(loop for loop in loops if loop is not None and loop in nest.parallel)
        return nest.parallel


def _covers(nest: Nest, operand: NestOperand) -> bool:
    """Whether the loops read each element of the operand once."""
    is_as_large = product(operand.shape) == product(nest.sizes)
    return is_as_large and all(operand.axis_of(loop) is not None for loop in nest.parallel)


def _is_in_step(operand: NestOperand, loops: Array, computed: InRegisters) -> bool:
    return np.array_equal(operand.indices @ loops, computed.indices)


def _result(nest: Nest, kernel: VectorKernel, formula: Formula, loops: Array) -> InRegisters:
    return InRegisters(kernel, formula, nest.output.shape, nest.output.indices @ loops)
