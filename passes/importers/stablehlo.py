"""
StableHLO's ops on quantized types, as casts around the same ops on plain ones. Convolutions and
dots go to the shared builders, whose sums are never narrow and whose loops form `qnn` ops.
"""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, cast

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerType,
    Signedness,
    SymbolRefAttr,
    TensorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder import windows
from quantdialect.builder.broadcasting import converted
from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import Accumulator, promoted
from quantdialect.builder.rewriting import attribute_value
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of, with_element
from quantdialect.dialect import StorageCastOp, UniformQuantizedType
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.passes._common import codes_of
from quantdialect.passes.importers import casts
from quantdialect.passes.importers.pattern import Importers, attribute, ranked_operand
from quantdialect.support.diagnostics import blame, op_name
from quantdialect.support.elements import is_integer

_KEEP_THEIR_SCALES = {"transpose", "reshape", "dynamic_reshape", "bitcast_convert"} | {
    "broadcast_in_dim",
    "dynamic_broadcast_in_dim",
}
"""The specification has the result's parameters follow the elements."""
_ONLY_MOVE = {"slice", "dynamic_slice", "dynamic_update_slice", "real_dynamic_slice", "reverse"} | {
    "gather",
    "concatenate",
    "pad",
    "select",
}
_REDUCTIONS = {"reduce", "reduce_window"}
_PASS_TYPES_ON = {"constant", "return", "custom_call", "composite", "tuple", "get_tuple_element"}
_CONV_LAYOUTS = re.compile(r"<\s*\[(.*)\]\s*x\s*\[(.*)\]\s*->\s*\[(.*)\]\s*>")
_SPATIAL_LETTERS = [letter for letter in ascii_uppercase if letter not in "NCOIG"]


def kind_of(op: Operation) -> str | None:
    """The name of an op of StableHLO, without its dialect."""
    dialect, _, kind = op_name(op).partition(".")
    return kind if dialect == "stablehlo" else None


