"""
Two published language models in the forms that are most often shipped, against ONNX Runtime.

    pip install '.[language]'
    python examples/language_models.py build/language
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import quantdialect

MINILM, GPT2 = "Xenova/all-MiniLM-L6-v2", "distilbert/distilgpt2"
ENGINES = ("numpy", "iree")
SHORT = "A compiler turns weights into integers."
LONG = (
    "When the river rose in the spring, the people of the village carried their books, their tools "
    "and their chairs up the hill, and waited there for three days until the water had gone down."
)
POSITIONS, LEAST_COSINE = 32, 0.995


def run_in_onnx_runtime(model: Path, inputs: dict[str, np.ndarray]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    # Without this, products of uint8 and int8 saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, inputs)[0]


def embedding(states: np.ndarray) -> np.ndarray:
    mean = states[0].astype(np.float64).mean(axis=0)
    return mean / np.linalg.norm(mean)


def check_minilm() -> bool:
    """Dynamic int8, as it is published."""
    model = Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    cosines = []
    for engine in ENGINES:
        program = quantdialect.Program(model, engine=engine)
        for sentence in (SHORT, LONG):
            inputs = dict(tokenizer(sentence, return_tensors="np", return_token_type_ids=True))
            expected = embedding(run_in_onnx_runtime(model, inputs))
            cosines.append(embedding(program(**inputs)) @ expected)
            print(f"MiniLM, {engine}, {inputs['input_ids'].size} tokens: cosine {cosines[-1]:.5f}")
    return min(cosines) > LEAST_COSINE


class Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, use_cache=False).logits


def as_matmuls(model: onnx.ModelProto) -> None:
    """GPT-2's layers are exported as Gemm, which ONNX Runtime's 4-bit quantizer passes over."""
    nodes = []
    for node in model.graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        plain = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
        if node.op_type != "Gemm" or plain | attributes != plain:
            nodes.append(node)
            continue
        x, weights, bias = node.input
        product = f"{node.output[0]}.product"
        nodes.append(onnx.helper.make_node("MatMul", [x, weights], [product], product))
        nodes.append(onnx.helper.make_node("Add", [product, bias], node.output, node.name))
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def export_gpt2(ids: np.ndarray, path: Path) -> None:
    exported = torch.onnx.export(Logits().eval(), (torch.from_numpy(ids),), verbose=False)
    model = exported.model_proto
    as_matmuls(model)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def check_gpt2(folder: Path) -> bool:
    """Exported by PyTorch, and given 4-bit weights by ONNX Runtime."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    ids = tokenizer(LONG, return_tensors="np")["input_ids"][:, :POSITIONS]
    if not (model := folder / "distilgpt2_4bit.onnx").exists():
        export_gpt2(ids, model)
    expected = run_in_onnx_runtime(model, {"ids": ids}).argmax(axis=-1)
    counts = []
    for engine in ENGINES:
        predicted = quantdialect.Program(model, engine=engine)(ids).argmax(axis=-1)
        counts.append(int((predicted == expected).sum()))
        print(f"distilgpt2, {engine}: the same next token at {counts[-1]} of {ids.size} positions")
    return min(counts) == POSITIONS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exported model is kept")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    return 0 if all([check_minilm(), check_gpt2(folder)]) else 1


if __name__ == "__main__":
    sys.exit(main())
