"""Pass pipelines, as xDSL and as MLIR spell them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from quantdialect.execution.options import Options
from quantdialect.execution.universe import PASSES, multiverse
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.text.failures import XDSL_FAILURES
from quantdialect.text.verifier import verify_module

MLIR_15_NAMES = {
    "quant-convert-simulated-quantization": ArgSpec(
        "convert-fake-quant", {"full_storage": (True,)}
    ),
    "quant-convert-const": ArgSpec("fold-quant-constants", {}),
}

# MLIR's switches may also be bare, or 0 or 1.
_SWITCH_VALUES: dict[object, bool] = {(): True, (True,): True, (False,): False}
_FORMING = ("form-qnn-ops", "fuse-quant-ops")

# Options are kept as they are. Anchors such as `func.func(...)` go: every pass takes the module.
_OPTIONS_OR_NESTING = re.compile(r'(\{(?:"[^"]*"|[^}"])*\}|\[[^\]]*\])|(?:\w+\.\w+|any)\s*\(|[)\s]')


def _passes() -> Mapping[str, Callable[[], type[ModulePass]]]:
    return multiverse().all_passes | PASSES


def pass_names() -> list[str]:
    return [*_passes(), *MLIR_15_NAMES]


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    close = get_close_matches(word, list(known), 1)
    return f"; did you mean '{prefix}{close[0]}'?" if close else ""


def parse_passes(text: str) -> list[ModulePass]:
    if text.count("(") != text.count(")"):
        raise QuantError(f"the parentheses in the pipeline '{text}' do not match")
    flat = _OPTIONS_OR_NESTING.sub(lambda match: re.sub(r"^\{\s+", "{", match[1] or ""), text)
    try:
        return [_instantiate(spec) for spec in parse_pipeline(flat)]
    except ArgSpecParseError as error:
        cause = str(error).strip().rpartition("\n")[2].strip()
        raise QuantError(f"cannot read the pipeline '{text}': {cause}") from None


def _instantiate(spec: ArgSpec) -> ModulePass:
    if spec.name not in pass_names():
        raise QuantError(f"unknown pass '{spec.name}'{suggestion(spec.name, pass_names())}")
    base = MLIR_15_NAMES.get(spec.name, ArgSpec(spec.name, {}))
    kind = _passes()[base.name]()
    options = {field.name: field.type for field in fields(kind)}
    given = dict(base.parameters)
    for name, value in spec.normalize_parameter_names().parameters.items():
        if name not in options:
            advice = f"its options are {', '.join(options)}" if options else "it takes none"
            raise QuantError(f"pass '{spec.name}' has no option '{name}'; {advice}")
        if options[name] is bool:
            if value not in _SWITCH_VALUES:
                raise QuantError(f"option '{name}' of pass '{spec.name}' must be true or false")
            value = (_SWITCH_VALUES[value],)
        given[name] = value
    try:
        return kind.from_spec(ArgSpec(base.name, given))
    except ValueError as error:
        raise QuantError(f"pass '{spec.name}' has a bad option: {error}") from None


@dataclass(frozen=True)
class _AcceptApproximations(ModulePass):
    """Applies `--approximate` for a runtime that only the module names."""

    name = "approximate"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from quantdialect.dialect.binding import Binding

        if (stored := Binding.of(op)).needs_forming:
            replace(stored, approximate=True).store(op)


def named_runtime(passes: Sequence[ModulePass]) -> str | None:
    """The runtime that the pipeline forms for, which a model must be read for too."""
    names = (getattr(step, "runtime", None) for step in passes if step.name in _FORMING)
    return next(filter(None, names), None)


def for_runtime(
    passes: Sequence[ModulePass], runtime: str | None, approximate: bool = False
) -> list[ModulePass]:
    """The pipeline with its fusion set to `runtime`. If it has none, forming comes first."""
    if runtime and not any(step.name in _FORMING for step in passes):
        from quantdialect.execution.pipeline import pipeline

        rounding = next(filter(None, (getattr(step, "rounding", None) for step in passes)), None)
        options = Options(runtime=runtime, approximate=approximate, rounding=rounding)
        return [*pipeline(options).forming, *passes]
    steps: list[ModulePass] = [_AcceptApproximations()] if approximate and not runtime else []
    for step in passes:
        if step.name in _FORMING:
            own = getattr(step, "runtime", None)
            if own and runtime and own != runtime:
                raise QuantError(f"--runtime is {runtime}, but pass '{step.name}' names {own}")
            accepts = approximate or getattr(step, "approximate", False)
            try:
                step = replace(step, runtime=runtime or own, approximate=accepts)
            except ValueError as error:
                raise QuantError(f"pass '{step.name}' has a bad option: {error}") from None
        steps.append(step)
    return steps


def apply_pass(ctx: Context, module: ModuleOp, step: ModulePass) -> None:
    try:
        step.apply(ctx, module)
    except XDSL_FAILURES as error:
        # Our own passes complain with a QuantError, so anything else from them is a slip.
        if isinstance(error, QuantError) or step.name in PASSES:
            raise
        cause = shorten(" ".join(str(error).split()) or type(error).__name__)
        raise QuantError(f"pass '{step.name}' failed: {cause}") from None
    verify_module(module)
