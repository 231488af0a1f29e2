"""Edits to the kernels that IREE generates, for which it has no flags."""

from collections.abc import Iterator
from functools import cache
from itertools import permutations
from typing import Any

from quantdialect.backends.iree.target import IreeTarget
from quantdialect.backends.iree.tool import import_iree

_FLOAT_ARITHMETIC = ("llvm.fadd", "llvm.fsub", "llvm.fmul")
_SHADER_ARITHMETIC = ("spirv.FAdd", "spirv.FSub", "spirv.FMul", "spirv.FDiv")
_PREFETCH_BYTES = 8192
_PREFETCH_BYTES_WITH_TABLES = 2048
"""Lines fetched further ahead would push the tables out of the nearest cache."""
_SET_MXCSR = """
    %ieee_mode = llvm.mlir.constant(0x1F80 : i32) : i32
    llvm.inline_asm has_side_effects "ldmxcsr $0", "m" %ieee_mode : (i32) -> ()"""
# Where the runtime flushes subnormals to zero around kernels. It restores the caller's mode after.
_KEEP_SUBNORMALS = {
    "x86_32": _SET_MXCSR,
    "x86_64": _SET_MXCSR,
    "arm_32": r"""
        %ieee_mode = llvm.mlir.constant(0 : i32) : i32
        llvm.inline_asm has_side_effects ".fpu vfpv2\0Avmsr fpscr, $0", "r" %ieee_mode
            : (i32) -> ()""",
    "arm_64": 'llvm.inline_asm has_side_effects "msr fpcr, xzr", "" : () -> ()',
}


class MissingSiteError(RuntimeError):
    """Raised if IREE's kernels no longer look as they did, so an edit would silently do nothing."""


def make_strict(text: str, target: IreeTarget) -> str:
    """Edits the kernels in `text`, which is IREE's own IR with its executables translated."""
    ir = import_iree("compiler.ir")
    with ir.Context() as context:
        context.enable_multithreading(False)
        module = ir.Module.parse(text).operation
        _edit_kernels(module, target)
        return module.get_asm()


def _edit_kernels(module: Any, target: IreeTarget) -> None:
    for name, kernel in _kernels(module):
        ops = [op for function in (kernel, *_callees(name, kernel)) for op in _walk(function)]
        _forbid_contraction(name, ops, is_always_flagged=target.device == "cpu")
        if target.device == "cuda":
            _round_square_roots(ops)
        elif target.device == "cpu":
            _drop_alignment_promises(name, ops)
            _prepend(kernel, _KEEP_SUBNORMALS.get(target.architecture, ""))
            if "_dispatch_" in name and "_elementwise" in name:
                _prefetch(list(_walk(kernel)))