class UsePlainTypes(RewritePattern):
    """
    An op on quantized types means dequantize, the float op, and quantize. One that only moves
    elements works on the codes. A sum of 16-bit floats is also widened here.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        kind = kind_of(op)
        if kind is None or kind in _PASS_TYPES_ON:
            return
        elements = {element_of(type) for type in (*op.operand_types, *op.result_types)}
        quantized = [element for element in elements if isinstance(element, UniformType)]
        is_one_grid = len(quantized) == 1 and isinstance(quantized[0], UniformQuantizedType)
        emit = Emitter.before(op)
        with blame(op, "cannot be imported"):
            if kind in _REDUCTIONS:
                results = _plain_reduction(emit, op)
            elif not quantized or op.regions:
                return
            elif kind in _KEEP_THEIR_SCALES or (kind in _ONLY_MOVE and is_one_grid):
                results = _on_codes(emit, op)
            else:
                results = _on_floats(emit, op)
        if results is not None:
            rewriter.replace(op, [], results)


def _like(
    emit: Emitter,
    op: Operation,
    operands: Sequence[SSAValue],
    types: Sequence[Attribute],
    regions: Sequence[Region] = (),
) -> Sequence[SSAValue]:
    copy = type(op).create(
        operands=operands,
        result_types=types,
        properties=dict(op.properties),
        attributes=dict(op.attributes),
        regions=regions,
    )
    return emit.insert(copy).results


def _is_quantized(type: Attribute) -> bool:
    return isinstance(element_of(type), UniformType)


def _on_codes(emit: Emitter, op: Operation) -> list[SSAValue]:
    operands = [codes_of(emit, x) if _is_quantized(x.type) else x for x in op.operands]
    results = _like(emit, op, operands, [storage_of(type) for type in op.result_types])
    return [
        emit.value(StorageCastOp(codes, type)) if _is_quantized(type) else codes
        for codes, type in zip(results, op.result_types, strict=True)
    ]


def _real_type(type: Attribute) -> Attribute:
    element = element_of(type)
    return with_element(type, element.expressed_type) if isinstance(element, UniformType) else type


def _real(emit: Emitter, value: SSAValue) -> SSAValue:
    return casts.dequantize(emit, value, Kernel.STABLEHLO) if _is_quantized(value.type) else value


def _as_element(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    if element_of(value.type) == element or not isinstance(element, UniformType):
        return converted(emit, value, element)
    return casts.quantize(emit, value, element, Rounding.NEAREST_EVEN, Kernel.STABLEHLO)


def _on_floats(emit: Emitter, op: Operation) -> list[SSAValue]:
    operands = [_real(emit, operand) for operand in op.operands]
    results = _like(emit, op, operands, [_real_type(type) for type in op.result_types])
    return [
        _as_element(emit, real, element_of(type))
        for real, type in zip(results, op.result_types, strict=True)
    ]


def _plain_reduction(emit: Emitter, op: Operation) -> list[SSAValue] | None:
    """On one grid a sum or an extreme needs no rounding until its end."""
    body = op.regions[0].first_block if len(op.regions) == len(op.results) == 1 else None
    if body is None or len(body.ops) != 2 or len(body.args) != 2:
        return None
    step, end = body.ops
    is_one_step = {*step.operands} == {*body.args} and [*end.operands] == [*step.results]
    if not is_one_step or kind_of(step) not in ("add", "maximum", "minimum"):
        return None
    running = element_of(body.args[0].type)
    real = _real_type(running)
    wide = promoted(real) if kind_of(step) == "add" else real
    if wide == running:
        return None
    operands = [_real(emit, _as_element(emit, operand, running)) for operand in op.operands]
    scalar = TensorType(wide, [])
    inner = emit.inside(block := Block(arg_types=[scalar, scalar]))
    _like(inner, end, _like(inner, step, block.args, [scalar]), [])
    (declared,) = op.result_types
    widened = [converted(emit, operand, wide) for operand in operands]
    (total,) = _like(emit, op, widened, [with_element(declared, wide)], [Region(block)])
    return [_as_element(emit, converted(emit, total, real), element_of(declared))]


def _products(op: Operation) -> Accumulator | None:
    """None for the types that are left to IREE: unsigned, boolean and complex ones."""
    elements = [element_of(type) for type in (*op.operand_types, op.result_types[0])]
    are_signless = all(
        is_integer(e) and e != i1 and e.signedness.data == Signedness.SIGNLESS for e in elements
    )
    if not (are_signless or all(map(is_float_type, elements))):
        return None
    return Accumulator.products(elements[-1])


def _numbers(op: Operation, name: str) -> Any:
    """An array or a dense constant as lists, or None if it is absent."""
    attr = op.get_attr_or_prop(name)
    if isinstance(attr, DenseArrayBase):
        return list(cast(DenseArrayBase[IntegerType], attr).get_values())
    values = None if attr is None else attribute_value(attr)
    return None if values is None else values.tolist()


def _convolution(emit: Emitter, op: Operation) -> SSAValue | None:
    accumulator = _products(op)
    layouts = _CONV_LAYOUTS.search(str(op.get_attr_or_prop("dimension_numbers")))
    is_unusual = attribute(op, "batch_group_count", 1) != 1 or any(
        _numbers(op, "window_reversal") or ()
    )
    image, filter = (ranked_operand(emit, op, number) for number in range(2))
    shapes = shape_of(image.type), shape_of(filter.type), shape_of(op.result_types[0])
    is_empty = any(0 in shape for shape in shapes)
    if accumulator is None or layouts is None or is_unusual or is_empty or DYNAMIC in shapes[1]:
        return None
    letters = {"b": "N", "f": "C", "o": "O", "i": "I"}
    letters |= {str(number): letter for number, letter in enumerate(_SPATIAL_LETTERS)}
    layout, filter_layout, result_layout = (
        "".join(letters.get(axis.strip(), "?") for axis in axes.split(","))
        for axes in layouts.groups()
    )
    spatial = _SPATIAL_LETTERS[: len(shapes[0]) - 2]
    for stated, others in [(layout, "NC"), (filter_layout, "OI"), (result_layout, "NC")]:
        if sorted(stated) != sorted([*spatial, *others]) or len(stated) != len(shapes[1]):
            raise ValueError("its 'dimension_numbers' do not name each axis once")
    by_number = windows.window_of(
        [shapes[1][filter_layout.index(letter)] for letter in spatial],
        strides=_numbers(op, "window_strides"),
        dilations=_numbers(op, "rhs_dilation"),
        padding=_numbers(op, "padding"),
        input_dilations=_numbers(op, "lhs_dilation"),
    )
    window = [by_number[spatial.index(layout[axis])] for axis in windows.spatial_axes(layout)]
    groups = attribute(op, "feature_group_count", 1)
    total = windows.convolution(
        emit, image, filter, window, layout, filter_layout, accumulator, groups=groups
    )
    total = converted(emit, total, element_of(op.result_types[0]))
    return emit.transpose(total, [layout.index(letter) for letter in result_layout])


def _dot(emit: Emitter, op: Operation) -> SSAValue | None:
    if (accumulator := _products(op)) is None:
        return None
    lhs, rhs = (ranked_operand(emit, op, number) for number in range(2))
    numbers = str(op.get_attr_or_prop("dot_dimension_numbers"))

    def axes(name: str) -> list[int]:
        listed = re.search(rf"{name}_dimensions\s*=\s*\[([^\]]*)\]", numbers)
        return [int(axis) for axis in re.findall(r"-?\d+", listed[1] if listed else "")]

    batches = axes("lhs_batching"), axes("rhs_batching")
    sums = axes("lhs_contracting"), axes("rhs_contracting")
    if kind_of(op) == "dot":
        sums = [len(shape_of(lhs.type)) - 1], [0]
    total = _contraction(emit, (lhs, rhs), batches, sums, accumulator)
    return converted(emit, total, element_of(op.result_types[0]))


def _contraction(
    emit: Emitter,
    operands: tuple[SSAValue, SSAValue],
    batches: tuple[list[int], list[int]],
    sums: tuple[list[int], list[int]],
    accumulator: Accumulator,
) -> SSAValue:
    """The loops are the batches, the other axes of each operand in turn, and then the sums."""
    shapes = [shape_of(operand.type) for operand in operands]
    paired = [batch + summed for batch, summed in zip(batches, sums, strict=True)]
    is_valid = len(batches[0]) == len(batches[1]) and len(sums[0]) == len(sums[1])
    for axes, shape in zip(paired, shapes, strict=True):
        is_valid = is_valid and len(set(axes).intersection(range(len(shape)))) == len(axes)
    if not is_valid or any(
        len({shapes[0][a], shapes[1][b]} - {DYNAMIC}) > 1 for a, b in zip(*paired, strict=True)
    ):
        raise ValueError(f"its axes do not pair {operands[0].type} with {operands[1].type}")

    sizes = [emit.size(operands[0], axis) for axis in batches[0]]
    loops: list[dict[int, int]] = []
    for operand, shape, batch, axes in zip(operands, shapes, batches, paired, strict=True):
        free = [axis for axis in range(len(shape)) if axis not in axes]
        loops.append(
            {axis: loop for loop, axis in (*enumerate(batch), *enumerate(free, len(sizes)))}
        )
        sizes += [emit.size(operand, axis) for axis in free]
    inputs: list[Indexed] = []
    for operand, loop_of, summed in zip(operands, loops, sums, strict=True):
        loop_of |= {axis: loop for loop, axis in enumerate(summed, len(sizes))}
        inputs.append(Indexed(operand, [loop_of[axis] for axis in sorted(loop_of)]))
    output = whole(emit.filled(sizes, accumulator.start, accumulator.element))
    return emit.loop(inputs, output, accumulator.body, len(sizes) + len(sums[0]))


def _dimension_size(emit: Emitter, op: Operation) -> SSAValue:
    value, axis = ranked_operand(emit, op, 0), attribute(op, "dimension", 0)
    if not 0 <= axis < len(shape_of(value.type)):
        raise ValueError(f"{value.type} has no axis {axis}")
    size = emit.convert(emit.index(emit.size(value, axis)), i32)
    return emit.value(
        tensor.FromElementsOp.create(operands=[size], result_types=[TensorType(i32, [])])
    )


def _dynamic_reshape(emit: Emitter, op: Operation) -> SSAValue:
    value, shape = (ranked_operand(emit, op, number) for number in range(2))
    sizes: list[Size] = list(shape_of(op.result_types[0]))
    for axis in [axis for axis, size in enumerate(sizes) if size == DYNAMIC]:
        sizes[axis] = emit.convert(emit.scalar(shape, emit.index(axis)), IndexType())
    return reshape(emit, value, sizes)


def _composite(emit: Emitter, op: Operation) -> SSAValue | None:
    callee = op.get_attr_or_prop("decomposition")
    if not isinstance(callee, SymbolRefAttr) or len(op.results) != 1:
        return None
    return emit.value(func.CallOp(callee, op.operands, op.result_types))


def _custom_call(emit: Emitter, op: Operation) -> SSAValue | None:
    """StableHLO's own test programs end in `check.eq`, which takes two NaNs to be equal."""
    types = op.operand_types
    if attribute(op, "call_target_name", "") != "check.eq" or len(types) != 2:
        return None
    if types[0] != types[1] or not is_float_type(element_of(types[0])):
        return None

    def body(emit: Emitter, a: SSAValue, b: SSAValue, so_far: SSAValue) -> SSAValue:
        are_nan = emit.bit_and(emit.compare("uno", a, a), emit.compare("uno", b, b))
        return emit.bit_and(so_far, emit.bit_or(emit.compare("oeq", a, b), are_nan))

    inputs = [whole(ranked_operand(emit, op, number)) for number in range(2)]
    return emit.loop(inputs, whole(emit.filled([], 1, i1)), body, len(inputs[0].indices))


IMPORTERS: Importers = {
    "stablehlo.constant": casts.IMPORTERS["tf.Const"],
    "stablehlo.convolution": (2, _convolution),
    "stablehlo.dot": (2, _dot),
    "stablehlo.dot_general": (2, _dot),
    "stablehlo.get_dimension_size": (1, _dimension_size),
    "stablehlo.dynamic_reshape": (2, _dynamic_reshape),
    "stablehlo.composite": (None, _composite),
    "stablehlo.custom_call": (None, _custom_call),
}
