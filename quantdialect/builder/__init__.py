"""Building and rewriting IR in the standard dialects. Nothing here is about quantization."""

__all__: list[str] = []
