"""
The accuracy and the size of three trained transformers, once they are quantized.

    pip install '.[trained]'
    python examples/trained_transformers.py build/trained

MiniLM and DistilBERT get static 8-bit activations and weights from the first 16 lines of
sentences.txt, and are judged on the other 32. distilgpt2 gets 4-bit weights.
"""

import argparse
import contextlib
import io
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import quantdialect
from quantdialect.passes import FormQnnOpsPass

MINILM, SST2, GPT2 = (
    "Xenova/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilgpt2",
)
LEAST_COSINE, LEAST_DECIBELS, LARGEST_RISE = 0.99, 22, 1.1
LARGEST_SHARES = {8: 0.6, 4: 0.35}
"""The text's size over that of the float file, for each width of the weights."""
SEEN, TOKENS, CONTEXT = 16, 24, 256
TEXT = Path(__file__).with_name("sentences.txt").read_text()

Feeds, Options = dict[str, np.ndarray], argparse.Namespace


class Transformer:
    """A model as ONNX nodes, for those that are only published as weights."""

    def __init__(self, name: str):
        weights = load_file(hf_hub_download(name, "model.safetensors"))
        self.weights = {key.removeprefix("distilbert."): array for key, array in weights.items()}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, name: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else f"{name}.{n}" for n, x in enumerate(inputs)]
        given = [pair for pair in zip(inputs, names, strict=True) if not isinstance(pair[0], str)]
        self.constants += [numpy_helper.from_array(np.array(x), own) for x, own in given]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def matrix(self, name: str) -> np.ndarray:
        return self.weights[f"{name}.weight"]

    def dense(self, x: str, name: str, part: slice = slice(None)) -> str:
        own = name if part.start is None else f"{name}.from{part.start}"
        sums = self.node("MatMul", own, x, self.matrix(name)[:, part])
        return self.node("Add", f"{own}.biased", sums, self.weights[f"{name}.bias"][part])

    def norm(self, x: str, name: str, epsilon: float) -> str:
        gain, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.node("LayerNormalization", name, x, gain, shift, epsilon=epsilon)

    def attention(self, name: str, mask: str | np.ndarray, query: str, key: str, value: str) -> str:
        def heads(x: str, order: list[int]) -> str:
            split = self.node("Reshape", f"{x}.split", x, np.array([0, 0, 12, 64]))
            return self.node("Transpose", f"{x}.heads", split, perm=order)

        query, key = heads(query, [0, 2, 1, 3]), heads(key, [0, 2, 3, 1])
        y = self.node("MatMul", f"{name}.scores", query, key)
        y = self.node("Add", f"{name}.masked", self.node("Div", f"{y}.8", y, np.float32(8)), mask)
        y = self.node("Softmax", f"{name}.shares", y)
        y = self.node("MatMul", f"{name}.mixed", y, heads(value, [0, 2, 1, 3]))
        y = self.node("Transpose", f"{name}.tokens", y, perm=[0, 2, 1, 3])
        return self.node("Reshape", f"{name}.merged", y, np.array([0, 0, 768]))

    def finished(self, inputs: list[str], tokens: int, shape: list[int]) -> onnx.ModelProto:
        value = helper.make_tensor_value_info
        ports = [value(name, TensorProto.INT64, [1, tokens]) for name in inputs]
        output = value(self.nodes[-1].name, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "transformer", ports, [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class DistilBert(Transformer):
    def matrix(self, name: str) -> np.ndarray:
        return super().matrix(name).T

    def norm_of_sum(self, x: str, y: str | np.ndarray, name: str) -> str:
        return self.norm(self.node("Add", f"{name}.sum", x, y), name, 1e-12)

    def model(self) -> onnx.ModelProto:
        mask = self.node("Cast", "is_token", "attention_mask", to=TensorProto.FLOAT)
        mask = self.node("Sub", "is_padding", np.float32(1), mask)
        mask = self.node("Mul", "penalty", mask, np.finfo(np.float32).min)
        mask = self.node("Unsqueeze", "mask", mask, np.array([1, 2]))
        words = self.weights["embeddings.word_embeddings.weight"]
        places = self.weights["embeddings.position_embeddings.weight"]
        x = self.node("Gather", "words", words, "input_ids")
        x = self.norm_of_sum(x, places[:TOKENS], "embeddings.LayerNorm")
        for name in (f"transformer.layer.{number}" for number in range(6)):
            parts = (self.dense(x, f"{name}.attention.{part}_lin") for part in "qkv")
            y = self.dense(self.attention(name, mask, *parts), f"{name}.attention.out_lin")
            x = self.norm_of_sum(x, y, f"{name}.sa_layer_norm")
            y = self.node("Gelu", f"{name}.gelu", self.dense(x, f"{name}.ffn.lin1"))
            x = self.norm_of_sum(x, self.dense(y, f"{name}.ffn.lin2"), f"{name}.output_layer_norm")
        x = self.dense(self.node("Gather", "first", x, np.array(0), axis=1), "pre_classifier")
        self.dense(self.node("Relu", "relu", x), "classifier")
        return self.finished(["input_ids", "attention_mask"], TOKENS, [1, 2])


class DistilGpt2(Transformer):
    def model(self) -> onnx.ModelProto:
        """As in PyTorch's export, the head has a transposed copy of the table."""
        words, places = self.matrix("transformer.wte"), self.matrix("transformer.wpe")
        x = self.node("Add", "x", self.node("Gather", "wte", words, "input_ids"), places[:CONTEXT])
        mask = np.triu(np.full((CONTEXT, CONTEXT), np.finfo(np.float32).min), 1)
        mask = self.node("Identity", "mask", mask)
        for name in (f"transformer.h.{number}" for number in range(6)):
            y = self.norm(x, f"{name}.ln_1", 1e-5)
            parts = [
                self.dense(y, f"{name}.attn.c_attn", np.s_[n : n + 768]) for n in (0, 768, 1536)
            ]
            y = self.dense(self.attention(name, mask, *parts), f"{name}.attn.c_proj")
            x = self.node("Add", f"{name}.attended", x, y)
            y = self.dense(self.norm(x, f"{name}.ln_2", 1e-5), f"{name}.mlp.c_fc")
            y = self.node("Gelu", f"{name}.gelu", y, approximate="tanh")
            x = self.node("Add", name, x, self.dense(y, f"{name}.mlp.c_proj"))
        self.node("MatMul", "lm_head", self.norm(x, "transformer.ln_f", 1e-5), words.T)
        return self.finished(["input_ids"], CONTEXT, [1, CONTEXT, len(words)])


def sentences() -> Iterator[Feeds]:
    """Each line's tokens, padded to one length. The two models share their vocabulary."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    for line in TEXT.splitlines():
        ids = np.array([encode(line).ids], np.int64)
        ids = np.pad(ids, [(0, 0), (0, TOKENS - ids.size)])
        yield {"input_ids": ids, "attention_mask": np.sign(ids)}


def onnx_runtime(model: Path, samples: list[Feeds]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without this, its kernels for processors that lack VNNI saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, feeds)[0] for feeds in samples])


def their_settings(model: Path, output: Path, samples: list[Feeds]) -> Iterator[str]:
    """Writes each of ONNX Runtime's quantized models to `output`, and then names it."""

    class Reader(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.feeds = iter(samples)

        def get_next(self) -> Feeds | None:
            return next(self.feeds, None)

    def loaded() -> onnx.ModelProto:
        """A scale for each channel needs opset 13."""
        proto = onnx.load(model)
        is_old = proto.opset_import[0].version < 13
        return onnx.version_converter.convert_version(proto, 13) if is_old else proto

    inputs_only = {"OpTypesToExcludeOutputQuantization": ["MatMul"]}
    for method in ("MinMax", "Percentile"):
        with contextlib.redirect_stdout(io.StringIO()):
            quantization.quantize_static(
                loaded(),
                output,
                Reader(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                op_types_to_quantize=["MatMul"],
                calibrate_method=quantization.CalibrationMethod[method],
                extra_options=inputs_only,
            )
        yield f"static, {method}, the products' inputs only"
    quantization.quantize_dynamic(loaded(), output, per_channel=True)
    yield "dynamic"


def is_small(result: quantdialect.Calibration, model: Path, stored: Path, bits: int) -> bool:
    result.save(stored)
    size, before = stored.stat().st_size, model.stat().st_size
    print(f"{size / before:8.3f}  of the float file: {size / 1e6:.0f} of {before / 1e6:.0f} MB")
    return size <= LARGEST_SHARES[bits] * before


def check_static(
    model: Path, samples: list[Feeds], figure: Callable[..., float], least: float, options: Options
) -> bool:
    seen, unseen = samples[:SEEN], samples[SEEN:]
    exact, result = onnx_runtime(model, unseen), quantdialect.calibrate(model, seen)

    def measured(module: object) -> float:
        program = quantdialect.Program(module, fuse=True)
        return figure(exact, np.concatenate([program(**feeds) for feeds in unseen]))

    formed = result.module.clone()
    FormQnnOpsPass().apply(quantdialect.make_context(), formed)
    products = sum(node.op_type == "MatMul" for node in onnx.load(model).graph.node)
    integer = sum(op.name == "qnn.matmul" for op in formed.walk())
    if integer != products or result.widened or result.left_in_floats:
        sys.exit(f"{integer} of {products} products are integer, and {result.widened} are wider")
    ours = measured(formed)
    print(f"{ours:8.4g}  quant-calibrate, with all {products} products integer")
    if options.compare:
        dynamic = quantdialect.calibrate(model, dynamic=True).module
        print(f"{measured(dynamic):8.4g}  quant-calibrate --dynamic")
        for setting in their_settings(model, theirs := options.folder / "theirs.onnx", seen):
            print(f"{figure(exact, onnx_runtime(theirs, unseen)):8.4g}  ONNX Runtime, {setting}")
    return is_small(result, model, options.folder / f"{model.stem}.mlir", 8) and ours >= least


def check_minilm(options: Options) -> bool:
    samples = [feeds | {"token_type_ids": 0 * feeds["input_ids"]} for feeds in sentences()]
    masks = np.concatenate([feeds["attention_mask"] for feeds in samples[SEEN:]])

    def mean_cosine(*states: np.ndarray) -> float:
        sums = [np.einsum("stc,st->sc", each, masks) for each in states]
        a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in sums)
        return float((a * b).sum(axis=1).mean())

    print("MiniLM, the mean cosine with the float model's embeddings:")
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return check_static(model, samples, mean_cosine, LEAST_COSINE, options)


def check_sst2(options: Options) -> bool:
    def decibels(exact: np.ndarray, actual: np.ndarray) -> float:
        return float(10 * np.log10(np.sum(exact**2) / np.sum((exact - actual) ** 2)))

    if not (model := options.folder / "sst2.onnx").exists():
        onnx.save(DistilBert(SST2).model(), model)
    print("DistilBERT SST-2, the SNR of its logits in dB:")
    return check_static(model, list(sentences()), decibels, LEAST_DECIBELS, options)


def check_gpt2(options: Options) -> bool:
    tokenizer = Tokenizer.from_file(hf_hub_download(GPT2, "tokenizer.json")).compile()
    ids = np.array([tokenizer.encode(" ".join(TEXT.splitlines())).ids[:CONTEXT]], np.int64)

    def perplexity(logits: np.ndarray) -> float:
        scores = logits[0, :-1]
        surprises = np.logaddexp.reduce(scores, 1) - scores[np.arange(CONTEXT - 1), ids[0, 1:]]
        return float(np.exp(surprises.mean()))

    if not (model := options.folder / "distilgpt2.onnx").exists():
        onnx.save(DistilGpt2(GPT2).model(), model)
    print(f"distilgpt2, the perplexity of {CONTEXT} tokens:")
    result, stored = quantdialect.calibrate(model, weight_bits=4), model.with_suffix(".mlir")
    fits = is_small(result, model, stored, 4)
    exact = perplexity(onnx_runtime(model, [{"input_ids": ids}]))
    ours = perplexity(quantdialect.Program(stored)(ids))
    print(f"{exact:8.4g}  in floats\n{ours:8.4g}  quant-calibrate --weight-bits 4")
    return fits and ours <= LARGEST_RISE * exact


CHECKS = {"minilm": check_minilm, "sst2": check_sst2, "gpt2": check_gpt2}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--compare", action="store_true", help="also try ONNX Runtime's quantizer")
    parser.add_argument("--only", choices=CHECKS, help="check one model")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    passed = [check(options) for name, check in CHECKS.items() if options.only in (None, name)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
