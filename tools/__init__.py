"""The commands and the xDSL plug-in: arguments in, exit code out."""

__all__: list[str] = []
