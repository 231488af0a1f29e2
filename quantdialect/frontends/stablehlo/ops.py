"""
The ops of StableHLO that we build ourselves. IREE's lowering refuses a grouped convolution of a
dynamic batch and the ops on sizes, and it would keep a sum of f16 products in f16.
"""

import re
from operator import itemgetter
from string import ascii_uppercase
from typing import Any, cast

import numpy as np
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerType,
    Signedness,
    SymbolRefAttr,
    TensorType,
    UnregisteredOp,
    i1,
    i32,
)
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder import windows
from quantdialect.builder.broadcasting import converted, mapped
from quantdialect.builder.contraction import contraction
from quantdialect.builder.emitter import Emitter, Size, whole
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import Accumulator, promoted, value_range
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, merge_shapes, shape_of, with_element
from quantdialect.builder.values import attribute_value
from quantdialect.frontends.mlir import casts
from quantdialect.frontends.mlir.importers import Importers, attribute, ranked_operand
from quantdialect.frontends.stablehlo.plain_types import kind_of
from quantdialect.support.elements import is_integer

_CONV_LAYOUTS = re.compile(r"<\s*\[(.*)\]\s*x\s*\[(.*)\]\s*->\s*\[(.*)\]\s*>")
_DOT_AXES = re.compile(r"([lr]hs_(?:batching|contracting))_dimensions\s*=\s*\[([-\d\s,]*)\]")
_SPATIAL_LETTERS = [letter for letter in ascii_uppercase if letter not in "NCOIG"]


def _products(op: Operation) -> Accumulator | None:
    """
    Chooses how an op sums its products. None for the types that are left to IREE: unsigned, boolean
    and complex ones.
    """
    elements = [element_of(type) for type in (*op.operand_types, op.result_types[0])]
    are_signless = all(
        is_integer(e) and e != i1 and e.signedness.data == Signedness.SIGNLESS for e in elements
    )
    if not (are_signless or all(map(is_float_type, elements))):
        return None
    return Accumulator.products(elements[-1])


def integers_in(op: Operation, name: str, rank: int = 1) -> Any:
    """An array or a dense constant as lists, or None if it is absent."""
    attr = op.get_attr_or_prop(name)
    if attr is None:
        return None
    if isinstance(attr, DenseArrayBase):
        values = np.array(cast(DenseArrayBase[IntegerType], attr).get_values())
    else:
        values = attribute_value(attr)
    if values is None or values.ndim != rank or (values.size and values.dtype.kind not in "iub"):
        raise ValueError(f"its '{name}' must be integers of rank {rank}, not {attr}")
    return values.tolist()


def conv_layouts(op: Operation) -> list[list[str]] | None:
    """The names of the axes of the image, the filter and the result. None for the raw syntax."""
    found = _CONV_LAYOUTS.search(str(op.get_attr_or_prop("dimension_numbers")))
    return found and [[axis.strip() for axis in axes.split(",")] for axes in found.groups()]


