"""The nodes that a graph's outputs need, each after those that it uses."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush

import onnx


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or next(iter(node.output), ""))


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def used_names(node: onnx.NodeProto) -> Iterator[str]:
    """A subgraph may use the names around it without listing them."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        yield from (info.name for info in graph.output)
        for inner in graph.node:
            yield from used_names(inner)


def needed_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    """Lists the nodes that the outputs need, in the file's order as far as that is valid."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, number) != number:
                raise ValueError(f"two nodes define {name!r}")

    waits_for: dict[int, set[int]] = {}
    users: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        if (number := pending.pop()) not in waits_for:
            waits_for[number] = {producers[n] for n in used_names(nodes[number]) if n in producers}
            pending += waits_for[number]
            for producer in waits_for[number]:
                users.setdefault(producer, []).append(number)

    ready = sorted(number for number, others in waits_for.items() if not others)
    ordered: list[onnx.NodeProto] = []
    while ready:
        ordered.append(nodes[number := heappop(ready)])
        for user in users.get(number, ()):
            waits_for[user].remove(number)
            if not waits_for[user]:
                heappush(ready, user)
    if stuck := [number for number, others in waits_for.items() if others]:
        raise ValueError(f"node {name_of(nodes[min(stuck)])!r} is in or after a cycle")
    return ordered
