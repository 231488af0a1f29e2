"""
Small kernels that follow each other, as one dispatch.

Each takes less time than threads need to share it, or little more than IREE needs to start it.
Their constants become one buffer, and what they pass each other never leaves the dispatch.
"""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.extents import are_fixed, fixed
from quantdialect.backends.iree.kernels.kernel import MAX_BINDINGS, VectorKernel
from quantdialect.backends.iree.kernels.memory import CACHE_LINE_BYTES, DTYPES, KernelBuffer
from quantdialect.support.placement import Block, end_of, packed

_MAX_STEPS = 64 << 10
"""Vector instructions, of which a core runs this many in about 20 microseconds."""
_STEPS_OF_A_RESULT = 8
_MAX_COPIED_BYTES = 128 << 10
_MAX_STACK_BYTES = 24 << 10
"""More goes in a buffer, which IREE takes a microsecond to provide."""


class Link(NamedTuple):
    kernel: VectorKernel
    code: Code

    @property
    def is_small(self) -> bool:
        kernel, code = self
        if code.unknowns or not are_fixed(*kernel.sizes):
            return False
        results = sum(fixed(buffer.size) for buffer in code.outputs)
        terms = fixed(kernel.count(tuple(range(len(kernel.sizes))))) // kernel.terms_in_a_lane
        return terms + _STEPS_OF_A_RESULT * results <= _MAX_STEPS * kernel.processor.lanes


def chains_in(links: Sequence[Link], handed_over: Set[KernelBuffer]) -> Iterator[tuple[Link, Code]]:
    """Yields the code of each dispatch, with its last link. IREE's ops read `handed_over`."""
    last_readers = {buffer: n for n, link in enumerate(links) for buffer in link.code.inputs}
    last_readers |= dict.fromkeys(handed_over, len(links))
    start = 0
    while start < len(links):
        stop = _end_of_chain(links, start, last_readers, handed_over)
        chain = links[start:stop]
        outputs = [b for link in chain for b in link.code.outputs if last_readers.get(b, 0) >= stop]
        yield chain[-1], _chained(chain, outputs) if len(chain) > 1 else chain[0].code
        start = stop


def _end_of_chain(
    links: Sequence[Link],
    start: int,
    last_readers: dict[KernelBuffer, int],
    handed_over: Set[KernelBuffer],
) -> int:
    inputs: set[KernelBuffer] = set()
    live: set[KernelBuffer] = set()
    for number in range(start, len(links)):
        code = links[number].code
        inputs |= {
            buffer for buffer in code.inputs if buffer not in live and not _is_copied(buffer)
        }
        live = {b for b in (*live, *code.outputs) if last_readers.get(b, 0) > number}
        # The constants and the workspace are two more.
        if not links[number].is_small or len(inputs) + len(live) + 2 > MAX_BINDINGS:
            return max(number, start + 1)
        # A chain runs where its last link would, which must be before that op.
        if not handed_over.isdisjoint(code.outputs):
            return number + 1
    return len(links)


def _chained(chain: Sequence[Link], outputs: Sequence[KernelBuffer]) -> Code:
    last_uses = {b: n for n, (_, code) in enumerate(chain) for b in (*code.inputs, *code.outputs)}
    blocks = {
        buffer: Block(_bytes_of(buffer), CACHE_LINE_BYTES, number, last_uses[buffer])
        for number, link in enumerate(chain)
        for buffer in link.code.outputs
        if buffer not in outputs
    }
    offsets = packed([*blocks.values()], {})
    size = end_of(offsets)
    code = Code([*outputs, KernelBuffer("i8", size)] if size > _MAX_STACK_BYTES else outputs)
    if blocks:
        workspace = code.outputs[-1] if size > _MAX_STACK_BYTES else code.scratch("i8", size)
        for buffer, block in blocks.items():
            code.place(buffer, workspace, offsets[block])
    _gather_constants(code, [buffer for buffer in last_uses if _is_copied(buffer)])
    for link in chain:
        code.call(link.kernel.kind, link.code)
    return code


def _gather_constants(code: Code, buffers: Sequence[KernelBuffer]) -> None:
    """Equal ones, such as the weights of each step of a recurrent layer, are held once."""
    data, starts = bytearray(), dict[bytes, int]()
    offsets: list[int] = []
    for buffer in buffers:
        values = np.asarray(buffer.constant, DTYPES[buffer.element]).tobytes()
        if values not in starts:
            starts[values] = len(data)
            data += values.ljust(_bytes_of(buffer), b"\0")
        offsets.append(starts[values])
    whole = KernelBuffer("i8", len(data), constant=np.frombuffer(data, np.int8))
    for buffer, offset in zip(buffers, offsets, strict=True):
        code.place(buffer, whole, offset)


def _is_copied(buffer: KernelBuffer) -> bool:
    return buffer.constant is not None and _bytes_of(buffer) <= _MAX_COPIED_BYTES


def _bytes_of(buffer: KernelBuffer) -> int:
    size = (fixed(buffer.size) + buffer.slack) * np.dtype(DTYPES[buffer.element]).itemsize
    return size + -size % CACHE_LINE_BYTES