def _convolution(emit: Emitter, op: Operation) -> SSAValue | None:
    accumulator = _products(op)
    layouts, is_unusual = conv_layouts(op), attribute(op, "batch_group_count", 1) != 1
    image, filter = (ranked_operand(emit, op, number) for number in range(2))
    shapes = shape_of(image.type), shape_of(filter.type), shape_of(op.result_types[0])
    is_empty = any(0 in shape for shape in shapes)
    if accumulator is None or layouts is None or is_unusual or is_empty or DYNAMIC in shapes[1]:
        return None
    letters = {"b": "N", "f": "C", "o": "O", "i": "I"}
    letters |= {str(number): letter for number, letter in enumerate(_SPATIAL_LETTERS)}
    layout, filter_layout, result_layout = (
        "".join(letters.get(axis, "?") for axis in axes) for axes in layouts
    )
    spatial = _SPATIAL_LETTERS[: len(shapes[0]) - 2]
    for stated, others in [(layout, "NC"), (filter_layout, "OI"), (result_layout, "NC")]:
        if sorted(stated) != sorted([*spatial, *others]) or len(stated) != len(shapes[1]):
            raise ValueError("its 'dimension_numbers' do not name each axis once")
    by_number = windows.window_of(
        [shapes[1][filter_layout.index(letter)] for letter in spatial],
        strides=integers_in(op, "window_strides"),
        dilations=integers_in(op, "rhs_dilation"),
        padding=integers_in(op, "padding", rank=2),
        input_dilations=integers_in(op, "lhs_dilation"),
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
    if kind_of(op) == "dot":
        batches, sums = (list[int](), list[int]()), ([len(shape_of(lhs.type)) - 1], [0])
    else:
        batches, sums = _dot_axes(op, "batching"), _dot_axes(op, "contracting")
    total = _paired_product(emit, (lhs, rhs), batches, sums, accumulator)
    return converted(emit, total, element_of(op.result_types[0]))


def _dot_axes(op: Operation, role: str) -> tuple[list[int], list[int]]:
    numbers = str(op.get_attr_or_prop("dot_dimension_numbers"))
    if not re.fullmatch(r"#\w+\.dot<[\s,]*>", _DOT_AXES.sub("", numbers)):
        raise ValueError(f"its 'dot_dimension_numbers' cannot be read: {numbers}")
    listed = dict(_DOT_AXES.findall(numbers))
    lhs, rhs = (re.findall(r"-?\d+", listed.get(f"{side}_{role}", "")) for side in ("lhs", "rhs"))
    return [*map(int, lhs)], [*map(int, rhs)]


def _paired_product(
    emit: Emitter,
    operands: tuple[SSAValue, SSAValue],
    batches: tuple[list[int], list[int]],
    sums: tuple[list[int], list[int]],
    accumulator: Accumulator,
) -> SSAValue:
    """Emits a `dot_general`. Its result has the batches, and then each operand's other axes."""
    shapes = [shape_of(operand.type) for operand in operands]
    paired = [batch + summed for batch, summed in zip(batches, sums, strict=True)]
    is_valid = len(batches[0]) == len(batches[1]) and len(sums[0]) == len(sums[1])
    for axes, shape in zip(paired, shapes, strict=True):
        is_valid = is_valid and len(set(axes).intersection(range(len(shape)))) == len(axes)
    if not is_valid or any(
        len({shapes[0][a], shapes[1][b]} - {DYNAMIC}) > 1
        for a, b in zip(paired[0], paired[1], strict=True)
    ):
        raise ValueError(f"its axes do not pair {operands[0].type} with {operands[1].type}")

    free = [
        [axis for axis in range(len(shape)) if axis not in axes]
        for shape, axes in zip(shapes, paired, strict=True)
    ]
    starts = len(batches[0]), len(batches[0]) + len(free[0])
    rank, loops = starts[1] + len(free[1]), list[list[int]]()
    for batch, own, start, summed in zip(batches, free, starts, sums, strict=True):
        numbered = *enumerate(batch), *enumerate(own, start), *enumerate(summed, rank)
        loops.append([loop for loop, _ in sorted(numbered, key=itemgetter(1))])
    return contraction(emit, operands, loops, rank, accumulator)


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
    asked, declared = computed_constant(shape), shape_of(op.result_types[0])
    if asked is not None and merge_shapes(asked.ravel().tolist(), declared) is None:
        raise ValueError(f"its result {op.result_types[0]} lacks the shape {asked.tolist()}")
    for axis in [axis for axis, size in enumerate(sizes) if size == DYNAMIC]:
        sizes[axis] = emit.convert(emit.scalar(shape, emit.index(axis)), IndexType())
    return reshape(emit, value, sizes)


def _float_to_integer(emit: Emitter, op: Operation) -> SSAValue | None:
    """
    Converts as XLA does: toward zero, saturating, and 0 for NaN. IREE's is undefined out of range.
    """
    value, integer = op.operands[0], element_of(op.result_types[0])
    if not is_float_type(element_of(value.type)) or not is_integer(integer) or integer == i1:
        return None
    is_signed = integer.signedness.data != Signedness.UNSIGNED
    signless = IntegerType(integer.bitwidth)
    lowest, highest = value_range(signless, is_signed)

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = emit.convert(x, promoted(x.type))
        # The highest integer may be no float, but the power of two above it is.
        is_high = emit.compare("oge", x, float(highest + 1))
        inside = emit.select(emit.compare("uge", x, float(highest + 1)), 0, emit.max(x, lowest))
        top = emit.constant(highest if is_signed else -1, signless)
        return emit.select(is_high, top, emit.convert(inside, signless, is_signed))

    result = mapped(emit, ranked_operand(emit, op, 0), body, signless)
    if integer == signless:
        return result
    bitcast = UnregisteredOp.with_name("stablehlo.bitcast_convert")
    types = [with_element(result.type, integer)]
    return emit.value(bitcast.create(operands=[result], result_types=types))


def _composite(emit: Emitter, op: Operation) -> SSAValue | None:
    callee = op.get_attr_or_prop("decomposition")
    if not isinstance(callee, SymbolRefAttr) or len(op.results) != 1:
        return None
    return emit.value(func.CallOp(callee, op.operands, op.result_types))


def _custom_call(emit: Emitter, op: Operation) -> SSAValue | None:
    """Emits `check.eq`, in which StableHLO's test programs end. It takes two NaNs to be equal."""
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
    "stablehlo.convert": (1, _float_to_integer),
    "stablehlo.composite": (None, _composite),
    "stablehlo.custom_call": (None, _custom_call),
}
