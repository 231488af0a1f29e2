"""
Kernels of our own for quantized models, as vector IR that IREE compiles and runs.

They are made from the lowered loops, whose scalar bodies they run on vectors. So every formula
comes from `semantics/`, and a kernel adds only its loops and its layout.

`planner` walks a function, `reductions` picks a kernel for each sum, and `tensors` keeps track of
where each value lies. The kernels are in `products`, `winograd`, `depthwise`,
`vector_reductions`, `row_reductions`, `unpacked_products` and `loops`. Any size in them may be
dynamic: see `extents`. `shortening` rewrites what a kernel stores, and `chains` puts small
kernels in one dispatch.
"""

__all__: list[str] = []
