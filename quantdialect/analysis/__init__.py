"""Reading IR: one answer each to what a loop sums, what a window reads, and what only moves."""

__all__: list[str] = []
