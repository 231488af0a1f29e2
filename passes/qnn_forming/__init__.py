"""
`qnn` ops from the float ops between a `dcast` and a `qcast`.

Walking forward from each `dcast`, a float value is described as an `AffineSum` of scaled integer
tensors. Each op either maps such sums to another, or raises `Unfusable` with the reason. At a
`qcast`, `quantizer` chooses the op that rounds the sum, or looks back for a table or a softmax.
"""

__all__: list[str] = []
