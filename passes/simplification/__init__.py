"""The patterns of `simplify-quant-casts`. None changes a result's bits."""

__all__: list[str] = []
