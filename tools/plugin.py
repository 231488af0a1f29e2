"""The `xdsl.universe` entry point, which stock `xdsl-opt` loads."""

from quantdialect.execution.universe import UNIVERSE

__all__ = ["UNIVERSE"]
