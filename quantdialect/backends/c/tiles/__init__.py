"""
Register tiles: a few sums of products at a time, which never leave the registers.

`products` finds such a sum in a layer's loops, and `planning` chooses its kernel. `matrix` gathers
`windows`, and `dots` multiplies them by packed `weights`. `sliding` reads in place, for sums that
share no window. Both hand their sums to `results`. What depends on the processor is in `cores`, and
the names of its vector instructions are in `vectors`.
"""

__all__: list[str] = []
