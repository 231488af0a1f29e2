"""Verifying a module op by op, so that an error has a position, in linear time."""

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FunctionType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnregisteredOp,
    i64,
)
from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator, NoTerminator, SymbolTable
from xdsl.utils.hints import isa

from quantdialect.support.diagnostics import QuantError, op_error, op_name
from quantdialect.support.limits import room_to_recurse
from quantdialect.text.failures import XDSL_FAILURES, is_our_fault
from quantdialect.text.forms import OpForm, form_of


def verify_module(module: ModuleOp) -> None:
    with room_to_recurse():
        _verify(module, {}, set(), set())


def _verify(
    op: Operation, symbols: dict[str, Operation], not_yet_run: set[Operation], valid: set[OpForm]
) -> None:
    for number, operand in enumerate(op.operands):
        if operand.owner in not_yet_run:
            raise op_error(op, f"uses operand {number} before it is defined")
    if op.regions and not isinstance(op, UnregisteredOp) and op.has_trait(SymbolTable):
        symbols = _symbols_in(op)
    for region in op.regions:
        for block in region.blocks:
            # A module, and for all we know an unregistered op, holds a graph in any order.
            if not isinstance(op, ModuleOp | UnregisteredOp):
                not_yet_run.update(block.ops)
            errors: list[QuantError] = []
            for inner in block.ops:
                try:
                    _verify(inner, symbols, not_yet_run, valid)
                except QuantError as error:
                    errors += [error, *error.others]
                    # As in MLIR, one bad function does not hide the next.
                    if not (isinstance(op, ModuleOp) and inner.regions):
                        break
                not_yet_run.discard(inner)
            if errors:
                errors[0].others = errors[1:]
                raise errors[0]
            _verify_end(op, block)
    form = form_of(op)
    if form not in valid:
        _verify_alone(op, symbols)
    if form is not None:
        valid.add(form)


def _verify_alone(op: Operation, symbols: dict[str, Operation]) -> None:
    try:
        if op.name == "func.call":
            _verify_call(op, symbols)
        elif not _expands_rank_zero(op):
            # `verify` would print the whole module into the exception.
            op.verify_()
            if op.successors:
                op.verify(verify_nested_ops=False)
    except QuantError:
        raise
    except XDSL_FAILURES as error:
        if is_our_fault(error):
            raise
        message = " ".join(str(error).split()).removeprefix(f"'{op_name(op)}' ")
        raise op_error(op, message or "is malformed") from None


def _expands_rank_zero(op: Operation) -> bool:
    """Whether the op expands rank 0 to sizes of 1, which MLIR allows and xDSL does not."""
    if op.name != "tensor.expand_shape" or op.properties.get("reassociation") != ArrayAttr([]):
        return False
    types = [type for type in (*op.operand_types, *op.result_types) if isa(type, TensorType)]
    if len(op.operands) != 1 or len(op.results) != 1 or len(types) != 2:
        return False
    source, result = types
    ones = [1] * result.get_num_dims()
    element = source.element_type
    is_stated = op.properties.get("static_output_shape") == DenseArrayBase.from_list(i64, ones)
    return is_stated and types == [TensorType(element, []), TensorType(element, ones)]


def _verify_end(parent: Operation, block: Block) -> None:
    last = block.last_op
    if parent.has_trait(NoTerminator) or (last and last.has_trait(IsTerminator)):
        return
    if last is None:
        raise op_error(parent, "has an empty block, which needs a terminator")
    raise op_error(last, f"ends a block of '{op_name(parent)}', but is not a terminator")


def _symbols_in(table: Operation) -> dict[str, Operation]:
    symbols: dict[str, Operation] = {}
    for block in table.regions[0].blocks:
        for op in block.ops:
            name = op.get_attr_or_prop("sym_name")
            if isinstance(name, StringAttr) and symbols.setdefault(name.data, op) is not op:
                raise op_error(op, f"defines @{name.data} a second time")
    return symbols


def _verify_call(call: Operation, symbols: dict[str, Operation]) -> None:
    """Checks a call against a table, since xDSL searches the whole module for every callee."""
    name = call.properties.get("callee")
    if not isinstance(name, SymbolRefAttr) or name.nested_references:
        raise op_error(call, "needs the name of a function as its 'callee'")
    callee = symbols.get(name.root_reference.data)
    if callee is None or callee.name != "func.func":
        raise op_error(call, f"calls {name}, which is not a function in this module")
    used = FunctionType.from_lists(call.operand_types, call.result_types)
    if used != (declared := callee.properties.get("function_type")):
        raise op_error(call, f"calls {name} as {used}, but its type is {declared}")
