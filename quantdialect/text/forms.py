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
    form: list[object] = [type(op), op.next_op is None, len(op.results), *op.properties]
    form += map(id, op.properties.values())
    for value in (*op.results, *op.operands):
        form.append(id(value.type))
    for region in op.regions:
        form.append(tuple(tuple(map(id, block.arg_types)) for block in region.blocks))
    return tuple(form)
