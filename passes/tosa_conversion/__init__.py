"""
The parts of `convert-qnn-to-tosa`.

Products and pools become TOSA's own ops. Every other layer is lowered by its formula in
`semantics`, whose loops are read as `terms` of exact integers. `selection` then finds the TOSA ops
for a term, and `limbs` splits those that need more than TOSA's 32 bits.
"""

__all__: list[str] = []
