"""Each run-time formula, once, as a builder of scalar `arith` and `math` ops."""

__all__: list[str] = []
