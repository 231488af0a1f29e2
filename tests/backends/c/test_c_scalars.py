"""Every scalar op in C, against Python's integers, exact fractions and NumPy's floats."""

import itertools
import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from c_support import Build, check_in_c

import quantdialect

from support import Function, tensor


def apply(function, lines, element, *arguments):
    """A loop whose body takes %x0, %x1... and makes %y."""
    shape = arguments[0].with_element("")[7:-2].split("x")
    type = tensor(shape, element)
    empty = function.op(f"tensor.empty() : {type}", type)
    scalars = [value.type[:-1].split("x", 1)[1] for value in arguments] + [element]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(scalars))
    names, types = (", ".join(column) for column in zip(*arguments, strict=True))
    block = ", ".join(f"%x{number}: {scalar}" for number, scalar in enumerate(scalars))
    return function.op(
        f'linalg.generic {{doc = "{lines[-1]}", indexing_maps = [{maps}], '
        f'iterator_types = ["parallel"]}} ins({names} : {types}) outs({empty.name} : {type}) '
        f"{{\n^bb({block}):\n{chr(10).join(lines)}\nlinalg.yield %y : {element}\n}} -> {type}",
        type,
    )


def held(numbers, bits):
    half = 1 << bits - 1
    wrapped = [
        number & 1 if bits == 1 else (number + half) % (2 * half) - half for number in numbers
    ]
    return np.array(wrapped, f"i{max(1, 1 << (bits - 1).bit_length() - 3) if bits > 8 else 1}")


def toward_zero(a, b):
    return math.trunc(Fraction(a, b))


