"""Other producers' ops, read in generic form, as quant ops and linalg."""

__all__: list[str] = []
