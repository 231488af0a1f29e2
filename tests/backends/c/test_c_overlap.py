"""Head starts against a walk through every step of the loops, and packing against its rules."""

import itertools

import numpy as np

from quantdialect.backends.c.expressions import counter, limits
from quantdialect.backends.c.indices import linear
from quantdialect.backends.c.lifetimes import Lifetimes
from quantdialect.backends.c.memory import Buffer, load
from quantdialect.backends.c.overlap import head_starts
from quantdialect.backends.c.steps import LoopNest, Procedure
from quantdialect.support.placement import Block, end_of, packed

from effort import ROUNDS


def random_array(rng, loops, dtype):
    """A buffer, an address in it that may run backward, and its bytes at each step."""
    extents, strides = [loop.extent for loop in loops], rng.integers(-3, 12, len(loops)).tolist()
    places = np.array([*itertools.product(*map(range, extents))]) @ strides
    offset = int(rng.integers(4) - places.min())
    buffer = Buffer(dtype, int(places.max()) + offset + 1, limits(dtype))
    address = linear(zip(loops, strides, strict=True), offset)
    return buffer, address, (places + offset) * dtype.itemsize


def test_a_head_start_is_the_least_that_keeps_every_load_whole():
    for seed in range(300 * ROUNDS):
        rng = np.random.default_rng(seed)
        loops = [counter(int(extent)) for extent in rng.integers(2, 5, rng.integers(1, 4))]
        wide, narrow = (
            np.dtype(name) for name in rng.permutation(["i1", rng.choice(["i1", "i4"])])
        )
        source, read, loads = random_array(rng, loops, wide)
        target, address, stores = random_array(rng, loops, narrow)
        layer = LoopNest((), tuple(loops), target, address, load(source, read))
        lifetimes = Lifetimes(Procedure([source], [target], [layer]))
        reach = stores[:, None] + narrow.itemsize - loads
        least = int(np.triu(reach, 1).max())
        expected = [(target, source, least)] if least < target.bytes else []
        assert [*head_starts(lifetimes, {source, target})] == expected, seed


def test_blocks_in_use_together_overlap_only_as_their_leads_allow():
    gains = 0
    for seed in range(60 * ROUNDS):
        rng = np.random.default_rng(seed)
        blocks = [
            Block(int(rng.integers(200)), 2 ** int(rng.integers(4)), n, n + int(rng.geometric(0.6)))
            for n in range(rng.integers(1, 16))
        ]
        pairs = [
            (new, old) for old, new in itertools.combinations(blocks, 2) if old.last >= new.first
        ]
        leads = {
            (new, old): int(rng.integers(new.bytes))
            for new, old in pairs
            if old.last == new.first and new.bytes
        }
        at = packed(blocks, leads)
        assert all(at[block] >= 0 and at[block] % block.alignment == 0 for block in blocks), seed
        for new, old in pairs:
            is_before = at[new] + leads.get((new, old), new.bytes) <= at[old]
            assert is_before or at[old] + old.bytes <= at[new], seed
        apart = end_of(packed(blocks, {}))
        assert end_of(at) <= apart, seed
        gains += end_of(at) < apart
    assert gains > 30 * ROUNDS
