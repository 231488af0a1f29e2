"""From a lowered function to the steps that compute it."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, Region, SSAValue

from quantdialect.backends.c import integers
from quantdialect.backends.c.boundary import as_handed_over, outside_call, received
from quantdialect.backends.c.checks import divisor_is_not_zero, everywhere
from quantdialect.backends.c.expressions import Expr, literal
from quantdialect.backends.c.externs import Extern
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.linalg_ops import constant_of, structured_results
from quantdialect.backends.c.memory import Buffer
from quantdialect.backends.c.scalars import is_scalar_op, scalar_op
from quantdialect.backends.c.state import renew, reset_steps
from quantdialect.backends.c.steps import Branch, Procedure, Repeat, drop_unread_layers
from quantdialect.backends.c.tensor_ops import tensor_result
from quantdialect.backends.c.tensors import LazyTensor, in_memory, new_buffer, splat
from quantdialect.builder.scalars import is_division
from quantdialect.builder.shapes import element_of, format_shape, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.dialect.state import state_of, without_state
from quantdialect.support.diagnostics import blame, op_error
from quantdialect.support.elements import bit_width

MAX_OPS = 1_000_000

_FAILED = "cannot be compiled to C"


def read_function(
    function: func.FuncOp,
    functions: Mapping[str, func.FuncOp],
    externs: Mapping[str, Extern],
    unsigned: Sequence[bool],
    is_frugal: bool = False,
) -> tuple[Procedure, list[tuple[int, ...]]]:
    """
    The procedure and its results' shapes. `unsigned` tells which results are unsigned. With
    `is_frugal`, an output may be the buffer of an input or of another output, and a small view
    does not keep a large source alive.
    """
    if _inlined_size(function, functions, {}) > MAX_OPS:
        raise op_error(function, f"{_FAILED}: with its calls inlined, it has over {MAX_OPS:,} ops")
    reader, state = _Reader(function, functions, externs, is_frugal), state_of(function)
    with blame(function, _FAILED):
        inputs = [received(shape_of(x.type), element_of(x.type)) for x in function.args]
        results = reader.region(function.body, [tensor for _, tensor in inputs])
        results, following = without_state(results, state), results[len(unsigned) :]
        given = without_state([buffer for buffer, _ in inputs], state)
        kept = [buffer for buffer, _ in inputs[len(given) :]]
        taken = {*kept, *(() if is_frugal else given)}
        outputs: list[Buffer] = []
        for result, is_unsigned in zip(results, unsigned, strict=True):
            result = as_handed_over(result, is_unsigned)
            buffer = result.buffer
            if buffer is None or buffer in taken:
                buffer = new_buffer(result.shape, result.element)
                reader.known.write(result, buffer)
            if not is_frugal:
                taken.add(buffer)
            outputs.append(buffer)
        renew(reader.known, state, kept, following)
        reset = reset_steps(reader.known, state, inputs[len(given) :])
    procedure = Procedure(given, outputs, reader.known.steps, kept, reset)
    drop_unread_layers(procedure)
    return procedure, [result.shape for result in results]


def unstored_result(function: func.FuncOp, argument: LazyTensor) -> LazyTensor | None:
    """The result of a function, if it is simple enough to be one expression."""
    reader = _Reader(function, {}, {})
    (result,) = reader.region(function.body, [argument])
    return None if reader.known.steps else result


def _inlined_size(
    function: func.FuncOp, functions: Mapping[str, func.FuncOp], sizes: dict[func.FuncOp, int]
) -> int:
    """Counts the ops with calls inlined. In `sizes`, 0 marks a count that is under way."""
    if function not in sizes:
        sizes[function] = count = 0
        for op in function.walk():
            count += 1
            if isinstance(op, func.CallOp):
                callee = functions[op.callee.string_value()]
                if sizes.get(callee) == 0:
                    raise op_error(op, f"{_FAILED}: {op.callee} calls itself")
                count += _inlined_size(callee, functions, sizes)
        sizes[function] = count
    return sizes[function]


class _Reader:
    def __init__(
        self,
        function: func.FuncOp,
        functions: Mapping[str, func.FuncOp],
        externs: Mapping[str, Extern],
        is_frugal: bool = False,
    ):
        self.known = Tensors(function, is_frugal)
        self._functions, self._externs = functions, externs

    def region(self, region: Region, arguments: Sequence[LazyTensor]) -> list[LazyTensor]:
        block = region.blocks[0]
        *ops, end = block.ops
        if end.successors:
            raise op_error(end, f"{_FAILED}, which takes the control flow of scf but no branches")
        self._define(block.args, arguments)
        for op in ops:
            self.known.op = op
            with blame(op, _FAILED):
                self._define(op.results, self._results(op))
        return [self.known.once(operand) for operand in end.operands]

    def _define(self, values: Sequence[SSAValue], tensors: Sequence[LazyTensor]) -> None:
        for value, tensor in zip(values, tensors, strict=True):
            self.known.define(value, tensor)

    def _results(self, op: Operation) -> Sequence[LazyTensor]:
        if op.name == "arith.constant":
            return [constant_of(op.results[0])]
        if is_scalar_op(op):
            return [self._elementwise(op)]
        if op.results and (structured := Structured.of(op)):
            return structured_results(structured, self.known)
        if result := tensor_result(op, self.known):
            return [result]
        match op:
            case cf.AssertOp():
                self.known.check(self.known.once(op.arg).value, op.msg.data)
                return []
            case func.CallOp():
                return self._call(op)
            case scf.IfOp():
                return self._if(op)
            case scf.ForOp():
                return self._for(op)
            case scf.WhileOp():
                return self._while(op)
            case _:
                raise op_error(op, _FAILED)

    def _elementwise(self, op: Operation) -> LazyTensor:
        shapes = {self.known.shape(operand) for operand in op.operands}
        if len(shapes - {()}) > 1:
            listed = " and ".join(sorted(map(format_shape, shapes)))
            raise ValueError(f"its operands have shapes {listed}")
        shape = max(shapes, key=len, default=())
        sources = [
            self.known.once(x) if self.known.shape(x) == shape else self.known.often(x)
            for x in op.operands
        ]
        if is_division(op) and 0 not in shape:
            holds, complaint = divisor_is_not_zero(sources[1].value)
            self.known.check(everywhere(holds, sources[1].axes), complaint)
        result = LazyTensor.of(
            shape,
            element_of(op.results[0].type),
            lambda place: scalar_op(op, [x.at(place if x.axes else []) for x in sources]),
        )
        return self.known.computed(result, sources)

    def _call(self, op: func.CallOp) -> list[LazyTensor]:
        if extern := self._externs.get(op.callee.string_value()):
            return outside_call(op, extern, self.known)
        callee = self._functions[op.callee.string_value()]
        return self.region(callee.body, [self.known.once(operand) for operand in op.operands])

    def _variables(self, tensors: Sequence[LazyTensor]) -> list[Buffer]:
        """New buffers, which hold the tensors at first."""
        buffers = [new_buffer(tensor.shape, tensor.element) for tensor in tensors]
        for tensor, buffer in zip(tensors, buffers, strict=True):
            self.known.write(tensor, buffer)
        return buffers

    def _assign(
        self, buffers: Sequence[Buffer], old: Sequence[LazyTensor], new: Sequence[LazyTensor]
    ) -> None:
        for buffer, before, after in zip(buffers, old, new, strict=True):
            if before.shape != after.shape:
                shapes = f"{format_shape(before.shape)} or {format_shape(after.shape)}"
                raise ValueError(f"it has a tensor whose shape may be {shapes}")
            if after.buffer is not buffer:
                self.known.write(after, buffer)

    def _update(
        self, buffers: Sequence[Buffer], old: Sequence[LazyTensor], new: Sequence[LazyTensor]
    ) -> None:
        """Assigns through copies where a new value may read the old ones."""
        copies = [
            self.known.stored(tensor) if tensor.buffer in (None, *{*buffers} - {own}) else tensor
            for own, tensor in zip(buffers, new, strict=True)
        ]
        self._assign(buffers, old, copies)

    def _if(self, op: scf.IfOp) -> list[LazyTensor]:
        condition = self.known.once(op.cond)
        if condition.value.low == condition.value.high:
            return self._side(op.true_region if condition.value.low else op.false_region)
        branch = Branch(self._variables([condition])[0])
        self.known.steps.append(branch)
        with self.known.inside(branch.if_true):
            results = self._side(op.true_region)
            buffers = self._variables(results)
        with self.known.inside(branch.if_false):
            self._assign(buffers, results, self._side(op.false_region))
        return _held(buffers, results)

    def _side(self, region: Region) -> list[LazyTensor]:
        return self.region(region, []) if region.blocks else []

    def _for(self, op: scf.ForOp) -> list[LazyTensor]:
        stop, step = self.known.scalar(op.ub), self.known.scalar(op.step)
        self.known.check(integers.compare(">", step, literal(0)), "its step is not positive")
        first = [self.known.once(value) for value in (op.lb, *op.iter_args)]
        buffers = self._variables(first)
        index, *carried = _held(buffers, first)
        bits = bit_width(index.element)
        with self.known.inside(before := []):
            goes_on = splat([], i1, integers.compare("<", index.value, stop))
            repeat = Repeat(self._variables([goes_on])[0], before)
        self.known.steps.append(repeat)
        with self.known.inside(repeat.after):
            following = _next_index(index.value, step, stop, bits)
            # A copy with known bounds spares the body its checks of slices.
            lowest = first[0].value.low
            bounded = Buffer(buffers[0].dtype, 1, (lowest, max(stop.high - 1, lowest)))
            self.known.write(index, bounded)
            results = self.region(op.body, [*_held([bounded], [index]), *carried])
            self._update(buffers, first, [splat([], index.element, following), *results])
        return carried

    def _while(self, op: scf.WhileOp) -> list[LazyTensor]:
        first = [self.known.once(value) for value in op.operands]
        buffers = self._variables(first)
        with self.known.inside(before := []):
            passed = self.region(op.before_region, _held(buffers, first))
            condition, *others = self._variables(passed)
        results = _held(others, passed[1:])
        repeat = Repeat(condition, before)
        self.known.steps.append(repeat)
        with self.known.inside(repeat.after):
            self._assign(buffers, first, self.region(op.after_region, results))
        return results


def _next_index(index: Expr, step: Expr, stop: Expr, bits: int) -> Expr:
    """Steps a loop's index, but no further than `stop`, since it might wrap around."""
    left = integers.unsigned(integers.subtract(bits, stop, index), bits)
    following = integers.wrapped(integers.add(bits, index, step), bits)
    return integers.select(
        integers.compare(">", left, integers.unsigned(step, bits)), following, stop
    )


def _held(buffers: Sequence[Buffer], like: Sequence[LazyTensor]) -> list[LazyTensor]:
    pairs = zip(buffers, like, strict=True)
    return [in_memory(buffer, tensor.shape, tensor.element) for buffer, tensor in pairs]
