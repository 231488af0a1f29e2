"""What runs or prints lowered IR."""

__all__: list[str] = []