ON_SIGNED = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.maxsi": max,
    "arith.minsi": min,
    "arith.divsi": toward_zero,
    "arith.remsi": lambda a, b: a - b * toward_zero(a, b),
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.shli": operator.lshift,
    "arith.shrsi": operator.rshift,
}
ON_UNSIGNED = {
    "arith.maxui": max,
    "arith.minui": min,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    "arith.ceildivui": lambda a, b: -(-a // b),
    "arith.shrui": operator.rshift,
}


def integer_cases(function, bits, kept):
    """With `kept`, the operands are extended from that width, so that their bounds are known."""
    size, half, type = 1 << bits, 1 << kept - 1, f"i{bits}"
    edges = {n for n in (-half, 1 - half, -7, -1, 0, 1, 3, bits - 1, half - 1) if -half <= n < half}
    pairs = list(itertools.product(sorted(edges), repeat=2))
    x, y = (
        function.argument(held(column, kept), tensor([len(pairs)], f"i{kept}"))
        for column in zip(*pairs, strict=True)
    )
    a, b = ("%x0", "%x1") if kept == bits else ("%a", "%b")
    start = (
        []
        if kept == bits
        else [f"%{n} = arith.extsi %x{i} : i{kept} to {type}" for i, n in enumerate("ab")]
    )

    divisors = function.argument(held([q or -1 for _, q in pairs], kept), y.type)

    def case(line, expected, result_bits=bits, second=y):
        result = apply(function, [*start, f"%y = {line}"], f"i{result_bits}", x, second)
        function.expect(
            result,
            (held([n or 0 for n in expected], result_bits), [n is not None for n in expected]),
        )

    unsigned = [(p % size, q % size) for p, q in pairs]
    for operations, operands in ((ON_SIGNED, pairs), (ON_UNSIGNED, unsigned)):
        for name, operation in operations.items():
            is_shift, divides = ".sh" in name, "div" in name or "rem" in name
            expected = [
                None
                if (is_shift and not 0 <= q < bits) or (divides and q == 0)
                else operation(p, q)
                for p, q in operands
            ]
            case(f"{name} {a}, {b} : {type}", expected, second=divisors if divides else y)
    for predicate, operands in (("slt", pairs), ("uge", unsigned), ("ne", pairs)):
        compare = getattr(operator, predicate[-2:])
        case(f"arith.cmpi {predicate}, {a}, {b} : {type}", [compare(*p) for p in operands], 1)
    case(f"math.absi {a} : {type}", [abs(p) for p, _ in pairs])
    case(f"math.ctlz {a} : {type}", [bits - p.bit_length() for p, _ in unsigned])
    case(
        f"math.cttz {a} : {type}",
        [((p | size) & -(p | size)).bit_length() - 1 for p, _ in unsigned],
    )
    case(f"math.ctpop {a} : {type}", [p.bit_count() for p, _ in unsigned])
    case(f"math.ipowi {a}, {b} : {type}", [pow(p, q, size) if q >= 0 else None for p, q in pairs])
    if bits < 64:
        case(f"arith.extui {a} : {type} to i64", [p for p, _ in unsigned], 64)
        case(f"arith.extsi {a} : {type} to i64", [p for p, _ in pairs], 64)
    if bits > 3:
        case(f"arith.trunci {a} : {type} to i3", [p for p, _ in pairs], 3)


@pytest.mark.slow
def test_integers_wrap_and_nothing_is_undefined(tmp_path):
    function = Function()
    for widths in [(1, 1), (5, 5), (8, 8), (32, 32), (40, 40), (64, 64), (32, 16), (64, 32)]:
        integer_cases(function, *widths)
    build = Build(tmp_path)
    build.add(quantdialect.parse(str(function)), [function.inputs])
    for target in ("sanitized", "rv32"):
        ((results,),) = build.run(target)
        for value, actual, (expected, is_defined) in zip(
            function.results, results, function.expected, strict=True
        ):
            line = function.lines[int(value.name[2:])][:100]
            np.testing.assert_array_equal(actual[is_defined], expected[is_defined], line)


FLOATS = {"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
SMALL_FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
EDGES = [
    -np.inf,
    -8388609,
    -2.5,
    -0.5,
    -0.0,
    0,
    1e-7,
    0.49999997,
    1.5,
    3,
    4194304.5,
    np.inf,
    np.nan,
]


def float_argument(function, values, name):
    return function.argument(values, tensor(values.shape, name))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_float_arithmetic(tmp_path):
    function = Function()
    for name, dtype in FLOATS.items():
        a, b = (
            np.array(column).astype(dtype)
            for column in zip(*itertools.product(EDGES, repeat=2), strict=True)
        )
        x, y = (float_argument(function, values, name) for values in (a, b))
        are_zeros, is_unordered = (a == 0) & (b == 0), np.isnan(a) | np.isnan(b)
        binary = {
            "arith.addf": a + b,
            "arith.mulf": a * b,
            "arith.divf": a / b,
            "arith.maximumf": np.where(are_zeros, a + b, np.maximum(a, b)),
            "arith.minimumf": np.where(are_zeros, -(-a - b), np.minimum(a, b)),
            "math.copysign": np.copysign(a, b),
        }
        for op, expected in binary.items():
            function.expect(apply(function, [f"%y = {op} %x0, %x1 : {name}"], name, x, y), expected)
        unary = {"arith.negf": -a, "math.roundeven": np.rint(a), "math.floor": np.floor(a)}
        for op, expected in (unary | {"math.absf": abs(a), "math.sqrt": np.sqrt(a)}).items():
            function.expect(apply(function, [f"%y = {op} %x0 : {name}"], name, x), expected)
        orders = {
            "olt": a < b,
            "uge": ~(a < b),
            "one": (a != b) & ~is_unordered,
            "uno": is_unordered,
        }
        for predicate, expected in orders.items():
            lines = [f"%y = arith.cmpf {predicate}, %x0, %x1 : {name}"]
            function.expect(apply(function, lines, "i1", x, y), expected)
        clamp = [
            f"%low = arith.constant -2.0 : {name}",
            f"%high = arith.constant 100.0 : {name}",
            f"%above = arith.maxnumf %x0, %low : {name}",
            f"%inside = arith.minnumf %above, %high : {name}",
            f"%y = arith.fptosi %inside : {name} to i8",
        ]
        expected = np.fmin(np.fmax(a.astype(np.float64), -2), 100).astype(np.int8)
        function.expect(apply(function, clamp, "i8", x), expected)
    check_in_c(function, tmp_path, "sanitized", "rv32")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_conversions(tmp_path):
    function = Function()
    for name, dtype in SMALL_FLOATS.items():
        bits = ml_dtypes.finfo(dtype).bits
        every = np.arange(1 << bits).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
        wide = every.astype(np.float32)
        lines = [f"%y = arith.extf %x0 : {name} to f32"]
        function.expect(apply(function, lines, "f32", float_argument(function, every, name)), wide)
        finite = np.unique(wide[np.isfinite(wide)])
        ties = np.append(finite[:-1] + np.diff(finite) / 2, finite[-1] + np.diff(finite)[-1] / 2)
        near = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        near = np.append(near, np.float32([1e-42, -1e-42, 3e38, -np.inf]))
        lines = [f"%y = arith.truncf %x0 : f32 to {name}"]
        function.expect(apply(function, lines, name, function.argument(near)), near.astype(dtype))
    for name, dtype in (("f32", np.float32), ("f64", np.float64)):
        for op, whole, values in [
            ("fptosi", np.int8, [-128.9, -0.9, 127.9]),
            ("fptoui", np.uint32, [-0.9, 2**31, 2**32 - 256]),
            ("fptosi", np.int64, [-(2**63), 2**62, -1.5]),
            ("fptoui", np.uint64, [2**63, 0.5, 2**40]),
        ]:
            numbers, type = (
                np.array([int(value) for value in values], whole),
                f"i{np.iinfo(whole).bits}",
            )
            lines = [f"%y = arith.{op} %x0 : {name} to {type}"]
            function.expect(apply(function, lines, type, function.argument(dtype(values))), numbers)
            lines = [f"%y = arith.{op[4:]}tofp %x0 : {type} to {name}"]
            function.expect(
                apply(function, lines, name, function.argument(numbers)), numbers.astype(dtype)
            )
        values, type = dtype([-1.5, 0, np.inf]), f"i{np.finfo(dtype).bits}"
        lines = [f"%y = arith.bitcast %x0 : {name} to {type}"]
        function.expect(apply(function, lines, type, function.argument(values)), values)
        # The conversion is poison where the select does not take it.
        lines = [
            f"%whole = arith.fptosi %x0 : {name} to i32",
            f"%limit = arith.constant 9.0 : {name}",
            f"%fits = arith.cmpf olt, %x0, %limit : {name}",
            "%nine = arith.constant 9 : i32",
            "%y = arith.select %fits, %whole, %nine : i32",
        ]
        function.expect(
            apply(function, lines, "i32", function.argument(values)), np.int32([-1, 0, 9])
        )
    check_in_c(function, tmp_path, "sanitized", "rv32")


def nearest_f32(exact):
    guess = np.float32(float(exact))
    around = [
        guess,
        np.nextafter(guess, np.float32(np.inf)),
        np.nextafter(guess, np.float32(-np.inf)),
    ]
    return min(
        around, key=lambda value: (abs(Fraction(float(value)) - exact), value.view("i4") & 1)
    )


def test_only_fma_is_fused(tmp_path):
    a, b, c = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
    # A sum that a double rounds to a tie between two floats.
    a[0], b[0], c[0] = 1 + 2**-23, 2**-24 * (1 - 2**-23), 1 + 2**-23
    exact = [
        Fraction(p) * Fraction(q) + Fraction(r)
        for p, q, r in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    ]
    fused = np.float32([nearest_f32(value) for value in exact])
    assert fused[0] != np.float32(float(exact[0]))
    assert (fused != a * b + c).any()
    function = Function()
    arguments = [function.argument(values) for values in (a, b, c)]
    function.expect(
        apply(function, ["%y = math.fma %x0, %x1, %x2 : f32"], "f32", *arguments), fused
    )
    lines = ["%p = arith.mulf %x0, %x1 : f32", "%y = arith.addf %p, %x2 : f32"]
    function.expect(apply(function, lines, "f32", *arguments), a * b + c)
    check_in_c(function, tmp_path, "sanitized", "native", "rv32")
