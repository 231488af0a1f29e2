"""
The C back end: a printer for lowered IR, which knows nothing about quantization.

`reading` makes each tensor an expression of its indices, and stores only those that need it.
`schedule` rearranges the loops of each store, `arena` places the buffers, and `source` prints.
"""

__all__: list[str] = []
