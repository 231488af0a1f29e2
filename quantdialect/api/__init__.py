"""All that the commands can do. The public names are exported by `quantdialect`."""

__all__: list[str] = []
