"""A function and its callees, rewritten as a module that IREE compiles exactly."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import arith, cf, func, tensor
from xdsl.dialects.builtin import (
    AffineMapAttr,
    DenseResourceAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnregisteredOp,
    f64,
    i1,
    i8,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriteWalker

from quantdialect.backends.iree.carriers import is_arithmetic, needs_carrier, use_carriers
from quantdialect.backends.iree.crowded_loops import thin_out_loops
from quantdialect.backends.iree.divisions import guard_division, guard_loop, may_trap
from quantdialect.backends.iree.elementary import ExpandFunctions, has_formula
from quantdialect.backends.iree.engine import DESCRIPTION, ENTRY, THREADS, marked_failure
from quantdialect.backends.iree.kernels.packed_loops import use_unpacking_kernels
from quantdialect.backends.iree.kernels.planner import use_kernels
from quantdialect.backends.iree.kernels.processors import processor_with
from quantdialect.backends.iree.long_sums import cut_long_sums, is_long
from quantdialect.backends.iree.repairs import repair_loops
from quantdialect.backends.iree.shaders import SHADER_FORMS, ForShaders, refuse_inexact_ops
from quantdialect.backends.iree.small_calls import add_small_entry, needs_no_threads
from quantdialect.backends.iree.target import IreeTarget
from quantdialect.builder.editing import interpose, replace
from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.support.diagnostics import op_error, op_name


def iree_module(functions: Sequence[func.FuncOp], target: IreeTarget, description: str) -> ModuleOp:
    """
    Prepares a module for IREE. The first function becomes ENTRY, with a rank-0 tensor for each
    scalar argument and result. `description` is stored with it. The others are its callees.
    """
    copies = _plain_copies(functions)
    module, main = ModuleOp([*copies]), copies[0]
    _box_signature(main)
    if is_vulkan := target.device == "vulkan":
        refuse_inexact_ops(module)
    for op in list(module.walk()):
        if op.parent is not None:
            _legalize(op, is_vulkan)
    _guard_divisions(module)
    use_unpacking_kernels(module, target.features)
    use_carriers(module)
    PatternRewriteWalker(ExpandFunctions(), apply_recursively=False).rewrite_module(module)
    if processor := processor_with(target.features):
        use_kernels(module, processor)
    repair_loops(module)
    thin_out_loops(module)
    reflection = {DESCRIPTION: StringAttr(description)}
    if needs_no_threads(main):
        reflection[THREADS] = StringAttr("1")
    main.attributes["iree.reflection"] = DictionaryAttr(reflection)
    add_small_entry(module, main)
    if is_vulkan:
        cut_long_sums(module)
        PatternRewriteWalker(ForShaders(), apply_recursively=False).rewrite_module(module)
    return module


def _plain_copies(functions: Sequence[func.FuncOp]) -> list[func.FuncOp]:
    """
    Copies the functions with plain names and no attributes, since producers put anything there.
    """
    names = {
        function.sym_name.data: f"callee{number}" if number else ENTRY
        for number, function in enumerate(functions)
        if not function.is_declaration
    }
    copies: list[func.FuncOp] = []
    for function in functions:
        if name := names.get(function.sym_name.data):
            visibility = None if name == ENTRY else "private"
            body = function.body.clone()
            copies.append(func.FuncOp(name, function.function_type, body, visibility))
    for call in (op for copy in copies for op in copy.walk() if isinstance(op, func.CallOp)):
        if (callee := call.callee.string_value()) not in names:
            others = "only the NumPy engine and C call outside functions"
            raise op_error(call, f"cannot run on IREE: {call.callee} has no body, and {others}")
        call.callee = SymbolRefAttr(names[callee])
    return copies


def _box_signature(main: func.FuncOp) -> None:
    first = main.body.blocks[0].first_op
    assert first is not None
    emit = Emitter.before(first)

    def unboxed(type: Attribute, boxed: SSAValue) -> SSAValue:
        return emit.convert(emit.scalar(boxed), type)

    for argument in main.args:
        if not is_tensor(type := argument.type):
            box = TensorType(i64 if type == IndexType() else type, [])
            interpose(argument, partial(unboxed, type), box)
    results = main.function_type.outputs.data
    for end in [op for op in main.walk() if isinstance(op, func.ReturnOp)]:
        end.operands = [_boxed(Emitter.before(end), _ranked(value, end)) for value in end.operands]
        results = end.operand_types
    main.function_type = FunctionType.from_lists([arg.type for arg in main.args], results)


def _ranked(value: SSAValue, user: Operation) -> SSAValue:
    while is_unranked(value.type):
        if not isinstance(cast := defining_op(value), tensor.CastOp):
            raise op_error(user, "cannot return a tensor of unknown rank on the IREE engine")
        value = cast.source
    return value


def _boxed(emit: Emitter, value: SSAValue) -> SSAValue:
    if is_tensor(value.type):
        return value
    if isinstance(source := defining_op(value), tensor.ExtractOp) and not source.indices:
        return source.tensor
    if value.type == i1:
        # IREE fails on `from_elements` of i1.
        byte = _boxed(emit, emit.convert(value, i8, is_signed=False))
        return emit.elementwise(byte, i1, partial(Emitter.convert, to=i1))
    value = emit.convert(value, i64) if value.type == IndexType() else value
    return emit.value(tensor.FromElementsOp(value, result_type=TensorType(value.type, [])))


def _legalize(op: Operation, is_vulkan: bool) -> None:
    if op.name.startswith(("arith.", "math.", "func.call")):
        # The reader keeps here the hints that xDSL lacks, where MLIR refuses them.
        op.attributes.clear()
    if op.name == "arith.remf" and element_of(op.results[0].type) == f64:
        raise op_error(op, "cannot run in f64 on the IREE engine; the NumPy engine runs it")
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseResourceAttr):
        if (values := constant_value(op.result)) is None:
            raise op_error(op, "cannot run: its data is missing")
        replace(op, Emitter.before(op).tensor_constant(values, element_of(op.result.type)))
    elif isinstance(op, cf.AssertOp):
        _name_assertion(op)
    elif is_arithmetic(op) and _must_be_a_loop(op, is_vulkan):
        _to_loop(op)
    elif (
        (named := Structured.of(op))
        and not isinstance(op, linalg.GenericOp | linalg.FillOp | linalg.TransposeOp)
        and (
            isinstance(op, UnregisteredOp)
            or (is_vulkan and is_long(named))
            or any(_is_rewritten(each, is_vulkan) for each in (op, *named.body.ops))
        )
    ):
        _generalize(named)


def _is_rewritten(op: Operation, is_vulkan: bool) -> bool:
    """Whether a later step replaces the op, which it can do only in a loop's own body."""
    is_function = any(has_formula(op, element_of(type)) for type in op.result_types)
    has_shader_form = is_vulkan and op.name in SHADER_FORMS
    return needs_carrier(op) or is_function or has_shader_form or may_trap(op)


