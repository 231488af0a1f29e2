"""From a source to a function that runs: options, the pipeline, signatures and engines."""

__all__: list[str] = []
