"""Planned kernels as executables, and the ops that call them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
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
    UnregisteredOp,
    f32,
    f64,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def
from xdsl.printer import Printer

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.kernel import MAX_BINDINGS, VectorKernel
from quantdialect.backends.iree.kernels.memory import KernelBuffer, View, bits_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape

_DispatchOp = UnregisteredOp.with_name("flow.dispatch")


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
        self, kernels: Mapping[VectorKernel, Operation], handovers: Sequence[Handover]
    ) -> None:
        """Emits each kernel before the op that it maps to, and leaves out what nothing reads."""
        needed = {handover.view.buffer for handover in handovers}
        codes: list[tuple[VectorKernel, Code]] = []
        for kernel in reversed(list(kernels)):
            if outputs := kernel.keep_only(needed):
                for code in _codes(kernel, outputs):
                    codes.append((kernel, code))
                    needed.update(code.inputs)
        for kernel, code in reversed(codes):
            self.call(Emitter.before(kernels[kernel]), kernel.kind, code)
        for op, value, view in handovers:
            emit = Emitter.before(op)
            tensor = _tensor(emit, view.buffer)
            tensor = emit.corner(tensor, [view.buffer.size]) if view.buffer.slack else tensor
            tensor = reshape(emit, tensor, view.shape)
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

    def call(self, emit: Emitter, kind: str, code: Code) -> None:
        """Emits one dispatch, whose results become the values of the code's outputs."""
        name = self._name(kind, code)
        inputs = [_tensor(emit, buffer) for buffer in code.inputs]
        types = [TensorType(_element(b), [b.size + b.slack]) for b in code.outputs]
        properties: dict[str, Attribute] = {
            "entry_points": ArrayAttr([SymbolRefAttr(name, [name])]),
            "operandSegmentSizes": DenseArrayBase.from_list(i32, [0, len(inputs), 0, 0]),
            "tied_operands": ArrayAttr([IntegerAttr(-1, IndexType())] * len(types)),
        }
        op = _DispatchOp.create(operands=inputs, result_types=types, properties=properties)
        for buffer, result in zip(code.outputs, emit.insert(op).results, strict=True):
            buffer.value = result


def _codes(kernel: VectorKernel, outputs: Sequence[KernelBuffer]) -> Iterator[Code]:
    """A kernel with more readers than one dispatch can serve runs again for the others."""
    code = kernel.code(outputs)
    if len(code.inputs) + len(outputs) <= MAX_BINDINGS or len(outputs) == 1:
        yield code
        return
    for half in (outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]):
        part = copy(kernel)
        yield from _codes(part, part.keep_only({*half}))


def _tensor(emit: Emitter, buffer: KernelBuffer) -> SSAValue:
    if buffer.value is None:
        assert buffer.constant is not None
        buffer.value = emit.tensor_constant(buffer.constant, _element(buffer))
    return buffer.value


def _element(buffer: KernelBuffer) -> Attribute:
    return {"f32": f32, "f64": f64}.get(buffer.element) or IntegerType(bits_of(buffer.element))