def _guard_divisions(module: ModuleOp) -> None:
    loops = {op: _loop_around(op) for op in module.walk() if may_trap(op)}
    for op, loop in loops.items():
        if loop is None:
            guard_division(op)
        elif not isinstance(loop, linalg.GenericOp) or not loop.results:
            raise op_error(op, f"cannot run inside this '{op_name(loop)}' on the IREE engine")
    for loop in dict.fromkeys(loops.values()):
        if isinstance(loop, linalg.GenericOp):
            guard_loop(loop)


def _name_assertion(op: cf.AssertOp) -> None:
    if _loop_around(op):
        raise op_error(op, "cannot run inside a loop's body on the IREE engine")
    op.msg = StringAttr(marked_failure(op_error(op, f"failed: {op.msg.data}")))


def _loop_around(op: Operation) -> Operation | None:
    while (parent := op.parent_op()) is not None:
        if op_name(parent).startswith(("linalg.", "tensor.")):
            return parent
        op = parent
    return None


def _must_be_a_loop(op: Operation, is_vulkan: bool) -> bool:
    """
    Whether an op must be wrapped in a loop. Outside a loop, scalar floats would run on IREE's host
    VM, which has other arithmetic.
    """
    if _loop_around(op) or len(op.results) != 1:
        return False
    types: list[Attribute] = [*op.operand_types, *op.result_types]
    if is_tensor(types[-1]):
        return _is_rewritten(op, is_vulkan) and not isinstance(op, arith.SelectOp)
    return any(map(is_float_type, types)) and IndexType() not in types


def _to_loop(op: Operation) -> None:
    emit, type = Emitter.before(op), op.results[0].type
    element = element_of(type)

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return emit.value(
            op.create(operands=scalars, result_types=[element], properties=op.properties)
        )

    inputs: list[Indexed] = [whole(_boxed(emit, operand)) for operand in op.operands]
    result = emit.map(emit.sizes(inputs[0].value), element, body, *inputs)
    replace(op, result if is_tensor(type) else emit.scalar(result))


def _generalize(named: Structured) -> None:
    op, reductions = named.op, named.reductions
    kinds = [
        IteratorTypeAttr.reduction() if loop in reductions else IteratorTypeAttr.parallel()
        for loop in range(named.loops)
    ]
    maps = [AffineMapAttr(map) for map in named.maps]
    body = Region(named.body) if named.body.parent is None else op.detach_region(0)
    generic = linalg.GenericOp(named.inputs, named.outputs, body, maps, kinds, op.result_types)
    replace(op, *Emitter.before(op).insert(generic).results)
