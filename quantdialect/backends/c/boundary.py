"""Arrays that pass between the generated code and its user's: arguments, results and calls."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import func, tensor
from xdsl.ir import Attribute, SSAValue

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import limits
from quantdialect.backends.c.externs import Extern
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.interface import Port
from quantdialect.backends.c.memory import Buffer, ConstantBuffer, Memory
from quantdialect.backends.c.scalars import held_as
from quantdialect.backends.c.steps import Call
from quantdialect.backends.c.tensors import LazyTensor, in_memory, new_buffer
from quantdialect.builder.shapes import Shape, element_of, is_static, shape_of
from quantdialect.builder.values import constant_value
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_unsigned, bit_width, dtype_of


def received(shape: Sequence[int], element: Attribute) -> tuple[Buffer, LazyTensor]:
    """A buffer that the user fills. The bits that a narrow integer leaves spare may be anything."""
    dtype = held_as(element)[0]
    buffer = Buffer(dtype, new_buffer(shape, element).size, limits(dtype))
    held = in_memory(buffer, shape, element)
    if _has_spare_bits(element):
        held = replace(held, value=integers.wrapped(held.value, bit_width(element)))
    return buffer, held


def as_handed_over(values: LazyTensor, is_unsigned: bool) -> LazyTensor:
    """Clears the spare bits of unsigned integers, which are held sign-extended."""
    if is_unsigned and _has_spare_bits(values.element):
        return replace(values, value=integers.unsigned(values.value, bit_width(values.element)))
    return values


def _has_spare_bits(element: Attribute) -> bool:
    dtype = dtype_of(element)
    return dtype.kind in "iub" and bit_width(element) < dtype.itemsize * 8


def outside_call(op: func.CallOp, extern: Extern, known: Tensors) -> list[LazyTensor]:
    """Adds the call to the steps, with the arguments that `extern.parameters` lists."""
    inputs = [_argument(x, port, known) for x, port in zip(op.operands, extern.inputs, strict=True)]
    outputs = [received(_result_shape(value), element_of(value.type)) for value in op.results]
    targets = tuple(buffer for buffer, _ in outputs)
    shapes = [*map(known.shape, op.operands), *(result.shape for _, result in outputs)]
    types = [*op.operand_types, *op.result_types]
    arguments: list[Memory] = []
    for memory, shape, type in zip([*inputs, *targets], shapes, types, strict=True):
        arguments.append(memory)
        if not is_static(type):
            arguments.append(_constant(np.array(shape, np.int32)))
    known.steps.append(Call(op.callee.string_value(), tuple(arguments), targets, known.layer_name))
    return [result for _, result in outputs]


def _argument(value: SSAValue, port: Port, known: Tensors) -> Memory:
    """Weights stay in constant memory, and a tensor that is stored already is not copied."""
    if (values := constant_value(value)) is not None:
        return as_constant(values, port)
    given = as_handed_over(known.once(value), port.is_unsigned)
    if (buffer := given.buffer) is None:
        known.write(given, buffer := new_buffer(given.shape, given.element))
    return buffer


def as_constant(values: Array, port: Port) -> ConstantBuffer:
    """An array of the engines', as the user's C holds it."""
    if port.is_unsigned:
        values = as_unsigned(values, bit_width(port.element))
    return _constant(values.view(port.dtype))


def _constant(values: Array) -> ConstantBuffer:
    return ConstantBuffer(values.dtype, values.size, limits(values.dtype), values.ravel())


def _result_shape(result: SSAValue) -> Shape:
    """The caller provides the memory, so a dynamic result needs a cast that gives its sizes."""
    casts = (use.operation for use in result.uses if isinstance(use.operation, tensor.CastOp))
    for type in (result.type, *(cast.dest.type for cast in casts)):
        if is_static(type):
            return shape_of(type)
    raise ValueError(f"its result {result.type} needs a 'tensor.cast' to fixed sizes")
