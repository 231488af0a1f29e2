"""All that depends on the processor: the step of a dot product, and the room for a tile."""

from collections.abc import Set
from dataclasses import dataclass, replace

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.memory import bits_of
from quantdialect.backends.iree.kernels.operations import Value

_HALF = 8
_VPERMPS = "llvm.x86.avx512.permvar.sf.512"
_AVX2 = "llvm.x86.avx2.pmadd.wd"


@dataclass(frozen=True)
class DotStep:
    """Adds to each 32-bit lane the products of the inputs and signed weights in that lane."""

    element: str
    intrinsic: str | None
    """None for the portable form, which any machine runs."""
    accumulates: bool = True
    """Whether the instruction takes the running sum, or only gives the products."""
    has_signed_input: bool = True
    half_intrinsic: str | None = None
    """The same on 8 lanes, for a processor with 16. Some run two of these at a time."""

    @property
    def depth(self) -> int:
        """The products in a lane."""
        return 32 // bits_of(self.element)

    def lanes_for(self, columns: int, lanes: int) -> int:
        """The length of the vector for the last `columns`, if a register has that many `lanes`."""
        return _HALF if self.half_intrinsic and columns <= _HALF else lanes

    def apply(self, code: Code, total: Value, x: Value, weights: Value) -> Value:
        if self.intrinsic is None:
            for part in range(self.depth):
                factors = (
                    self._part(code, x, part, self.has_signed_input),
                    self._part(code, weights, part, True),
                )
                total = code.apply("arith.addi", total, code.apply("arith.muli", *factors))
            return total
        name = (
            self.half_intrinsic if self.half_intrinsic and total.lanes == _HALF else self.intrinsic
        )
        if self.accumulates:
            return code.intrinsic(name, [total, x, weights], total)
        products = code.intrinsic(name, [x, weights], total)
        # Left alone, LLVM multiplies far ahead of the additions, and runs out of registers.
        return code.pinned(code.apply("arith.addi", total, products))

    def _part(self, code: Code, value: Value, part: int, is_signed: bool) -> Value:
        """Takes one number from each lane by shifts, since IREE misreads extended bitcasts."""
        bits = bits_of(self.element)
        above, below = (code.constant(n, "i32") for n in (32 - bits * (part + 1), 32 - bits))
        on_top = code.apply("arith.shli", code.bitcast(value, "i32"), above)
        return code.apply("arith.shrsi" if is_signed else "arith.shrui", on_top, below)


@dataclass(frozen=True)
class Processor:
    lanes: int
    """32-bit lanes in a register."""
    registers: int
    words: DotStep
    bytes: DotStep | None = None
    """x86 has a step on bytes without VNNI too, but that one saturates."""

    multiplies_slowly: bool = True
    """Whether a 32-bit multiply costs more than the step on words."""
    shuffle: str | None = None
    """Picks one of 16 floats for each lane, by the four low bits of an index."""

    def portable(self) -> "Processor":
        """The same layouts and tiles, without the instructions."""
        bytes = self.bytes and replace(self.bytes, intrinsic=None)
        return replace(self, words=replace(self.words, intrinsic=None), bytes=bytes, shuffle=None)


def _vnni(lanes: int, registers: int) -> Processor:
    def step(element: str, name: str) -> DotStep:
        whole, half = (f"llvm.x86.avx512.{name}.{32 * n}" for n in (lanes, _HALF))
        return DotStep(element, whole, True, element != "i8", half if lanes > _HALF else None)

    steps = step("i16", "vpdpwssd"), step("i8", "vpdpbusd")
    return Processor(lanes, registers, *steps, shuffle=_VPERMPS if lanes > _HALF else None)


PROCESSORS = {
    "avx512vnni": _vnni(16, 32),
    "avxvnni": _vnni(8, 16),
    "avx512bw": Processor(
        16, 32, DotStep("i16", "llvm.x86.avx512.pmaddw.d.512", False, True, _AVX2), shuffle=_VPERMPS
    ),
    "avx2": Processor(8, 16, DotStep("i16", _AVX2, False)),
    "dotprod": Processor(
        4,
        32,
        DotStep("i16", None),
        DotStep("i8", "llvm.aarch64.neon.sdot"),
        multiplies_slowly=False,
    ),
}
"""By the feature that LLVM knows them by, the fastest first."""


def processor_with(features: Set[str]) -> Processor | None:
    return next((PROCESSORS[name] for name in PROCESSORS if name in features), None)
