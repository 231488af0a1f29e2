"""All that depends on the core: its steps of a dot product, its tiles, and its instructions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from quantdialect.support.diagnostics import QuantError

USE_TILES = "QUANT_USE_TILES"
"""A macro of portable C, which is 0 where loops over lanes are faster."""


@dataclass(frozen=True)
class Move:
    """Statements that put some bytes of a window in place: `{to}`, and `{next}` a step later."""

    copy: str
    """From `{source}`, whose bytes are signed."""
    copy_unsigned: str
    fill: str
    """With `{number}`, of which `{word}` has as many as fit."""


@dataclass(frozen=True)
class DotStep:
    """Adds to a sum the products of `depth` inputs of one pixel and weights of one channel."""

    tiles: tuple[tuple[int, int], ...]
    """Pixels by channels, as many as there are registers for."""
    depth: int
    register: str
    load: str
    accumulate: str
    round_length: int
    """About how many instructions a round of the loop has."""
    input_bytes: int | None = None
    """Of an element of the window. None takes the input as it is, and the weights too."""
    input_parts: tuple[str, ...] = ("{0}",)
    """The operands that one load gives."""
    weight_parts: tuple[str, ...] = ("{0}",)
    load_aligned: str | None = None
    load_two: str | None = None
    """Loads the inputs of two pixels. The step then has its windows interleaved."""
    moves: Mapping[int, Move] = field(default_factory=dict[int, Move])
    """By their number of bytes, the most first."""

    @property
    def channels(self) -> int:
        """Those that one load of weights is for."""
        return len(self.weight_parts) // len(self.input_parts)

    def instructions(self, pixels: int, channels: int) -> int:
        """Counts those of one step of a tile."""

        def per_load(parts: tuple[str, ...]) -> int:
            return 1 + sum(part != "{0}" for part in parts)

        inputs = -(-pixels // 2) if self.load_two else pixels * per_load(self.input_parts)
        weights = -(-channels // self.channels) * per_load(self.weight_parts)
        return inputs + weights + pixels * channels * len(self.input_parts)


@dataclass(frozen=True)
class Core:
    steps: tuple[DotStep, ...]
    sliding_pixels: int
    preamble: str
    helpers: str
    """Definitions, as `helpers_for` takes them."""
    lanes: int = 1
    """Of 32 bits, in a vector."""
    saturates: bool = False

    @property
    def is_portable(self) -> bool:
        return self is PORTABLE


_KEEP = """
/* Holds a value in a register here, so that the compiler takes a tile's steps in their order. */
#ifdef __GNUC__
#define KEEP(x) __asm__ volatile("" : "+r"(x))
#else
#define KEEP(x) (void)0
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-schedule-insns")
#endif"""

_PORTABLE_PREAMBLE = f"""\
/* Sums of products are written twice: as tiles for scalar registers, and as loops for vectors. */
#ifndef {USE_TILES}
#if defined(__SSE2__) || defined(__ARM_NEON) || defined(_M_X64) || defined(_M_ARM64) || \\
    defined(__riscv_vector) || defined(__wasm_simd128__) || defined(__ALTIVEC__) || \\
    (defined(__ARM_FEATURE_MVE) && defined(__clang__))
#define {USE_TILES} 0
#else
#define {USE_TILES} 1
#endif
#endif
{_KEEP}"""

# A 64-bit processor rounds with one addition, and a 32-bit one with the low word's top bit.
_PORTABLE_HELPERS = """
static inline int32_t rounded_high(int32_t a, int32_t b, int32_t addend) {
  const int64_t product = (int64_t)a * b;
  if (sizeof(void *) > 4) return (int32_t)((product + 0x80000000) >> 32) + addend;
  return (int32_t)(product >> 32) + addend + (int32_t)((uint32_t)product >> 31);
}

static inline int32_t floored_high(int32_t a, int32_t b, int32_t addend) {
  return (int32_t)(((int64_t)a * b) >> 32) + addend;
}
"""

_ARM_HELPERS = r"""
INLINE int32_t rounded_high(int32_t a, int32_t b, int32_t addend) {
  __asm__("smmlar %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(addend));
  return a;
}

INLINE int32_t floored_high(int32_t a, int32_t b, int32_t addend) {
  __asm__("smmla %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(addend));
  return a;
}

#define SSAT(x, bits) \
  __extension__({ int32_t r_; __asm__("ssat %0, %1, %2" : "=r"(r_) : "n"(bits), "r"(x)); r_; })

#define USAT(x, bits) \
  __extension__({ int32_t r_; __asm__("usat %0, %1, %2" : "=r"(r_) : "n"(bits), "r"(x)); r_; })

#define WORD(element) (*(const any_word *)&(element))

#define PUT_WORD(element, word) (*(aligned_word *)&(element) = (word))

#define PUT_ANY_WORD(element, word) (*(any_word *)&(element) = (word))

#define TWO_WORDS(a, b, element) \
  __asm__ volatile("ldrd %0, %1, %2" : "=r"(a), "=r"(b) : "m"(*(const two_words *)&(element)))

#define SMLAD(sum, a, b) __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))
""" + "".join(
    f"""
INLINE int32_t {name}(int32_t bytes) {{
  __asm__("{instruction} %0, %1{rotation}" : "=r"(bytes) : "r"(bytes));
  return bytes;
}}
"""
    for kind, instruction in (("", "sxtb16"), ("unsigned_", "uxtb16"))
    for name, rotation in ((f"even_{kind}bytes", ""), (f"odd_{kind}bytes", ", ror #8"))
)

