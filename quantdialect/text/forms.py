"""Lowered code repeats a few ops thousands of times. Those of one form verify and print alike."""

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation

Form = tuple[object, ...]

# xDSL's own ops whose validity and text depend on nothing outside their form.
_SELF_CONTAINED = ("arith.", "math.", "linalg.yield", "linalg.generic", "tensor.empty")
_SCALARS = (IntegerAttr, FloatAttr)


def form_of(op: Operation) -> Form | None:
    """
    All about an op but which values it takes and which ops it holds, or None if more matters.

    Attributes count by identity, which is far quicker than hashing them, so a form is only good
    while the module is alive and unchanged.
    """
    if op.attributes or op.successors or not op.name.startswith(_SELF_CONTAINED):
        return None
    if op.name == "arith.constant" and type(op.properties.get("value")) not in _SCALARS:
        return None
    bodies = [
        [(*(id(argument.type) for argument in block.args),) for block in region.blocks]
        for region in op.regions
    ]
    return (
        type(op),
        op.next_op is None,
        len(op.results),
        *[id(value.type) for value in (*op.results, *op.operands)],
        *op.properties,
        *map(id, op.properties.values()),
        *map(tuple, bodies),
    )
