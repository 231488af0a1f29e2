"""Gives each loop of a function a kernel, or a place in the kernel before it."""

import math
from collections import Counter

import numpy as np
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import operands_of
from quantdialect.backends.iree.kernels.bodies import Bodies
from quantdialect.backends.iree.kernels.dispatches import Dispatcher, Handover
from quantdialect.backends.iree.kernels.formulas import Formula, tables_in
from quantdialect.backends.iree.kernels.kernel import MAX_BUFFERS, VectorKernel
from quantdialect.backends.iree.kernels.loops import Elementwise
from quantdialect.backends.iree.kernels.memory import Loops
from quantdialect.backends.iree.kernels.nests import Nest, NestOperand
from quantdialect.backends.iree.kernels.processors import Processor
from quantdialect.backends.iree.kernels.reductions import ReductionPlanner
from quantdialect.backends.iree.kernels.tensors import InRegisters, KernelTensors, is_movement
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.support.arrays import Array
from quantdialect.support.elements import is_integer


def use_kernels(module: ModuleOp, processor: Processor) -> None:
    """Leaves alone a function without quantized weights, whose loops IREE compiles well."""
    dispatcher = Dispatcher(module)
    for function in list(module.ops):
        if isinstance(function, func.FuncOp) and len(function.body.blocks) == 1:
            block = function.body.block
            if any(map(_has_integer_weights, block.ops)):
                _Planner(KernelTensors(processor)).run(block, dispatcher)


def _has_integer_weights(op: Operation) -> bool:
    structured = Structured.of(op) if op.results else None
    nest = Nest.of(op) if structured and structured.reductions else None
    operands = nest.operands if nest else []
    weights = (o for o in operands if is_integer(o.argument.type) and _is_constant(o.value))
    return len(operands) > 1 and any(weights)


def _is_constant(value: SSAValue) -> bool:
    op = defining_op(value)
    if op and is_movement(op) and not isinstance(op, tensor.PadOp | tensor.ConcatOp):
        return _is_constant(op.operands[0])
    return constant_value(value) is not None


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
        for op in list(block.ops):
            used = operands_of(op)
            if not varying.isdisjoint(used):
                varying.update(op.results)
            if is_movement(op) and not taken.isdisjoint(op.operands):
                self._tensors.follow(op)
                taken.update(op.results)
            elif not is_movement(op) and not varying.isdisjoint(op.results) and self._take(op):
                taken.update(op.results)
            else:
                ours = [value for value in used if value in taken]
                handovers += [Handover(op, value, self._tensors.plain(value)) for value in ours]
            # Those that have just finished run before this op.
            for kernel in reversed(self._tensors.finished):
                if anchors.setdefault(kernel, op) is not op:
                    break
        in_order = {kernel: anchors[kernel] for kernel in self._tensors.finished}
        dispatcher.dispatch(in_order, handovers)
        erase_unused(taken)

    def _take(self, op: Operation) -> bool:
        nest = None if isinstance(op, linalg.FillOp) else Nest.of(op)
        if nest is None or nest.buffers > MAX_BUFFERS:
            return False
        if not nest.structured.reductions:
            computed = self._join(nest) or self._start(nest)
        elif planned := ReductionPlanner(self._tensors, nest).plan():
            computed = InRegisters(*planned, shape_of(op.results[0].type), nest.output.indices)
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
    is_as_large = math.prod(shape_of(operand.value.type)) == math.prod(nest.sizes)
    return is_as_large and all(operand.axis_of(loop) is not None for loop in nest.parallel)


def _is_in_step(operand: NestOperand, loops: Array, computed: InRegisters) -> bool:
    return np.array_equal(operand.indices @ loops, computed.indices)


def _result(nest: Nest, kernel: VectorKernel, formula: Formula, loops: Array) -> InRegisters:
    return InRegisters(
        kernel, formula, shape_of(nest.output.value.type), nest.output.indices @ loops
    )