_HELIUM_HELPERS = """
INLINE int32x4_t four_lanes(int32_t a, int32_t b, int32_t c, int32_t d) {
  const int32x4_t lanes = {a, b, c, d};
  return lanes;
}
"""


def _arm_preamble(feature: str, needs: str) -> str:
    return f"""\
#if !defined(__GNUC__) || !defined(__thumb2__) || defined(__ARM_BIG_ENDIAN) || !({feature})
#error "This file needs GCC or Clang, and a little-endian core with {needs}."
#endif

#define INLINE static inline __attribute__((always_inline, unused))

typedef int32_t __attribute__((may_alias, aligned(1))) any_word;
typedef int32_t __attribute__((may_alias)) aligned_word;
typedef struct __attribute__((may_alias)) {{ int32_t words[2]; }} two_words;
{_KEEP}"""


_SCALAR = DotStep(
    tiles=((2, 4), (1, 4)),
    depth=1,
    register="int32_t",
    load="{0}",
    accumulate="{sum} += {x} * {w}; KEEP({sum});",
    round_length=144,
)
_HALVES = ("even_bytes({0})", "odd_bytes({0})")
_WIDEN = (
    "PUT_WORD({{to}}, even_{0}bytes(WORD({{source}}))); "
    "PUT_WORD({{next}}, odd_{0}bytes(WORD({{source}})));"
)
# Each window is widened once. A word of weights has two taps of two channels.
_DSP_ON_HALVES = DotStep(
    tiles=((4, 2), (3, 2), (2, 4), (1, 8)),
    depth=2,
    register="int32_t",
    load="WORD({0})",
    accumulate="SMLAD({sum}, {x}, {w});",
    round_length=208,
    input_bytes=2,
    weight_parts=_HALVES,
    load_two="TWO_WORDS({0}, {1}, {2});",
    moves={
        4: Move(
            _WIDEN.format(""),
            _WIDEN.format("unsigned_"),
            "PUT_WORD({to}, {word}); PUT_WORD({next}, {word});",
        )
    },
)
_WORD_MOVE = Move(
    "PUT_ANY_WORD({to}, WORD({source}));",
    "PUT_ANY_WORD({to}, WORD({source}) ^ -0x7F7F7F80);",
    "PUT_ANY_WORD({to}, {word});",
)
# It needs no window where the inputs lie in a row, which pays for a single pixel.
_DSP_ON_BYTES = DotStep(
    tiles=((1, 8),),
    depth=4,
    register="int32_t",
    load="WORD({0})",
    accumulate="SMLAD({sum}, {x}, {w});",
    round_length=172,
    input_bytes=1,
    input_parts=_HALVES,
    weight_parts=_HALVES,
    moves={4: _WORD_MOVE},
)


def _vector_move(lane: str) -> Move:
    load, store = f"vldrbq_{lane}(&{{source}})", f"vstrbq_{lane}(&{{to}}, "
    flipped = f"veorq_{lane}({load}, vdupq_n_{lane}(-128))"
    return Move(f"{store}{load});", f"{store}{flipped});", f"{store}vdupq_n_{lane}({{number}}));")


_HELIUM = DotStep(
    tiles=((4, 1), (2, 2), (1, 4)),
    depth=16,
    register="int8x16_t",
    load="vldrbq_s8(&{0})",
    load_aligned="vreinterpretq_s8_s32(vldrwq_s32((const int32_t *)&{0}))",
    accumulate="{sum} = vmladavaq_s8({sum}, {x}, {w});",
    round_length=81,
    input_bytes=1,
    moves={16: _vector_move("s8"), 8: _vector_move("s16"), 4: _vector_move("s32")},
)

PORTABLE = Core((_SCALAR,), 6, _PORTABLE_PREAMBLE, _PORTABLE_HELPERS)
DSP = Core(
    (_DSP_ON_HALVES, _DSP_ON_BYTES),
    6,
    _arm_preamble("defined(__ARM_FEATURE_SIMD32)", "the DSP extension"),
    _ARM_HELPERS,
    saturates=True,
)
HELIUM = Core(
    (_HELIUM, _DSP_ON_HALVES),
    5,
    _arm_preamble("defined(__ARM_FEATURE_MVE)", "Helium, which -mfloat-abi=soft turns off")
    + """
#define KEEP_VECTOR(x) __asm__ volatile("" : "+w"(x))

#include <arm_mve.h>""",
    _ARM_HELPERS + _HELIUM_HELPERS,
    lanes=4,
)

CORES = {
    "cortex-m4": DSP,
    "cortex-m7": DSP,
    "cortex-m33": DSP,
    "cortex-m55": HELIUM,
    "cortex-m85": HELIUM,
}
"""By the names that GCC and LLVM give them."""


def core_named(cpu: str | None) -> Core:
    if cpu is not None and cpu not in CORES:
        raise QuantError(
            f"C has no steps for the CPU '{cpu}': name one of {', '.join(CORES)}, "
            "or none for C that any processor runs"
        )
    return PORTABLE if cpu is None else CORES[cpu]
