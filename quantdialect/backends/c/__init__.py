"""
The C back end: a printer for lowered IR. It has no code for any quantized op: only the header
that `interface` writes has scales and zero points, those of the inputs and results.

`reading` makes each tensor an expression of its indices, and stores only those that need it.
`schedule` rearranges the loops of each store, `arena` places the buffers, and `source` prints.
"""

__all__: list[str] = []
