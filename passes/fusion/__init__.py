"""
Integer forms of the float ops between a `dcast` and a `qcast`.

Walking forward from each `dcast`, a float value is described as a `Linear`: a sum of scaled integer
tensors. Each op either maps such sums to another, or raises `Unfusable` with the reason. At a
`qcast` the sum is requantized in fixed point.
"""

__all__: list[str] = []