def _walk(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for view in block.operations:
                yield view.operation
                yield from _walk(view.operation)


def _children(parent: Any, *names: str) -> list[Any]:
    ops = (view.operation for view in parent.regions[0].blocks[0].operations)
    return [op for op in ops if op.name in names]


def _kernels(module: Any) -> Iterator[tuple[str, Any]]:
    for executable in _children(module, "hal.executable"):
        if not (variants := _children(executable, "hal.executable.variant")):
            raise MissingSiteError("an executable has no variant")
        for variant in variants:
            functions = {
                op.attributes["sym_name"].value: op
                for inner in _children(variant, "builtin.module")
                for op in _walk_functions(inner)
            }
            for export in _children(variant, "hal.executable.export"):
                if (name := export.attributes["sym_name"].value) not in functions:
                    raise MissingSiteError(f"kernel {name} has no translated function")
                yield name, functions[name]


def _callees(name: str, kernel: Any) -> list[Any]:
    functions = _children(kernel.parent, "llvm.func")
    return [op for op in functions if op.attributes["sym_name"].value.startswith(f"{name}_")]


def _walk_functions(module: Any) -> Iterator[Any]:
    yield from _children(module, "llvm.func", "spirv.func")
    for inner in _children(module, "spirv.module"):
        yield from _walk_functions(inner)


def _forbid_contraction(name: str, ops: list[Any], is_always_flagged: bool) -> None:
    """Fusing a multiply and an add skips a rounding."""
    ir = import_iree("compiler.ir")
    contract, exact = (ir.Attribute.parse(f"#llvm.fastmath<{f}>") for f in ("contract", "none"))
    for op in ops:
        if op.name in _SHADER_ARITHMETIC:
            op.attributes["no_contraction"] = ir.UnitAttr.get()
        elif "fastmathFlags" in op.attributes and op.attributes["fastmathFlags"] == contract:
            op.attributes["fastmathFlags"] = exact
        elif (
            is_always_flagged
            and op.name in _FLOAT_ARITHMETIC
            and "contract" not in str(op.attributes["fastmathFlags"])
        ):
            raise MissingSiteError(f"{op.name} in {name} does not say that it may be contracted")


def _round_square_roots(ops: list[Any]) -> None:
    """Takes LLVM's square root in place of libdevice's, which is approximate in f32."""
    ir = import_iree("compiler.ir")
    for op in ops:
        if op.name == "llvm.call" and str(op.attributes["callee"]) == "@__nv_sqrtf":
            with ir.InsertionPoint(op), op.location:
                root = ir.Operation.create("llvm.intr.sqrt", [op.result.type], [*op.operands])
            op.result.replace_all_uses_with(root.result)
            op.erase()


def _drop_alignment_promises(name: str, ops: list[Any]) -> None:
    """Arguments are NumPy's own buffers, which are not aligned to 64 bytes."""
    promises = [op for op in ops if op.name == "llvm.intr.assume" and _has_align_bundle(op)]
    # A kernel that only hands its buffers to a microkernel promises nothing.
    if (
        not promises
        and not any(op.name == "llvm.call" for op in ops)
        and any(map(_vector_bits, ops))
    ):
        raise MissingSiteError(f"kernel {name} does not say how its buffers are aligned")
    for op in promises:
        op.erase()


def _has_align_bundle(op: Any) -> bool:
    tags = op.attributes["op_bundle_tags"] if "op_bundle_tags" in op.attributes else ()  # noqa: SIM401
    return any(tag.value == "align" for tag in tags)


def _prepend(kernel: Any, text: str) -> None:
    holder = import_iree("compiler.ir").Module.parse(f"llvm.func @f() {{\n{text}\nllvm.return }}")
    *ops, _ = holder.body.operations[0].regions[0].blocks[0].operations
    first = kernel.regions[0].blocks[0].operations[0]
    for op in ops:
        op.move_before(first)


def _vector_bits(op: Any) -> int:
    """The size of the vector that an op loads or stores, or else 0."""
    if op.name not in ("llvm.load", "llvm.store"):
        return 0
    type = (op.result if op.name == "llvm.load" else op.operands[0]).type
    if not isinstance(type, import_iree("compiler.ir").VectorType) or type.shape[0] == 1:
        return 0
    return type.shape[0] * getattr(type.element_type, "width", 64)


def _prefetch(ops: list[Any]) -> None:
    """
    The processor's own prefetcher stops at the end of every page. Asking for a store's lines too
    only delays the loads, unless the store moves more than they do.
    """
    ir = import_iree("compiler.ir")
    streams = _streams(accesses := [op for op in ops if _vector_bits(op)])
    distance = _PREFETCH_BYTES if len(streams) == len(accesses) else _PREFETCH_BYTES_WITH_TABLES
    offset = {
        "rawConstantIndices": ir.DenseI32ArrayAttr.get([distance]),
        "elem_type": ir.TypeAttr.get(ir.IntegerType.get_signless(8)),
    }
    settings = {"cache": 1, "hint": 3, "rw": 0}
    kind = {key: ir.Attribute.parse(f"{value} : i32") for key, value in settings.items()}
    widest_load = max((_vector_bits(op) for op in streams if op.name == "llvm.load"), default=0)
    for op in streams:
        if op.name == "llvm.load" or _vector_bits(op) > widest_load:
            address = op.operands[-1]
            with ir.InsertionPoint(op), op.location:
                ahead = ir.Operation.create("llvm.getelementptr", [address.type], [address], offset)
                ir.Operation.create("llvm.intr.prefetch", [], [ahead.result], kind)


def _streams(accesses: list[Any]) -> list[Any]:
    """Leaves out what a loop reads again on each turn, such as a row of scales. It is cached."""
    ir = import_iree("compiler.ir")

    @cache
    def counters(value: Any) -> frozenset[Any]:
        if isinstance(value.owner, ir.Block):
            return frozenset([value])
        return frozenset[Any]().union(*map(counters, value.owner.operands))

    moves = [counters(op.operands[-1]) for op in accesses]
    fewer = {own for own, other in permutations({*moves}, 2) if own < other}
    return [op for op, own in zip(accesses, moves, strict=True) if own not in fewer]
