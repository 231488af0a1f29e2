"""Writing a `qnn` graph as a model for another runtime."""

__all__: list[str] = []
