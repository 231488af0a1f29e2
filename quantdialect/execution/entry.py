"""The function to run, with its callees, in a module of its own."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from quantdialect.builder.functions import choose_function, reachable_copies
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import may_write_part
from quantdialect.builder.values import all_ops, defining_op
from quantdialect.dialect import PackOp, QuantizeOp, StorageCastOp
from quantdialect.dialect.binding import Binding
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.state import state_of, without_state
from quantdialect.dialect.types import StoredType
from quantdialect.execution.options import DEFAULTS, Options
from quantdialect.execution.pipeline import pipeline
from quantdialect.execution.reading import Path, make_context, read
from quantdialect.execution.shapes import fix_shapes, refine_shapes
from quantdialect.execution.signature import Signature
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import (
    UNSIGNED_MARK,
    aliases_of,
    input_names,
    input_signs,
    result_names,
)
from quantdialect.passes.importing import import_everything
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import optional_dtype
from quantdialect.text.dense import dense_from_array


class Entry:
    """The passes run on it in place, so that a caller's probes and maps of ops stay valid."""

    def __init__(self, source: ModuleOp | Path, options: Options = DEFAULTS):
        """Copies the function out of `source`, imports its foreign ops and settles its types."""
        self.options, self.ctx = options, make_context(allow_unregistered=True)
        if not isinstance(source, ModuleOp):
            is_model = model_format(os.fspath(source)) is not None
            source = read(source, self.ctx, options if is_model else DEFAULTS)
        original = choose_function(source, options.function)
        self.functions = reachable_copies(original)
        self.function = self.functions[original.sym_name.data]
        self.module = ModuleOp(list(self.functions.values()))
        _binding_around(original).store(self.module)
        if options.shapes:
            fix_shapes(self.function, options.shapes)
        import_everything(self.ctx, self.module, must_run=True)
        # IREE would lose the other elements.
        if op := next(filter(may_write_part, all_ops(self.module)), None):
            raise op_error(
                op,
                "cannot run: it indexes its output by an expression, or along a diagonal; "
                "loop over all of it and select by 'linalg.index'",
            )
        if options.shapes:
            # Importing turns variables into inputs of other types.
            fix_shapes(self.function, options.shapes)
        self._apply(pipeline(options).interface)
        self.state = state_of(self.function)
        """What its last arguments and results are. The names and signs below leave them out."""
        self.input_names = without_state(input_names(self.function), self.state)
        self.input_aliases = aliases_of(self.function.arg_attrs, self.input_names)
        self.input_signs = without_state(input_signs(self.function), self.state)
        self.unsigned = without_state(_unsigned_results(self.function), self.state)
        self.declarations = {n: f.clone() for n, f in self.functions.items() if f.is_declaration}
        """The functions without a body, with the types that lowering will strip."""

    def copy(self, options: Options = DEFAULTS) -> "Entry":
        """The function as it is now, with other options."""
        return Entry(self.module, replace(options, function=self.function.sym_name.data))

    def form(self) -> None:
        """Makes `qnn` ops if the options ask for them, or the module has a stored runtime."""
        fuse = self.options.fuse or Binding.of(self.module).runtime is not None
        self._apply(pipeline(replace(self.options, fuse=fuse)).forming)

    def lower(self, after_stage: Callable[[], None] = lambda: None) -> None:
        """Forms, and then leaves only standard dialects."""
        self.form()
        after_stage()
        self._apply(pipeline(self.options).lowering)
        after_stage()
        # Sizes can now pass the ops that have become loops.
        refine_shapes(self.function)
        signature = self.function.function_type
        for type in (*signature.inputs, *signature.outputs):
            if optional_dtype(element_of(type)) is None:
                raise op_error(self.function, f"cannot run, since no array holds a {type}")

    def _apply(self, steps: Sequence[ModulePass]) -> None:
        for step in steps:
            step.apply(self.ctx, self.module)

    @property
    def signature(self) -> Signature:
        name, whole = self.function.sym_name.data, self.function.function_type
        inputs, outputs = (without_state(t.data, self.state) for t in (whole.inputs, whole.outputs))
        type = FunctionType.from_lists(inputs, outputs)
        held = zip(self.state, whole.inputs.data[len(inputs) :], strict=True)
        state = tuple(dense_from_array(v.initial, element_of(storage_of(t))) for v, t in held)
        results = result_names(self.function)
        aliases = self.input_aliases, aliases_of(self.function.res_attrs, results)
        return Signature(
            name, type, self.input_names, results, self.unsigned, self.input_signs, *aliases, state
        )

    def checked_arguments(self, given: Sequence[Any]) -> list[Array]:
        return self.signature.to_engine(given)


def _binding_around(op: Operation | None) -> Binding:
    """The binding of the nearest module that has one."""
    while op is not None and Binding.of(op) == Binding():
        op = op.parent_op()
    return Binding() if op is None else Binding.of(op)


def _unsigned_results(function: func.FuncOp) -> list[bool]:
    """Lowering forgets signedness, so it is noted first."""
    end = next((op for op in function.walk() if isinstance(op, func.ReturnOp)), None)
    if end is None:
        raise op_error(function, "never returns")
    marked = {n for n, attrs in enumerate(function.res_attrs or ()) if UNSIGNED_MARK in attrs.data}
    return [n in marked or _is_unsigned(value) for n, value in enumerate(end.operands)]


def _is_unsigned(value: SSAValue) -> bool:
    while not isinstance(element := element_of(value.type), StoredType):
        op = defining_op(value)
        if not isinstance(op, StorageCastOp | tensor.CastOp):
            return isinstance(op, PackOp) or (
                isinstance(op, QuantizeOp) and not op.storage.is_signed
            )
        value = op.operands[0]
    return not element.is_signed
