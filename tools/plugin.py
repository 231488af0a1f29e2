"""The `xdsl.universe` entry point, which stock `xdsl-opt` loads."""

from quantdialect.api.universe import UNIVERSE

__all__ = ["UNIVERSE"]
