"""
Kernels of our own for quantized models, as vector IR that IREE compiles and runs.

They are made from the lowered loops, whose scalar bodies they run on vectors. So every formula
comes from `semantics/`, and a kernel adds only its loops and its layout.
"""

__all__: list[str] = []
