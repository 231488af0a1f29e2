"""Other producers' quantization ops, read in generic form, as quant ops."""

__all__: list[str] = []
