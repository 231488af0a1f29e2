"""The layers that do not have the bits of the named runtime."""

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnknownLoc, i32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.analysis.moves import Move
from quantdialect.builder.editing import erase_dead_ops
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import all_ops, constant_value, defining_op, live_ops
from quantdialect.dialect import QuantizeCastOp, QuantizeOp, qnn
from quantdialect.dialect.binding import (
    OWN,
    Binding,
    inexact_cause,
    mark_inexact,
    marked_arithmetic,
)
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.qnn_forming.float_layers import float_layers, float_products
from quantdialect.passes.qnn_forming.rescaling import lowering_problem
from quantdialect.semantics.runtimes.arithmetic import product_problem
from quantdialect.semantics.runtimes.runtime import Runtime
from quantdialect.support.diagnostics import location_name, op_error, warn
from quantdialect.support.runtime_registry import LITERT, ONNXRUNTIME, TFLITE_MICRO

_REREAD = "give {} the model that it came from"
_DIRECTED = "it rounds {}, and the runtime rounds to nearest"


class InexactLayers:
    """Gathers them while a module is formed, and then refuses or lists them."""

    def __init__(self, module: ModuleOp, runtime: Runtime, approximate: bool):
        self._module, self._runtime = module, runtime.name
        self._arithmetic, self._approximate = runtime, approximate
        self._causes: dict[Operation, str] = {}
        self._given: set[Operation] = set()
        self._layer_at: dict[int, Operation] = {}
        """By the identity of a quantizer's location, the op whose result it quantizes."""

    def note_marks(self) -> None:
        """Takes what frontends and passes have marked, before a rewrite replaces the op."""
        for op in all_ops(self._module):
            if cause := inexact_cause(op, *self._arithmetic.refusals):
                self._note(op, cause)

    def _note(self, op: Operation, cause: str) -> None:
        """Notes a cause. What stands in a quantizer's place is blamed on the layer before it."""
        self._causes.setdefault(self._layer_at.get(id(op.location), op), cause)

    def before_forming(self) -> None:
        """Notes the arithmetic that is there already, and rounds the casts as the runtime does."""
        erase_dead_ops(self._module)
        self.note_marks()
        runtime, stored = self._runtime, Binding.of(self._module)
        remedy = _REREAD.format(runtime)
        for op in live_ops(self._module, RescalingOp):
            self._given.add(op)
            if isinstance(op, qnn.DivOp):
                op.guarded = None
            if self._arithmetic.tflite is not None and _is_tflite_quantize(op):
                op.runtime_attr = StringAttr(runtime)
            if op.rounding and not op.rounding.is_nearest:
                self._causes.setdefault(op, _DIRECTED.format(op.rounding))
            elif op.runtime != runtime:
                # Reading the model again helps only if there is a kernel. Forming would name a
                # requantization's, and might find a weighted sum to be an add.
                is_open = isinstance(op, qnn.RequantizeOp | qnn.WeightedSumOp)
                problem = None if is_open else self._kernel_problem(op)
                held = f"it holds {_describe(op.runtime)}, so {remedy}"
                self._causes.setdefault(op, problem or held)
            elif runtime not in stored.fixed_by and (problem := self._imported_problem(op)):
                self._causes.setdefault(op, problem)
                op.runtime_attr = None
        for op in all_ops(self._module):
            if name := marked_arithmetic(op):
                if name != runtime:
                    self._causes.setdefault(op, f"it holds {_describe(name)}, so {remedy}")
            elif isinstance(op, qnn.LookupOp) and not self._arithmetic.falls_back_to_floats:
                self._causes.setdefault(op, f"its table is filled already, so {remedy}")
        if others := sorted(stored.fixed_by - {runtime}):
            cause = f"it holds {_describe(others[0])}, so {remedy}"
            self._causes.setdefault(self._module, cause)
        for op in _run_time_quantizers(self._module):
            if (layer := defining_op(op.input)) and _names_better(layer, op):
                self._layer_at[id(op.location)] = layer
            try:
                self._round_as_the_runtime(op)
            except ValueError as cause:
                # Sums may pass through a 32-bit type, which forming then removes.
                if _is_wide(op):
                    mark_inexact(op, str(cause), runtime)
                else:
                    self._causes.setdefault(op, str(cause))

    def _round_as_the_runtime(self, op: QuantizeCastOp | QuantizeOp) -> None:
        if not (mode := op.rounding_mode()).is_nearest:
            raise ValueError(_DIRECTED.format(mode))
        if isinstance(op, QuantizeOp):
            if not self._arithmetic.falls_back_to_floats:
                raise ValueError("its scales are no constants along at most one axis")
        elif isinstance(type := element_of(op.result.type), UniformType):
            op.rounding = StringAttr(self._arithmetic.quantize_rounding(type).value)
            op.kernel = op.inverse_scale = op.add_before_rounding = None
            if not self._arithmetic.falls_back_to_floats:
                op.precision = None

    def after_forming(self, reasons: Mapping[Operation, str]) -> None:
        """Notes the layers that got no kernel. `reasons` say why an op has stayed in floats."""
        for op in live_ops(self._module, RescalingOp):
            if op.runtime is None and op not in self._given:
                self._note(op, self._missing_kernel(op))
        # Only now, since a quantizer that became part of a layer is no kernel of its own.
        for op in _run_time_quantizers(self._module):
            try:
                self._follow_kernel(op)
            except ValueError as cause:
                self._note(op, str(cause))
        self.note_marks()
        floats = "it stays in floats, since {}"
        for op in float_products(self._module):
            cause = reasons.get(op, "its sums are not quantized next")
            self._causes.setdefault(op, floats.format(cause))
        if not self._arithmetic.falls_back_to_floats:
            for layer in float_layers(self._module):
                causes = (reasons[op] for op in layer if op in reasons)
                cause = next(causes, "no integer kernel computes it")
                self._causes.setdefault(layer[0], floats.format(cause))

    def _follow_kernel(self, op: QuantizeCastOp | QuantizeOp) -> None:
        type = element_of(op.result.type)
        if not isinstance(op, QuantizeCastOp) or not isinstance(type, UniformType):
            return
        if kernel := self._arithmetic.quantize_kernel(type, shape_of(op.input.type)):
            op.kernel, op.inverse_scale, op.precision = StringAttr(kernel.value), None, None

    def _missing_kernel(self, op: RescalingOp) -> str:
        problem = None if isinstance(op, qnn.WeightedSumOp) else self._kernel_problem(op)
        return problem or "no kernel sums tensors with such real factors or offsets"

    def _imported_problem(self, op: RescalingOp) -> str | None:
        """Says why the runtime cannot compute an op on which a frontend has named it."""
        if self._runtime in (TFLITE_MICRO, LITERT, ONNXRUNTIME):
            # The frontends check their products, and lowering refuses the rest without a trial.
            return self._kernel_problem(op) if self._approximate else None
        return product_problem(self._arithmetic, op) or self._kernel_problem(op)

    def _kernel_problem(self, op: RescalingOp) -> str | None:
        """Says why the runtime cannot compute `op`, if it cannot."""
        trial = op.clone()
        trial.runtime_attr = StringAttr(self._runtime)
        if (problem := lowering_problem(trial)) is None:
            trial.erase()
        return problem

    def settle(self) -> None:
        """Raises for the first layer, or with `approximate` warns of each. Binds the module."""
        module, runtime, stored = self._module, self._runtime, Binding.of(self._module)
        if stored.approximate and runtime in stored.fixed_by and not self._causes:
            self._causes[module] = "some of its layers were approximated before"
        # The ops of one layer share its name.
        layers: dict[str | Operation, tuple[Operation, str]] = {}
        for op, cause in self._causes.items():
            layers.setdefault(location_name(op.location) or op, (op, cause))
        for op, cause in layers.values():
            if not self._approximate:
                count = "it" if len(layers) == 1 else f"and lists all {len(layers)} such layers"
                remedy = f"--approximate (approximate=True) accepts {count}"
                raise op_error(op, f"cannot have the bits of {runtime}: {cause}; {remedy}")
            warn(op, f"only approximates {runtime}: {cause}")
        Binding(runtime, bool(layers), stored.fixed_by | {runtime}).store(module)


