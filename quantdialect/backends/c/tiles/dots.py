"""The innermost loop of a tile: the dot products of some windows and some rows of weights."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quantdialect.backends.c.expressions import INT32, Expr, Variable, literal
from quantdialect.backends.c.integers import Bounds
from quantdialect.backends.c.memory import Memory
from quantdialect.backends.c.tiles.windows import Windows
from quantdialect.backends.c.tiles.writer import TileWriter
from quantdialect.support.arrays import DType


class Panel(NamedTuple):
    """The weights of a tile's channels."""

    memory: Memory
    start: Expr
    dtype: DType
    load_stride: int
    step_stride: int


class DotLoops:
    def __init__(self, code: TileWriter, windows: Windows, sum_bounds: Bounds):
        self._code, self._windows, self._sum_bounds = code, windows, sum_bounds

    def multiply(
        self, inputs: Memory, panel: Panel, starts: Sequence[Sequence[Expr]]
    ) -> list[list[Expr]]:
        """Writes the loop over the taps. `starts` has a row for each pixel, as the result does."""
        code, step, windows = self._code, self._windows.step, self._windows
        low, high = self._sum_bounds
        pixels, width = len(starts), len(starts[0])
        flat = code.through_pointers([start for row in starts for start in row])
        sums = [Variable("", (), INT32, x.low + low, x.high + high) for x in flat]
        names = list(map(code.variable, sums, code.texts(flat)))
        rows = [names[first : first + width] for first in range(0, len(names), width)]
        steps = windows.length // step.depth
        most = max(step.round_length // step.instructions(pixels, width), 1)
        per_round = next((n for n in range(most, most // 2, -1) if steps % n == 0), most)
        rounds, alone = divmod(steps, per_round) if steps > most else (0, steps)
        with code.block(""):
            x = code.pointer(inputs, literal(0))
            w = code.pointer(panel.memory, panel.start, panel.dtype)
            x_name, w_name = code.name_of(x), code.name_of(w)

            def advance(count: int) -> int:
                return windows.position(pixels, literal(0), literal(count * step.depth)).low

            def write_steps(count: int) -> None:
                code.line(f"KEEP({x_name}); KEEP({w_name});")
                for number in range(count):
                    tap = literal(number * step.depth)
                    at = [windows.position(pixels, literal(n), tap) for n in range(pixels)]
                    loads = range(-(-width // step.channels))
                    offsets = [number * panel.step_stride + n * panel.load_stride for n in loads]
                    elements = (
                        [code.element(x, n) for n in at],
                        [code.element(w, n) for n in offsets],
                    )
                    self._write_step(rows, *elements)

            if alone:
                write_steps(alone)
            if alone and rounds:
                code.line(f"{x_name} += {advance(alone)}, {w_name} += {alone * panel.step_stride};")
            if rounds == 1:
                write_steps(per_round)
            elif rounds:
                # It ends before the pointers would leave their arrays.
                with code.block(f"for (int32_t left = {rounds};;)"):
                    write_steps(per_round)
                    code.line("if (--left == 0) break;")
                    further = per_round * panel.step_stride
                    code.line(f"{x_name} += {advance(per_round)}, {w_name} += {further};")
        return [[*sums[first : first + width]] for first in range(0, len(sums), width)]

    def _write_step(
        self, sums: Sequence[Sequence[str]], inputs: Sequence[str], weights: Sequence[str]
    ) -> None:
        """The side with fewer operands waits in registers, while the other passes by."""
        code, step = self._code, self._windows.step
        aligned = step.load_aligned or step.load

        def operands(element: str, load: str, parts: Sequence[str]) -> Iterator[str]:
            loaded = code.register(step.register, load.format(element), "v")
            return (code.register(step.register, part.format(loaded), "v") for part in parts)

        def each_input() -> Iterator[tuple[int, int, str]]:
            paired = len(inputs) // 2 * 2 if step.load_two else 0
            for pixel in range(0, paired, 2):
                pair = code.fresh("v"), code.fresh("v")
                load = (step.load_two or "").format(*pair, inputs[pixel])
                code.line(f"{step.register} {', '.join(pair)}; {load}")
                yield from ((pixel + number, 0, name) for number, name in enumerate(pair))
            load = aligned if self._windows.pixel_stride is None else step.load
            for pixel in range(paired, len(inputs)):
                names = operands(inputs[pixel], load, step.input_parts)
                yield from ((pixel, part, name) for part, name in enumerate(names))

        def each_weight() -> Iterator[tuple[int, int, str]]:
            depth = len(step.input_parts)
            for number, element in enumerate(weights):
                parts = step.weight_parts[: (len(sums[0]) - number * step.channels) * depth]
                for index, name in enumerate(operands(element, aligned, parts)):
                    yield number * step.channels + index // depth, index % depth, name

        if len(inputs) <= len(sums[0]):
            held = list(each_input())
            pairs = ((x, w) for w in each_weight() for x in held)
        else:
            held = list(each_weight())
            pairs = ((x, w) for x in each_input() for w in held)
        for (pixel, part, x), (channel, same, w) in pairs:
            if part == same:
                code.line(step.accumulate.format(sum=sums[pixel][channel], x=x, w=w))
