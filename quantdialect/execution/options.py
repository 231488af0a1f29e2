"""All that decides what a source is compiled to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from quantdialect.support.diagnostics import QuantError

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes

# The values of `params.runtime.Runtime`, whose package would bring NumPy into every start-up.
RUNTIMES = ("tflite-micro", "litert", "onnxruntime")


@dataclass(frozen=True)
class Options:
    function: str | None = None
    """The function, or the signature of a TFLite model. None is `main`, or the only one."""
    shapes: "Shapes | None" = None
    """The sizes of named inputs."""
    runtime: str | None = None
    """Whose bits to give. It implies `fuse`."""
    approximate: bool = False
    """Accept the layers that cannot have those bits."""
    rounding: str | None = None
    """The mode of the ops that name none."""
    fuse: bool = False
    """Form `qnn` ops from the float ops between casts."""
    integer_io: bool = False
    """Take and give codes where the function would quantize an input or dequantize a result."""

    def __post_init__(self) -> None:
        if self.runtime is not None and self.runtime not in RUNTIMES:
            known = ", ".join(RUNTIMES)
            raise QuantError(f"unknown runtime '{self.runtime}'; the runtimes are {known}")
        if self.rounding is not None:
            from quantdialect.params import Rounding

            if self.rounding not in (*Rounding,):
                modes = ", ".join(Rounding)
                raise QuantError(f"unknown rounding '{self.rounding}'; the modes are {modes}")


DEFAULTS = Options()
