"""Inline functions between floats and codes, printed from the model's own lowered casts."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import func

from quantdialect.backends.c import floats, integers
from quantdialect.backends.c.boundary import as_handed_over
from quantdialect.backends.c.expressions import INT32, Counter, Expr, formula, rewrite
from quantdialect.backends.c.firmware.scalar_functions import ScalarFunctions, parameter
from quantdialect.backends.c.float_guards import FLOAT_REFUSALS
from quantdialect.backends.c.indices import index_of, unflatten
from quantdialect.backends.c.interface import Interface, Port
from quantdialect.backends.c.reading import unstored_result
from quantdialect.backends.c.tensors import splat
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.support.elements import bit_width, dtype_of

# A header must not change how its includer's own code is compiled, so it has no pragma for this.
_UNFUSED = """
/* Keeps a product apart from the sum that follows it. */
static inline float unfusedf(volatile float x) { return x; }

static inline double unfused(volatile double x) { return x; }
"""


def conversion_lines(interface: Interface, casts: Mapping[str, func.FuncOp]) -> Iterator[str]:
    """`casts` has, for a parameter, the lowered function that quantizes or dequantizes it."""
    if not casts:
        return
    prefix, macro = interface.prefix, f"{interface.prefix.upper()}_FLOAT_HELPERS"
    functions, renamings = ScalarFunctions(prefix), list[str]()
    for name, cast in casts.items():
        is_input, port = name.startswith("input"), interface.parameters[name]
        stem = f"{prefix}_{'' if is_input else 'de'}quantize"
        x, held = _real_argument(cast) if is_input else _code_argument(port)
        type = cast.args[0].type
        if not (result := unstored_result(cast, splat(shape_of(type), element_of(type), held))):
            continue
        result = as_handed_over(result, is_input and port.is_unsigned)
        index = Counter("index", (), INT32, 0, result.size - 1)
        value = result.at(unflatten(index_of(index), result.shape))
        has_index = index in value.free or bool(port.quantized and port.quantized.blocks())
        if is_input:
            value = integers.cast(rewrite(value, _unfused), port.dtype)
        else:
            value = floats.decoded(value, dtype_of(result.element))
        functions.add(f"{stem}_{name}", [x, index] if has_index else [x], value)
        renamings += [f"#define {stem}_{other} {stem}_{name}" for other in interface.names[name]]
    yield f"/* Define {macro} before this file for the code of a float, as the model rounds"
    yield " * it, and the float of a code. `index` is the element's place in its array. */"
    yield from (f"#ifdef {macro}", FLOAT_REFUSALS, "")
    yield from ("#include <math.h>", "#include <string.h>", "")
    yield from (f"{definition}\n" for definition in functions.definitions(_UNFUSED))
    yield from (*renamings, "#endif", "")


def _real_argument(cast: func.FuncOp) -> tuple[Expr, Expr]:
    """The C parameter, and its value as the cast's operand."""
    real = dtype_of(element_of(cast.args[0].type))
    x = parameter("x", real if floats.is_native(real) else floats.FLOAT)
    return x, floats.encoded(x, real)


def _code_argument(port: Port) -> tuple[Expr, Expr]:
    code, element = parameter("code", port.dtype), port.element
    bits = bit_width(element) if dtype_of(element).kind in "iub" else port.dtype.itemsize * 8
    return code, integers.wrapped(code, bits)


def _unfused(node: Expr) -> Expr:
    if node.template != "{0} * {1}" or node.dtype.kind != "f":
        return node
    template = "unfusedf({0})" if node.dtype == floats.FLOAT else "unfused({0})"
    return formula(template, [node], node.dtype)
