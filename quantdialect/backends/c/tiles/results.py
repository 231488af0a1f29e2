"""What becomes of a tile's sums: the rest of the layer's expression, and a pool if it has one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    Expr,
    Variable,
    counter,
    formula,
    literal,
    rewrite,
)
from quantdialect.backends.c.indices import flatten, linear, terms_of
from quantdialect.backends.c.integers import cast, is_cast, span
from quantdialect.backends.c.memory import Buffer, Memory, load
from quantdialect.backends.c.tiles.products import Place, Product, placed, size_of
from quantdialect.backends.c.tiles.vectors import FOUR_LANES, is_contiguous, store_of, vectorized
from quantdialect.backends.c.tiles.writer import TileWriter


class Total(NamedTuple):
    """A pixel's sum, for one channel or for a vector of them."""

    place: Place
    value: Expr
    vectors: Mapping[Expr, Expr] = {}
    """The vector that each variable in the value stands for."""


def pooled_buffer(product: Product) -> Buffer | None:
    """The scratch for a pool's running results, of which there is one for each channel."""
    if (pool := product.pool) is None:
        return None
    return Buffer(pool.dtype, size_of(product.channels), span(pool))


class Results:
    def __init__(self, code: TileWriter, product: Product, pooled: Buffer | None, lanes: int):
        self._code, self._product, self._pooled, self._lanes = code, product, pooled, lanes
        self._sum = Variable("", (), INT32, *span(product.total))
        channels = product.channels
        self._slot = flatten(channels, [loop.extent for loop in channels])
        value = product.pool.steps[0] if product.pool else product.layer.value
        self._value = rewrite(value, lambda node: self._sum if node is product.total else node)

    def passes(self) -> Iterator[Place]:
        """Visits each place whose pixels are tiled together: each result of a pool, or all."""
        product, pool = self._product, self._product.pool
        if pool is None or self._pooled is None:
            yield {}
            return
        running = load(self._pooled, self._slot)
        last = rewrite(product.layer.value, lambda node: running if node is pool else node)
        for place in self._code.points(product.places):
            self._for_each_channel(self._pooled, self._slot, pool.starts[0], place)
            yield place
            self._for_each_channel(product.layer.target, product.layer.address, last, place)

    def _for_each_channel(self, target: Memory, address: Expr, value: Expr, place: Place) -> None:
        with self._code.block(""):
            for channel in self._code.points(self._product.channels):
                at = {**place, **channel}
                self._store(target, [(placed(address, at), placed(value, at))], None, {})

    def finish(self, totals: Sequence[Total], lane: Counter | None = None) -> None:
        """Stores what comes of the sums of one channel, or of those along `lane`."""
        layer, pool = self._product.layer, self._product.pool
        vectors = {key: value for total in totals for key, value in total.vectors.items()}
        values = [placed(self._value, {**total.place, self._sum: total.value}) for total in totals]
        if pool is None or self._pooled is None:
            addresses = [placed(layer.address, total.place) for total in totals]
            self._store(layer.target, list(zip(addresses, values, strict=True)), lane, vectors)
            return
        running = load(self._pooled, slot := placed(self._slot, totals[0].place))
        for value in values:
            running = placed(value, {pool.running[0]: running})
        self._store(self._pooled, [(slot, running)], lane, vectors)

    def _store(
        self,
        target: Memory,
        stores: Sequence[tuple[Expr, Expr]],
        lane: Counter | None,
        vectors: Mapping[Expr, Expr],
    ) -> None:
        code = self._code
        if lane is not None and not self._can_store_vectors(target, stores, lane, vectors):
            for index in range(lane.extent):
                at = {x: _lane_of(lanes, index, x) for x, lanes in vectors.items()}
                at[lane] = literal(index)
                self._store(target, [(placed(a, at), placed(x, at)) for a, x in stores], None, {})
            return
        with code.block(""):
            values = code.through_pointers([cast(x, target.dtype) for _, x in stores])
            addresses = [placed(a, {lane: literal(0)}) if lane else a for a, _ in stores]
            first = addresses[0]
            if all(terms_of(address)[0] == terms_of(first)[0] for address in addresses):
                target = code.pointer(target, first, is_const=False)
                addresses = [linear([(address, 1), (first, -1)]) for address in addresses]
            if lane is not None:
                made = (vectorized(_low_bits(value), lane, vectors) for value in values)
                values = [value for value in made if value is not None]
            code.name_shared(values)
            for address, value in zip(addresses, values, strict=True):
                element, text = code.element(target, address), code.text(value)
                code.line(store_of(target.dtype, element, text) if lane else f"{element} = {text};")

    @staticmethod
    def _can_store_vectors(
        target: Memory,
        stores: Sequence[tuple[Expr, Expr]],
        lane: Counter,
        vectors: Mapping[Expr, Expr],
    ) -> bool:
        return (
            target.dtype.kind != "f"
            and target.dtype.itemsize <= 4
            and all(is_contiguous(address, lane) for address, _ in stores)
            and all(vectorized(_low_bits(cast(x, target.dtype)), lane, vectors) for _, x in stores)
        )


def new_lane(lanes: int, start: Expr) -> tuple[Counter, Expr]:
    """A loop over a vector's lanes, and the channel that each lane has."""
    return (lane := counter(lanes)), linear([(start, 1), (lane, 1)])


def _low_bits(value: Expr) -> Expr:
    """Drops the conversion that a narrow store makes by itself."""
    return value.operands[0] if is_cast(value) and value.operands[0].dtype == INT32 else value


def _lane_of(lanes: Expr, index: int, like: Expr) -> Expr:
    if lanes.template == FOUR_LANES:
        return lanes.operands[index]
    return formula(f"vgetq_lane_s32({{0}}, {index})", [lanes], INT32, span(like))
