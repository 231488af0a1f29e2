"""Lowered code repeats a few ops thousands of times. Those of one form verify and print alike."""

# pyright: reportPrivateUsage=false
from operator import attrgetter

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation

OpForm = tuple[object, ...]

# xDSL's own ops whose validity and text depend on nothing outside their form.
_SELF_CONTAINED = ("arith.", "math.", "linalg.yield", "linalg.generic", "tensor.empty")
_SCALARS = (IntegerAttr, FloatAttr)
_TYPE = attrgetter("_type")


def form_of(op: Operation) -> OpForm | None:
    """
    All about an op but which values it takes and which ops it holds, or None if more matters.

    Attributes count by identity, which is far quicker than hashing them, so a form is only good
    while the module is alive and unchanged.
    """
    if op.attributes or op._successors or not op.name.startswith(_SELF_CONTAINED):
        return None
    properties = op.properties
    if op.name == "arith.constant" and type(properties.get("value")) not in _SCALARS:
        return None
    form: list[object] = [type(op), op._next_op is None, len(op.results), *properties]
    form += map(id, properties.values())
    form += map(id, map(_TYPE, op.results + op._operands))
    for region in op.regions:
        form.append(tuple(tuple(map(id, block.arg_types)) for block in region.blocks))
    return tuple(form)
