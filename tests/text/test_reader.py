"""Files as people save them, damaged files, and the stated limits."""

from random import Random

import pytest

import quantdialect

from effort import ROUNDS
from generators import cast_function, mutated
from support import DATA, opt, opt_command

SAMPLE = (DATA / "every_op.mlir").read_text()
CONSTANTS = """
"s.op"() {a = dense<[[1.5, -2.0e3], [0x7F800000, 4.]]> : tensor<2x2xf32>,
  b = dense<[1, -2]> : tensor<2xi4>,
  c = dense<"0x0000803F"> : tensor<9xf32>, d = dense<[true, false]> : tensor<2xi1>,
  e = dense_resource<r> : tensor<1xi8>, f = dense<(1, 2)> : tensor<3xcomplex<i8>>
} : () -> () loc(#l)
#l = loc(fused["name"("f.py":1:2), callsite("a" at "b")])
{-# dialect_resources: { builtin: { r: "0x0100000007" } } #-}
"""
FUZZ_ROUNDS = 300 * ROUNDS


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.mlir", b"\xef\xbb\xbf" + SAMPLE.encode()),
        ("crlf.mlir", SAMPLE.replace("\n", "\r\n").encode()),
        ("cr.mlir", SAMPLE.replace("\n", "\r").encode()),
        ("tabs.txt", SAMPLE.replace("  ", "\t").rstrip().encode()),
        ("no extension", SAMPLE.encode()),
        ("modèle 量子.mlir", f"// naïve ✓\n{SAMPLE}".encode()),
        ("latin1.mlir", f"// naïve\n{SAMPLE}".encode("latin-1")),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_a_saved_file_reads_like_a_clean_one(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert opt_command(tmp_path / name) == opt_command(stdin=data) == (0, opt(SAMPLE), "")


@pytest.mark.parametrize("text", ["", "\n\n", "// nothing", "\ufeff"])
def test_an_empty_file_is_an_empty_module(text):
    assert opt(text) == opt("module {}")


def aliases(count, body):
    return "#a0 = 1\n" + "".join(f"#a{i + 1} = {body.format(f'#a{i}')}\n" for i in range(count))


def constant(literal, type):
    return f"%c = arith.constant dense<{literal}> : tensor<{type}>"


DAMAGED = {
    "is it truncated?": '%c = arith.constant dense<"0x' + "AB" * 2_000_000,
    "the file ends inside this constant": "%c = arith.constant dense<[" + "1.0, " * 500_000,
    "no closing quote": '"tf.op"() {a = "' + "x" * 2_000_000,
    "unexpected end of file": SAMPLE[: len(SAMPLE) // 2].rpartition("\n")[0],
    "binary or UTF-16": SAMPLE.encode("utf-16"),
    "MLIR bytecode": b"ML\xefR\x0dMLIR22.1.8\x00",
    "not UTF-8": b"\x89PNG\r\n\x1a\n",
    "U+00A0": "module\u00a0{}",
    "nested more than 256": "module {" * 100_000,
    "more than 256 levels": "func.func private @f(" + "tuple<" * 100_000,
    "256 levels deep": aliases(300, "[{}]"),
    "expands to over 1 MB": aliases(60, "[{0}, {0}]"),
    "nested at most 32 deep": "!q = !quant.uniform<i8:f32:{}, " + "{" * 100_000,
    "at most 2^31 elements": constant("[1, 2]", "4294967296xi8"),
    "at most 2^59 elements": constant("1", "4294967296x4294967296xi8"),
    "has 2 elements, but tensor<3xi8> has 3": constant("[1, 2]", "3xi8"),
    "brackets of the constant do not match": constant("[[1, 2, 3], [4]]", "2x2xi8"),
    "300 is not a value of i8": constant("[1, 300]", "2xi8"),
    "1.5 is not a value of i8": constant("1.5", "2xi8"),
    "whole pairs of hex digits": constant('"0xABC"', "2xi8"),
    "constants of f80 are not supported": '"tf.op"() {a = 0.1 : f80} : () -> ()',
    "1:6: error: this op cannot be read": "%y = affine.apply affine_map<(d0) -> (d0 * d0)>(%x)",
    "the limit is 64 bits": constant("1", "2xi128"),
    "%y is used but never defined": "func.func @f() -> f32 { return %y : f32 }",
    "did you mean 'quant.qcast'?": "%y = quant.qcats %x",
    "--allow-unregistered-dialect": '"other.op"() : () -> ()',
    "--mlir-print-op-generic": (DATA / "litert/cnn_int8.tfl.mlir").read_text(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_file_gets_a_short_message_with_its_cause(cause):
    code, out, err = opt_command(stdin=DAMAGED[cause])
    assert (code, out) == (1, "")
    assert err.startswith("<stdin>:")
    assert cause in err
    assert len(err) < 700


def test_nesting_below_the_limit_is_read_lowered_and_printed():
    text = "module {" * 240 + SAMPLE[SAMPLE.index("func.func @matmul") :] + "}" * 240
    printed = opt("!tensor = !quant.uniform<u8:f32, 0.5>\n" + text, "--quant-to-arith", "--cse")
    assert printed.count("builtin.module") == 240


def test_names_stay_text():
    name = r"a\22b\0A\1B[31m%s{0}"
    text = f'"tf.FakeQuantWithMinMaxArgs"() : () -> () loc("{name}")'
    module = quantdialect.parse(opt(text, "--mlir-print-debuginfo"))
    assert module.ops.first.location.desc.data == 'a"b\n\x1b[31m%s{0}'
    err = opt_command("--import-quant-ops", stdin=text).err
    assert "[31m%s{0}" in err
    assert "\x1b" not in err
    assert err.count("\n") == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
@pytest.mark.parametrize("target", ["types", "constants", "ops", "tensorflow"])
def test_fuzzed_text_is_refused_or_survives_a_round_trip(target):
    random, accepted = Random(target), 0
    tensorflow = (DATA / "tensorflow/tf_fq_qdqv2.mlir").read_text()
    samples = {"constants": CONSTANTS, "ops": SAMPLE, "tensorflow": tensorflow}
    for _ in range(FUZZ_ROUNDS // (4 if target in ("ops", "tensorflow") else 1)):
        text = mutated(random, samples.get(target) or cast_function(random))
        data = text.encode(errors="surrogateescape")
        code, printed, err = opt_command("--allow-unregistered-dialect", stdin=data)
        if code:
            assert err.startswith("<stdin>:"), text
            assert len(err) < 1200, text
            continue
        accepted += 1
        assert opt_command("--allow-unregistered-dialect", stdin=printed) == (0, printed, ""), text
        lowering = opt_command("--allow-unregistered-dialect", "--quant-to-arith", stdin=data)
        assert "pass 'quant-to-arith' failed" not in lowering.err, text
    assert accepted
