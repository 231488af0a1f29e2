"""`convert-quant-stats`."""

from dataclasses import asdict, dataclass, replace

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.builder.values import live_ops
from quantdialect.dialect.binding import Binding
from quantdialect.passes.calibration.conversion import convert
from quantdialect.passes.calibration.kept import patterns_by_function
from quantdialect.passes.calibration.scheme import Scheme


@dataclass(frozen=True)
class ConvertQuantStatsPass(ModulePass):
    """Turn quant.stats into typed casts by the nudging rules, and quantize weights and biases."""

    name = "convert-quant-stats"

    activation_bits: int = 8
    weight_bits: int = 8

    block_size: int | None = None
    """How many 4-bit weights share a scale, 32 by default. With 0, all those of a channel do."""

    runtime: str | None = None
    """Keep to the scales and zero points that this runtime's kernels take, and store it."""

    weights_only: bool = False
    """Leave the activations in floats, whatever statistics they have."""

    dynamic: bool = False
    """Quantize the inputs of dense layers at run time, and no other activations."""

    keep_float: tuple[str, ...] = ()
    """Patterns for the names of the layers to leave in floats."""

    def __post_init__(self) -> None:
        self._scheme()

    def _scheme(self) -> Scheme:
        return Scheme(**asdict(self))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = [each for each in live_ops(op, func.FuncOp) if len(each.body.blocks) == 1]
        for function, patterns in patterns_by_function(functions, self.keep_float).items():
            convert(function, replace(self._scheme(), keep_float=patterns))
        if self.runtime is not None:
            replace(Binding.of(op), runtime=self.runtime).store(op)
