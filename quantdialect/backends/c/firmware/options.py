"""What a project chooses when it compiles the C: its sections, and hooks around its layers."""

from collections.abc import Iterator, Sequence

IN_CODE = "PLACED_CODE"
IN_WEIGHTS = "PLACED_WEIGHTS"

_PLAIN = frozenset(range(ord(" "), ord("~") + 1)) - frozenset(b'"\\?*')


def option_definitions(prefix: str) -> str:
    """The macros by which the C file obeys the project's."""
    macro = prefix.upper()
    lines: list[str] = []
    for own, given in ((IN_CODE, "CODE_SECTION"), (IN_WEIGHTS, "WEIGHTS_SECTION")):
        lines += [f"#ifdef {macro}_{given}"]
        lines += [f"#define {own} __attribute__((section({macro}_{given})))"]
        lines += ["#else", f"#define {own}", "#endif", ""]
    lines += [f"#ifdef {macro}_PROFILE", *_hook_prototypes(prefix)]
    lines += [f"#define BEFORE_LAYER(number) {prefix}_before_layer(number)"]
    lines += [f"#define AFTER_LAYER(number) {prefix}_after_layer(number)", "#else"]
    lines += ["#define BEFORE_LAYER(number) (void)0", "#define AFTER_LAYER(number) (void)0"]
    return "\n".join([*lines, "#endif"])


def between_hooks(statement: str, number: int) -> list[str]:
    return [f"BEFORE_LAYER({number});", statement, f"AFTER_LAYER({number});"]


def option_lines(prefix: str, layers: Sequence[str]) -> Iterator[str]:
    """What the header says of the options. `layers` has a short name for each."""
    macro = prefix.upper()
    yield f"/* To place the C file's functions and constants, compile it with {macro}_CODE_SECTION"
    yield f" * and {macro}_WEIGHTS_SECTION defined as strings. With {macro}_PROFILE, it calls these"
    yield " * two functions of yours around each layer. Layers count from 0. */"
    yield from _hook_prototypes(prefix)
    yield f"#define {macro}_LAYER_COUNT {len(layers)}"
    if layers:
        yield f"#define {macro}_LAYER_NAMES {{ \\"
        yield from (f"  {_string_literal(name)}, \\" for name in layers)
        yield "}"
    yield ""


def _hook_prototypes(prefix: str) -> Iterator[str]:
    yield '#ifdef __cplusplus\nextern "C" {\n#endif'
    yield from (f"void {prefix}_{when}_layer(int layer);" for when in ("before", "after"))
    yield "#ifdef __cplusplus\n}\n#endif"


def _string_literal(text: str) -> str:
    """UTF-8, in ASCII and with no trigraph."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'
