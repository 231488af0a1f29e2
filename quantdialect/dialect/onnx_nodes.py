"""The attribute that says which node of a quantized ONNX model an op is the end of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xdsl.dialects.builtin import DictionaryAttr, FloatAttr, IntegerAttr, StringAttr, f32, i64
from xdsl.ir import Attribute, Operation

NODE_MARK = "onnx.node"


@dataclass(frozen=True)
class NodeMark:
    """
    ONNX Runtime chooses its kernels by a graph's nodes, which loops alone do not show: a ReduceMean
    and a GlobalAveragePool are the same loops, but only one of them has an integer kernel.
    """

    kind: str
    facts: Mapping[str, float] = field(default_factory=dict[str, float])

    @staticmethod
    def of(op: Operation) -> "NodeMark | None":
        mark = op.attributes.get(NODE_MARK)
        if not isinstance(mark, DictionaryAttr):
            return None
        entries = mark.data.items()
        facts = {k: v.value.data for k, v in entries if isinstance(v, IntegerAttr | FloatAttr)}
        kind = mark.data.get("op")
        return NodeMark(kind.data, facts) if isinstance(kind, StringAttr) else None

    def store(self, op: Operation) -> None:
        entries: dict[str, Attribute] = {"op": StringAttr(self.kind)}
        for name, number in self.facts.items():
            is_whole = isinstance(number, int)
            entries[name] = IntegerAttr(int(number), i64) if is_whole else FloatAttr(number, f32)
        op.attributes[NODE_MARK] = DictionaryAttr(entries)

    @property
    def is_shared(self) -> bool:
        """Whether the result has several readers, among which an output of the graph counts."""
        return self.facts.get("readers", 1) > 1
