"""All that depends on the processor: the step of a dot product, and the room for a tile."""

from collections.abc import Set
from dataclasses import dataclass, replace

from quantdialect.backends.iree.kernels.code import Code, Value
from quantdialect.backends.iree.kernels.memory import bits_of


@dataclass(frozen=True)
class DotStep:
    """Adds to each 32-bit lane the products of the inputs and signed weights in that lane."""

    element: str
    intrinsic: str | None
    """None for the portable form, which any machine runs."""
    accumulates: bool = True
    """Whether the instruction takes the running sum, or only gives the products."""
    has_signed_input: bool = True

    @property
    def depth(self) -> int:
        """The products in a lane."""
        return 32 // bits_of(self.element)

    def apply(self, code: Code, total: Value, x: Value, weights: Value) -> Value:
        if self.intrinsic is None:
            for part in range(self.depth):
                factors = (
                    self._part(code, x, part, self.has_signed_input),
                    self._part(code, weights, part, True),
                )
                total = code.apply("arith.addi", total, code.apply("arith.muli", *factors))
            return total
        if self.accumulates:
            return code.intrinsic(self.intrinsic, [total, x, weights], total)
        products = code.intrinsic(self.intrinsic, [x, weights], total)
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

    def portable(self) -> "Processor":
        """The same layouts and tiles, without the instructions."""
        bytes = self.bytes and replace(self.bytes, intrinsic=None)
        return replace(self, words=replace(self.words, intrinsic=None), bytes=bytes)


def _vnni(lanes: int, registers: int) -> Processor:
    words = DotStep("i16", f"llvm.x86.avx512.vpdpwssd.{32 * lanes}")
    bytes = DotStep("i8", f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", has_signed_input=False)
    return Processor(lanes, registers, words, bytes)


PROCESSORS = {
    "avx512vnni": _vnni(16, 32),
    "avxvnni": _vnni(8, 16),
    "avx512bw": Processor(16, 32, DotStep("i16", "llvm.x86.avx512.pmaddw.d.512", False)),
    "avx2": Processor(8, 16, DotStep("i16", "llvm.x86.avx2.pmadd.wd", False)),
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
