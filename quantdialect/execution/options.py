"""All that decides what a source is compiled to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from quantdialect.support.diagnostics import QuantError
from quantdialect.support.runtime_registry import checked_runtime

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes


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
        if self.runtime is not None:
            try:
                checked_runtime(self.runtime)
            except ValueError as error:
                raise QuantError(str(error)) from None
        if self.rounding is not None:
            from quantdialect.params import Rounding

            if self.rounding not in (*Rounding,):
                modes = ", ".join(Rounding)
                raise QuantError(f"unknown rounding '{self.rounding}'; the modes are {modes}")


DEFAULTS = Options()
