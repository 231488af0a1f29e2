"""The passes from an imported module to standard dialects. Every way in takes them from here."""

from typing import NamedTuple

from xdsl.passes import ModulePass

from quantdialect import passes
from quantdialect.execution.options import Options
from quantdialect.params import Rounding


class Pipeline(NamedTuple):
    """Three stages, since some callers stop early or look at the module in between."""

    interface: list[ModulePass]
    """Settles the types of arguments and results."""
    forming: list[ModulePass]
    """Makes the `qnn` ops, and so fixes the bits."""
    lowering: list[ModulePass]


def pipeline(options: Options) -> Pipeline:
    rounding = options.rounding or Rounding.NEAREST_EVEN.value
    stages = Pipeline([], [], [passes.QuantToArithPass(rounding)])
    if options.integer_io:
        stages.interface.extend([passes.ConvertFakeQuantPass(), passes.IntegerIoPass()])
    if options.fuse or options.runtime:
        runtime, approximate = options.runtime, options.approximate
        stages.forming.append(
            passes.FormQnnOpsPass(rounding=rounding, runtime=runtime, approximate=approximate)
        )
    return stages
