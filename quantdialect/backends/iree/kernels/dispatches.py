"""Planned kernels as executables, and the ops that call them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    UnregisteredOp,
    f32,
    f64,
    i32,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def
from xdsl.printer import Printer

from quantdialect.backends.iree.kernels.chains import Link, chains_in
from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.kernel import MAX_BINDINGS, VectorKernel
from quantdialect.backends.iree.kernels.memory import KernelBuffer, View, bits_of
from quantdialect.builder.emitter import Emitter, dynamic_sizes, static_shape
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC, is_static, shape_of
from quantdialect.rewriting.checked_sizes import CheckedSizes
from quantdialect.support.polynomials import Polynomial

SMALL_KERNELS = "small_kernels"
"""Marks a dispatch whose kernels each take less time than threads need to share one."""
_DispatchOp = UnregisteredOp.with_name("flow.dispatch")
_ReshapeOp = UnregisteredOp.with_name("flow.tensor.reshape")


@irdl_op_definition
class ExecutableOp(IRDLOperation):
    """Holds an executable of IREE's, with all that follows its name as text."""

    name = "stream.executable"

    source = prop_def(StringAttr)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.source.data}")


class Handover(NamedTuple):
    """An op that stays with IREE, and a value that it now gets from a kernel."""

    op: Operation
    value: SSAValue
    view: View


class Dispatcher:
    def __init__(self, module: ModuleOp):
        self._module = module
        self._names: dict[str, str] = {}

    def dispatch(
        self,
        kernels: Mapping[VectorKernel, Operation],
        handovers: Sequence[Handover],
        sizes: CheckedSizes,
    ) -> None:
        """Emits each kernel before the op that it maps to, and leaves out what nothing reads."""
        handed_over = {handover.view.buffer for handover in handovers}
        needed = {*handed_over}
        links: list[Link] = []
        for kernel in reversed(list(kernels)):
            if outputs := kernel.keep_only(needed):
                kernel.shorten()
                for code in _codes(kernel, outputs):
                    links.append(Link(kernel, code))
                    needed.update(code.inputs)
        for last, code in chains_in(links[::-1], handed_over):
            kind = last.kernel.kind if code is last.code else "chain"
            op = self.call(Emitter.before(kernels[last.kernel]), kind, code, sizes)
            if last.is_small:
                op.attributes[SMALL_KERNELS] = UnitAttr()
        for op, value, view in handovers:
            emit = Emitter.before(op)
            tensor = _tensor(emit, view.buffer)
            tensor = (
                emit.corner(tensor, [sizes.size(view.buffer.size)]) if view.buffer.slack else tensor
            )
            tensor = _shaped_as(emit, tensor, view.buffer.size, value, sizes)
            for inner in op.walk():
                inner.operands = [tensor if old is value else old for old in inner.operands]

    def _name(self, kind: str, code: Code) -> str:
        """Kernels with the same code are compiled once."""
        text = code.executable("")
        if text not in self._names:
            self._names[text] = f"kernel_{len(self._names)}_{kind}"
            source = StringAttr(code.executable(self._names[text]))
            self._module.body.block.add_op(ExecutableOp.create(properties={"source": source}))
        return self._names[text]

    def call(
        self, emit: Emitter, kind: str, code: Code, sizes: CheckedSizes | None = None
    ) -> Operation:
        """
        Emits one dispatch, whose results become the values of the code's outputs. Code for fixed
        sizes needs no `sizes`.
        """
        name, sizes = self._name(kind, code), sizes or CheckedSizes(Block())
        inputs = [_tensor(emit, buffer) for buffer in code.inputs]
        lengths = [sizes.size(buffer.size + buffer.slack) for buffer in code.outputs]
        pairs = zip(code.outputs, static_shape(lengths), strict=True)
        types = [TensorType(_element(buffer), [length]) for buffer, length in pairs]
        unknowns = [sizes.index(Polynomial.unknown(number)) for number in code.unknowns]
        dimensions = [size for buffer in code.inputs for size in _own_sizes(emit, buffer, sizes)]
        operands = [unknowns, [*inputs, *unknowns], dimensions, dynamic_sizes(lengths)]
        properties: dict[str, Attribute] = {
            "entry_points": ArrayAttr([SymbolRefAttr(name, [name])]),
            "operandSegmentSizes": DenseArrayBase.from_list(i32, [*map(len, operands)]),
            "tied_operands": ArrayAttr([IntegerAttr(-1, IndexType())] * len(types)),
        }
        op = _DispatchOp.create(
            operands=[*chain(*operands)], result_types=types, properties=properties
        )
        for buffer, result in zip(code.outputs, emit.insert(op).results, strict=True):
            buffer.value = result
        return op


def _codes(kernel: VectorKernel, outputs: Sequence[KernelBuffer]) -> Iterator[Code]:
    """A kernel with more readers than one dispatch can serve runs again for the others."""
    code = kernel.code(outputs)
    if len(code.inputs) + len(outputs) <= MAX_BINDINGS or len(outputs) == 1:
        yield code
        return
    for half in (outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]):
        part = copy(kernel)
        yield from _codes(part, part.keep_only({*half}))


def _dimensions(value: SSAValue, shape: Sequence[Extent], sizes: CheckedSizes) -> list[SSAValue]:
    """IREE's ops take a value for each dynamic size of a tensor."""
    axes = zip(shape_of(value.type), shape, strict=True)
    return [sizes.index(size) for stated, size in axes if stated == DYNAMIC]


def _own_sizes(emit: Emitter, buffer: KernelBuffer, sizes: CheckedSizes) -> list[SSAValue]:
    value = _tensor(emit, buffer)
    if isinstance(value, BlockArgument) or is_static(value.type):
        # IREE would believe a formula, and drop the check that the argument fits it.
        return dynamic_sizes(emit.sizes(value))
    return _dimensions(value, sizes.shape(value) or [buffer.size + buffer.slack], sizes)


def _shaped_as(
    emit: Emitter, tensor: SSAValue, length: Extent, value: SSAValue, sizes: CheckedSizes
) -> SSAValue:
    """Gives a buffer's tensor the type of the value that it holds."""
    if is_static(tensor.type) and is_static(value.type):
        return reshape(emit, tensor, shape_of(value.type))
    before = _dimensions(tensor, sizes.shape(tensor) or [length], sizes)
    operands = [[tensor], before, _dimensions(value, sizes.shape(value) or (), sizes)]
    properties = {"operandSegmentSizes": DenseArrayBase.from_list(i32, [*map(len, operands)])}
    flat = [*chain(*operands)]
    return emit.value(
        _ReshapeOp.create(operands=flat, result_types=[value.type], properties=properties)
    )


def _tensor(emit: Emitter, buffer: KernelBuffer) -> SSAValue:
    if buffer.value is None:
        assert buffer.constant is not None
        buffer.value = emit.tensor_constant(buffer.constant, _element(buffer))
    return buffer.value


def _element(buffer: KernelBuffer) -> Attribute:
    return {"f32": f32, "f64": f64}.get(buffer.element) or IntegerType(bits_of(buffer.element))
