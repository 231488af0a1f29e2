"""
Two trained transformers with static 8-bit activations and weights, beside ONNX Runtime's.

    pip install '.[trained]'
    python examples/trained_transformers.py build/trained

Each is calibrated on the first 16 lines of sentences.txt, and judged on the other 32.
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

MINILM, SST2 = (
    "Xenova/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
)
LEAST_COSINE, LEAST_DECIBELS = 0.99, 22
SEEN, TOKENS = 16, 24

Feeds = dict[str, np.ndarray]


class DistilBert:
    """The classifier as ONNX nodes, since it is only published as weights."""

    def __init__(self, weights: dict[str, np.ndarray]):
        self.weights = {name.removeprefix("distilbert."): array for name, array in weights.items()}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, op: str, name: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else f"{name}.{n}" for n, x in enumerate(inputs)]
        given = [pair for pair in zip(inputs, names, strict=True) if not isinstance(pair[0], str)]
        self.constants += [numpy_helper.from_array(np.array(x), own) for x, own in given]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def dense(self, x: str, name: str) -> str:
        sums = self.node("MatMul", name, x, self.weights[f"{name}.weight"].T)
        return self.node("Add", f"{name}.biased", sums, self.weights[f"{name}.bias"])

    def norm_of_sum(self, x: str, y: str | np.ndarray, name: str) -> str:
        gain, shift = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        total = self.node("Add", f"{name}.sum", x, y)
        return self.node("LayerNormalization", name, total, gain, shift, epsilon=1e-12)

    def attention(self, x: str, mask: str, name: str) -> str:
        def heads(part: str, order: list[int]) -> str:
            y = self.dense(x, f"{name}.{part}_lin")
            y = self.node("Reshape", f"{name}.{part}.split", y, np.array([0, 0, 12, 64]))
            return self.node("Transpose", f"{name}.{part}.heads", y, perm=order)

        query, key = heads("q", [0, 2, 1, 3]), heads("k", [0, 2, 3, 1])
        y = self.node("MatMul", f"{name}.scores", query, key)
        y = self.node("Add", f"{name}.masked", self.node("Div", f"{y}.8", y, np.float32(8)), mask)
        y = self.node("Softmax", f"{name}.shares", y)
        y = self.node("MatMul", f"{name}.mixed", y, heads("v", [0, 2, 1, 3]))
        y = self.node("Transpose", f"{name}.tokens", y, perm=[0, 2, 1, 3])
        y = self.node("Reshape", f"{name}.merged", y, np.array([0, 0, 768]))
        return self.dense(y, f"{name}.out_lin")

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
            y = self.attention(x, mask, f"{name}.attention")
            x = self.norm_of_sum(x, y, f"{name}.sa_layer_norm")
            y = self.node("Gelu", f"{name}.gelu", self.dense(x, f"{name}.ffn.lin1"))
            x = self.norm_of_sum(x, self.dense(y, f"{name}.ffn.lin2"), f"{name}.output_layer_norm")
        x = self.dense(self.node("Gather", "first", x, np.array(0), axis=1), "pre_classifier")
        logits = self.dense(self.node("Relu", "relu", x), "classifier")
        value = helper.make_tensor_value_info
        inputs = [value(n, TensorProto.INT64, [1, TOKENS]) for n in ("input_ids", "attention_mask")]
        outputs = [value(logits, TensorProto.FLOAT, [1, 2])]
        graph = helper.make_graph(self.nodes, "sst2", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def sentences() -> Iterator[Feeds]:
    """Each line's tokens, padded to one length. The two models share their vocabulary."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    for line in Path(__file__).with_name("sentences.txt").read_text().splitlines():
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
                op_types_to_quantize=["MatMul"],
                calibrate_method=quantization.CalibrationMethod[method],
                extra_options=inputs_only,
            )
        yield f"static, {method}, the products' inputs only"
    quantization.quantize_dynamic(loaded(), output, per_channel=True)
    yield "dynamic"


def measured(
    model: Path, samples: list[Feeds], figure: Callable[..., float], theirs: Path | None
) -> float:
    """Gives our figure, and prints ONNX Runtime's if there is a place for its models."""
    seen, unseen = samples[:SEEN], samples[SEEN:]
    exact, result = onnx_runtime(model, unseen), quantdialect.calibrate(model, seen)
    formed = result.module.clone()
    FormQnnOpsPass().apply(quantdialect.make_context(), formed)
    products = sum(node.op_type == "MatMul" for node in onnx.load(model).graph.node)
    integer = sum(op.name == "qnn.matmul" for op in formed.walk())
    if integer != products or result.widened or result.left_in_floats:
        sys.exit(f"{integer} of {products} products are integer, and {result.widened} are wider")
    program = quantdialect.Program(formed)
    ours = figure(exact, np.concatenate([program(**feeds) for feeds in unseen]))
    print(f"{ours:8.4g}  quant-calibrate, with all {products} products integer", flush=True)
    for setting in their_settings(model, theirs, seen) if theirs else ():
        print(f"{figure(exact, onnx_runtime(theirs, unseen)):8.4g}  ONNX Runtime, {setting}")
    return ours


def check_minilm(theirs: Path | None) -> bool:
    samples = [feeds | {"token_type_ids": 0 * feeds["input_ids"]} for feeds in sentences()]
    masks = np.concatenate([feeds["attention_mask"] for feeds in samples[SEEN:]])

    def mean_cosine(*states: np.ndarray) -> float:
        sums = [np.einsum("stc,st->sc", each, masks) for each in states]
        a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in sums)
        return float((a * b).sum(axis=1).mean())

    print("MiniLM, the mean cosine with the float model's embeddings:")
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    return measured(model, samples, mean_cosine, theirs) >= LEAST_COSINE


def check_sst2(folder: Path, theirs: Path | None) -> bool:
    def decibels(exact: np.ndarray, actual: np.ndarray) -> float:
        return float(10 * np.log10(np.sum(exact**2) / np.sum((exact - actual) ** 2)))

    if not (model := folder / "sst2.onnx").exists():
        onnx.save(DistilBert(load_file(hf_hub_download(SST2, "model.safetensors"))).model(), model)
    print("DistilBERT SST-2, the SNR of its logits in dB:")
    return measured(model, list(sentences()), decibels, theirs) >= LEAST_DECIBELS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[1])
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--compare", action="store_true", help="also try ONNX Runtime's quantizer")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    theirs = options.folder / "theirs.onnx" if options.compare else None
    return 0 if all([check_minilm(theirs), check_sst2(options.folder, theirs)]) else 1


if __name__ == "__main__":
    sys.exit(main())
