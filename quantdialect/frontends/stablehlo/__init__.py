"""StableHLO's quantized programs."""

__all__: list[str] = []
