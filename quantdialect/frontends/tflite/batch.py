"""
Giving a model another batch than the one that its converter wrote into the graph.

Changing such a constant is right if every op treats the samples apart and keeps them on its first
axis. The results are then those of the file's own batch, run several times and joined.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from quantdialect.builder.shapes import Shape
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.support.diagnostics import QuantError

REGROUPING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "FULLY_CONNECTED")
"""The ops that read their input as one row of elements."""


@dataclass
class Batch:
    factor: Fraction | None
    """The new first size over the file's. None if the inputs changed in any other way."""
    followed_by: str | None = None
    """The first layer that was changed to follow the batch."""
    mixed_by: str | None = None
    """The first layer that may move the batch, or combine its samples."""

    @staticmethod
    def of(inputs: Iterable[tuple[FileTensor, Shape]]) -> "Batch":
        factors = {
            Fraction(new[0], old[0]) if old[0] and old[1:] == new[1:] else None
            for tensor, new in inputs
            if (old := tensor.shape) != new
        }
        return Batch(factors.pop() if len(factors) == 1 else None if factors else Fraction(1))

    def scaled(self, shape: Shape) -> Shape | None:
        """One of the file's shapes, with the new batch."""
        if not shape or self.factor is None or (size := shape[0] * self.factor).denominator != 1:
            return None
        return (int(size), *shape[1:])

    def leads(self, tensor: FileTensor, shape: Shape) -> bool:
        """Whether `shape` is the file's for `tensor`, but for a new batch."""
        return shape != tensor.shape and shape == self.scaled(tensor.shape)

    def check(self) -> None:
        if self.followed_by and self.mixed_by:
            raise QuantError(
                f"the batch cannot change: {self.followed_by} has the file's batch written into "
                f"it, and {self.mixed_by} does not keep the samples apart on its first axis; "
                "run the samples one at a time, as --samples does"
            )
