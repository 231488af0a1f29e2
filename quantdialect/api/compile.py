"""From a model to a file that can be shipped."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from quantdialect.api.export import exported
from quantdialect.api.firmware import (
    TestInputs,
    dropped_casts,
    lowered_casts,
    recorded_calls,
    runtime_of,
)
from quantdialect.backends.c.arena import plan_arena
from quantdialect.backends.c.externs import externs_of
from quantdialect.backends.c.firmware.conversions import conversion_lines
from quantdialect.backends.c.firmware.costs import LayerCost
from quantdialect.backends.c.firmware.options import option_lines
from quantdialect.backends.c.firmware.self_test import SelfTest, gives_the_engines_bits
from quantdialect.backends.c.interface import ORIGIN, Interface, Port, identifier
from quantdialect.backends.c.reading import read_function
from quantdialect.backends.c.recomputation import recompute
from quantdialect.backends.c.scratch import limit_scratch
from quantdialect.backends.c.source import SourceFile
from quantdialect.backends.c.state import renew_in_place
from quantdialect.backends.c.tiles.cores import Core, core_named
from quantdialect.backends.c.tiles.planning import plan_tiles
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.state import without_state
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import UniformType
from quantdialect.execution.bytecode import compile_bytecode
from quantdialect.execution.entry import Entry
from quantdialect.execution.externals import Externals
from quantdialect.execution.options import Options
from quantdialect.execution.overwriting import check_model_is_kept
from quantdialect.execution.reading import Path
from quantdialect.exporters.formats import EXPORT_FORMATS
from quantdialect.frontends.marks import (
    UNSIGNED_MARK,
    Shapes,
    aliases_of,
    result_names,
    shape_flags,
)
from quantdialect.support.diagnostics import QuantError, op_error
from quantdialect.support.elements import without_repeats
from quantdialect.support.files import STANDARD_OUTPUT, file_errors, replacing, replacing_all
from quantdialect.support.limits import room_to_recurse
from quantdialect.support.memory import BYTES_WORTH_A_COLLECTION, give_back_memory
from quantdialect.support.outputs import check_distinct, check_output_name

__all__ = ["Footprint", "LayerCost", "compile_model"]


@dataclass(frozen=True)
class Footprint:
    """The memory that compiled C needs, beside its code and its stack."""

    arena_bytes: int
    input_bytes: int
    output_bytes: int
    constant_bytes: int
    peak_layers: tuple[str, ...]
    """The layers of the function during which the arena is fullest."""
    state_bytes: int = 0
    io_in_arena: bool = False
    """Whether `arena_bytes` includes the inputs and outputs."""
    layers: tuple[LayerCost, ...] = ()
    """In the order of the numbers that the profiling hooks get."""

    @property
    def ram_bytes(self) -> int:
        outside = 0 if self.io_in_arena else self.input_bytes + self.output_bytes
        return self.arena_bytes + self.state_bytes + outside


def compile_model(
    source: ModuleOp | Path,
    output: Path,
    function: str | None = None,
    *,
    runtime: str | None = None,
    approximate: bool = False,
    shapes: Shapes | None = None,
    integer_io: bool = False,
    target_triple: str | None = None,
    target_cpu: str | None = None,
    io_in_arena: bool = False,
    self_test: TestInputs | None = None,
    externals: Externals | None = None,
) -> Footprint | None:
    """
    Writes `NAME.c` with `NAME.h` beside it, and gives their footprint. Or writes `NAME.vmfb`,
    or a model for another runtime, such as `NAME.onnx`.

    `source` is a module, which is left as it is, or a path. A `.vmfb` is by default for this
    machine. C is portable, unless `target_cpu` names a Cortex-M. If it fails, no file is changed.
    The output `-` sends the header and then the C to standard output. With `io_in_arena`, the C
    has its inputs and outputs in the arena, where layers write over what they have finished with.
    `self_test` has inputs for the C to test itself on. The NumPy engine gives the outputs, with
    `externals` for the functions that the model only declares.
    """
    path = os.fspath(output)
    stem, suffix = ("net", ".c") if path == STANDARD_OUTPUT else os.path.splitext(path)
    if suffix.lower() not in (known := (".c", ".vmfb", *EXPORT_FORMATS)):
        listed = f"{', '.join(known[:-1])} or {known[-1]}"
        raise QuantError(f"cannot write '{path}': the name must end in {listed}")
    if (format := EXPORT_FORMATS.get(suffix.lower())) and (target_triple or target_cpu):
        raise QuantError(f"a target is for C or a .vmfb; {format.title} is the same for all")
    is_c = suffix.lower() == ".c"
    if is_c and target_triple:
        raise QuantError("a target triple is for a .vmfb; for C, name only the CPU")
    if io_in_arena and not is_c:
        raise QuantError(f"only C has an arena for its inputs and outputs, and '{path}' is not C")
    if self_test is not None and not is_c:
        raise QuantError(f"only C has a self-test, and '{path}' is not C")
    core = core_named(target_cpu) if is_c else None
    outputs = {path: suffix.lower()}
    if is_c and path != STANDARD_OUTPUT:
        outputs[f"{stem}.h"] = ".h"
    for name, kind in outputs.items():
        check_output_name(name, [kind])
    check_distinct(outputs)
    if not isinstance(source, ModuleOp):
        check_model_is_kept(os.fspath(source), outputs)
    if ".h" in outputs.values():
        _check_header_is_ours(f"{stem}.h")
    options = Options(function, shapes, runtime, approximate, fuse=True, integer_io=integer_io)
    with room_to_recurse():
        if format is not None:
            model = exported(source, format, options)
            with replacing(path) as file:
                file.write(model)
            return None
        entry = Entry(source, options)
        if core is None:
            entry.lower()
            bytecode = compile_bytecode(entry, triple=target_triple, cpu=target_cpu)
            with replacing(path) as file:
                file.write(bytecode)
            return None
        prefix = identifier(os.path.basename(stem))
        code, header, footprint = _as_c(
            entry, prefix, core, io_in_arena, self_test, externals or {}
        )
    with replacing_all(list(outputs)) as files:
        # On standard output, one file has both.
        files[-1].write(header.encode())
        files[0].writelines(piece.encode() for piece in code)
    return footprint


def _check_header_is_ours(path: str) -> None:
    """Refuses to replace a header that no earlier run wrote, since no argument names it."""
    if not os.path.isfile(path):
        return
    with file_errors("read", path), open(path, encoding="utf-8-sig", errors="replace") as file:
        first_line = file.readline(len(ORIGIN) + 1)
    if first_line and first_line.rstrip() != ORIGIN:
        raise QuantError(
            f"cannot write the header '{path}': a file that quant-compile did not write has that "
            "name; move it, or give the output another name"
        )


def _as_c(
    entry: Entry,
    prefix: str,
    core: Core,
    io_in_arena: bool,
    self_test: TestInputs | None,
    externals: Externals,
) -> tuple[Iterable[str], str, Footprint]:
    """The pieces of the C file, the header, and their footprint."""
    function = entry.function
    types = dict(zip(entry.input_names, function.function_type.inputs, strict=False))
    if flags := shape_flags(types):
        raise op_error(function, f"has dynamic sizes, which C cannot take; fix them with {flags}")
    interface = Interface(prefix, _inputs(entry), _outputs(entry), bool(entry.state), io_in_arena)
    externs = externs_of(prefix, entry.declarations)
    dropped, runtime = dropped_casts(entry), runtime_of(entry)
    entry.lower(partial(_drop_old_weights, function))
    unsigned = [port.is_unsigned for port in interface.outputs]
    procedure, result_shapes = read_function(
        function, entry.functions, externs, unsigned, io_in_arena
    )
    if io_in_arena:
        recompute(procedure)
    renew_in_place(procedure)
    shapes = [*map(shape_of, types.values()), *result_shapes]
    casts, test = lowered_casts(interface, shapes, dropped, runtime), None
    if self_test is not None:
        calls = recorded_calls(entry, self_test, externals, interface, casts)
        test = SelfTest(interface, calls, gives_the_engines_bits(procedure))
    plan_tiles(procedure, core)
    if io_in_arena:
        limit_scratch(procedure)
    arena = plan_arena(procedure, io_in_arena)
    source = SourceFile(procedure, arena, interface, externs, core)
    # C has no empty arrays.
    arena_bytes = max(arena.bytes, 1)
    state_bytes = max(source.state.bytes, 1) if entry.state else 0
    footprint = Footprint(
        arena_bytes,
        sum(buffer.bytes for buffer in procedure.inputs),
        sum(buffer.bytes for buffer in procedure.outputs),
        source.constant_bytes,
        arena.peak.names if arena.peak else (),
        state_bytes,
        io_in_arena,
        tuple(source.costs),
    )
    offsets = [arena.offsets[x] for x in (*procedure.inputs, *procedure.outputs) if io_in_arena]
    rest = chain(
        *(extern.header_lines() for extern in externs.values()),
        test.header_lines() if test else (),
        conversion_lines(interface, casts),
        option_lines(prefix, [layer.label for layer in source.costs]),
    )
    header = interface.header(shapes, offsets, arena_bytes, state_bytes, source.checks, rest)
    return chain(source.text(), test.text(offsets) if test else ()), header, footprint


def _drop_old_weights(function: func.FuncOp) -> None:
    """Frees the constants that a stage has replaced, if those that are left are large."""
    made = (op.result for op in function.walk() if isinstance(op, arith.ConstantOp))
    arrays = (array for value in made if (array := constant_value(value)) is not None)
    if sum(without_repeats(array).nbytes for array in arrays) >= BYTES_WORTH_A_COLLECTION:
        give_back_memory()


def _inputs(entry: Entry) -> list[Port]:
    marked = {
        n for n, marks in enumerate(entry.function.arg_attrs or ()) if UNSIGNED_MARK in marks.data
    }
    names, aliases = entry.input_names, entry.input_aliases
    return [
        _port(names[number], aliases, value, _as_first_read(value), number in marked)
        for number, value in enumerate(without_state(entry.function.args, entry.state))
    ]


def _outputs(entry: Entry) -> list[Port]:
    end = next(op for op in entry.function.walk() if isinstance(op, func.ReturnOp))
    names = dict(enumerate(result_names(entry.function)))
    aliases = aliases_of(entry.function.res_attrs, [*names.values()])
    return [
        _port(names.get(number), aliases, value, _as_last_made(value), entry.unsigned[number])
        for number, value in enumerate(without_state([*end.operands], entry.state))
    ]


def _port(
    name: str | None,
    aliases: Mapping[str, str],
    value: SSAValue,
    typed: SSAValue,
    is_unsigned: bool,
) -> Port:
    """
    Describes an input or output. `typed` has the codes of `value`, perhaps in a quantized type.
    """
    element = element_of(typed.type)
    if isinstance(element, StoredType):
        is_unsigned = not element.is_signed
    quantized = element if isinstance(element, UniformType) else None
    others = [alias for alias, meant in aliases.items() if meant == name]
    return Port(name, element_of(storage_of(value.type)), is_unsigned, quantized, others)


def _keeps_codes(op: Operation | None, value: SSAValue) -> bool:
    is_bare = not isinstance(element_of(value.type), StoredType)
    return is_bare and isinstance(op, StorageCastOp | tensor.CastOp)


def _as_first_read(value: SSAValue) -> SSAValue:
    users = (use.operation for use in value.uses)
    readings = [_as_first_read(op.results[0]) for op in users if _keeps_codes(op, value)]
    return readings[0] if len({element_of(each.type) for each in readings}) == 1 else value


def _as_last_made(value: SSAValue) -> SSAValue:
    while (op := defining_op(value)) and _keeps_codes(op, value):
        value = op.operands[0]
    return value