def _describe(arithmetic: str | None) -> str:
    return "our own arithmetic" if arithmetic in (None, OWN) else f"the arithmetic of {arithmetic}"


def _names_better(layer: Operation, quantizer: Operation) -> bool:
    if isinstance(quantizer.location, UnknownLoc):
        return False
    return location_name(layer.location) is not None or location_name(quantizer.location) is None


def _is_wide(op: QuantizeCastOp | QuantizeOp) -> bool:
    return element_of(storage_of(op.result.type)) == i32


def _is_tflite_quantize(op: RescalingOp) -> bool:
    """Whether it is TFLite's QUANTIZE of codes, which every runtime reads as the same op."""
    is_tflite = op.runtime in (TFLITE_MICRO, LITERT)
    return is_tflite and isinstance(op, qnn.RequantizeOp) and op.kernel is None


def _run_time_quantizers(module: ModuleOp) -> Iterator[QuantizeCastOp | QuantizeOp]:
    """Finds the quantizers that a runtime runs: not those of weights, even of moved ones."""
    weights: set[SSAValue] = set()
    for op in all_ops(module):
        if isinstance(op, QuantizeCastOp | QuantizeOp):
            if op.input not in weights and constant_codes(op.input) is None:
                yield op
        elif (move := Move.of(op)) and all(
            source in weights or constant_value(source) is not None for source in move.sources
        ):
            weights.update(op.results)
