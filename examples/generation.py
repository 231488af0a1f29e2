"""
distilgpt2 with 4-bit weights and a KV cache writes 64 tokens, here and in ONNX Runtime.

    pip install '.[generation]'
    python examples/generation.py build/generation
"""

import argparse
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import quantdialect

GPT2, HEADS, NEW_TOKENS = "distilbert/distilgpt2", 12, 64
PROMPT = "When the river rose in the spring, the people of the village"

Step = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]
"""From the model's inputs to the logits, and then the keys and values of each layer."""

START = """
    count = Shape<start = 1>(ids)  past = Shape<start = 2, end = 3>(keys0)  total = Add(past, count)
    first = Squeeze(past)  end = Squeeze(total)
    places = Range(first, end, one)  all_places = Range(zero, end, one)
    word = Gather(wte_weight, ids)  place = Gather(wpe_weight, places)  x0 = Add(word, place)
    column = Unsqueeze(places, last)  is_earlier = LessOrEqual(all_places, column)
    mask4 = Unsqueeze(mask, middle)  is_given = Cast<to = 9>(mask4)
    is_seen = And(is_earlier, is_given)  penalty = Where(is_seen, nothing, lowest)
"""
LAYER = """
    a# = LayerNormalization(x#, h_#_ln_1_weight, h_#_ln_1_bias)
    b# = MatMul(a#, h_#_attn_c_attn_weight)  qkv# = Add(b#, h_#_attn_c_attn_bias)
    q3#, k3#, v3# = Split<axis = 2, num_outputs = 3>(qkv#)
    q4# = Reshape(q3#, by_head)  q# = Transpose<perm = [0, 2, 1, 3]>(q4#)
    k4# = Reshape(k3#, by_head)  k# = Transpose<perm = [0, 2, 1, 3]>(k4#)
    v4# = Reshape(v3#, by_head)  v# = Transpose<perm = [0, 2, 1, 3]>(v4#)
    all_keys# = Concat<axis = 2>(keys#, k#)  all_values# = Concat<axis = 2>(values#, v#)
    kt# = Transpose<perm = [0, 1, 3, 2]>(all_keys#)  products# = MatMul(q#, kt#)
    scores# = Mul(products#, scale)  masked# = Add(scores#, penalty)  shares# = Softmax(masked#)
    mixed4# = MatMul(shares#, all_values#)  mixed# = Transpose<perm = [0, 2, 1, 3]>(mixed4#)
    c# = Reshape(mixed#, by_token)
    d# = MatMul(c#, h_#_attn_c_proj_weight)  e# = Add(d#, h_#_attn_c_proj_bias)  y# = Add(x#, e#)
    f# = LayerNormalization(y#, h_#_ln_2_weight, h_#_ln_2_bias)
    g# = MatMul(f#, h_#_mlp_c_fc_weight)  h# = Add(g#, h_#_mlp_c_fc_bias)
    i# = Gelu<approximate = "tanh">(h#)
    j# = MatMul(i#, h_#_mlp_c_proj_weight)  l# = Add(j#, h_#_mlp_c_proj_bias)  x@ = Add(y#, l#)
"""
END = "final = LayerNormalization(x#, ln_f_weight, ln_f_bias)  logits = MatMul(final, head)"


def float_model(weights: Mapping[str, np.ndarray], heads: int) -> onnx.ModelProto:
    """GPT-2 from its checkpoint's tensors. The batch, the tokens and the past are dynamic."""
    tensors = {k.removeprefix("transformer.").replace(".", "_"): v for k, v in weights.items()}
    layers = sum(name.endswith("ln_1_weight") for name in tensors)
    words, width = tensors["wte_weight"].shape
    tensors |= {"head": tensors["wte_weight"].T, "zero": 0, "one": 1, "last": [-1]}
    tensors |= {"middle": [1, 2], "by_head": [0, 0, heads, -1], "by_token": [0, 0, width]}
    tensors |= {"scale": np.float32((width / heads) ** -0.5)}
    tensors |= {"nothing": np.float32(0), "lowest": np.finfo(np.float32).min}

    def cache(prefix: str, length: str) -> str:
        type = f"float[batch, {heads}, {length}, {width // heads}]"
        return ", ".join(f"{type} {prefix}{name}" for name in cache_names(layers))

    body = "".join(LAYER.replace("#", str(n)).replace("@", str(n + 1)) for n in range(layers))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]>
        gpt2(int64[batch, count] ids, int64[batch, total] mask, {cache("", "past")})
        => (float[batch, count, {words}] logits, {cache("all_", "total")})
        {{ {START} {body} {END.replace("#", str(layers))} }}"""
    )
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & tensors.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(tensors[name]), name))
    return model


def cache_names(layers: int) -> list[str]:
    return [f"{kind}{layer}" for layer in range(layers) for kind in ("keys", "values")]


def in_four_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    return quantizer.model.model


def download(name: str, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(GPT2, name, local_dir=folder))


def quantized_model(folder: Path) -> Path:
    if not (path := folder / "distilgpt2_cached_4bit.onnx").exists():
        from safetensors.numpy import load_file

        weights = load_file(download("model.safetensors", folder))
        onnx.save(in_four_bits(float_model(weights, HEADS)), path)
    return path


def session_for(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def empty_cache(session: onnxruntime.InferenceSession, batch: int = 1) -> dict[str, np.ndarray]:
    _, _, *inputs = session.get_inputs()
    return {x.name: np.zeros((batch, x.shape[1], 0, x.shape[3]), np.float32) for x in inputs}


def generate(
    step: Step, prompt: np.ndarray, cache: dict[str, np.ndarray], count: int
) -> np.ndarray:
    """Takes the likeliest token `count` times. After the prompt, each step sees one new token."""
    tokens = ids = prompt
    for _ in range(count):
        logits, *grown = step({"ids": ids, "mask": np.ones_like(tokens), **cache})
        cache = dict(zip(cache, grown, strict=True))
        ids = logits[:, -1:].argmax(axis=-1)
        tokens = np.concatenate([tokens, ids], axis=1)
    return tokens


def main() -> int:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the model is kept")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer.from_file(str(download("tokenizer.json", folder))).compile()
    prompt, path = np.array([tokenizer.encode(PROMPT).ids]), quantized_model(folder)
    session, program = session_for(path), quantdialect.Program(path, engine="iree", threads=1)
    texts = []
    for name, step in {"ONNX Runtime": partial(session.run, None), "Here": program.run}.items():
        start = time.perf_counter()
        texts.append(generate(step, prompt, empty_cache(session), NEW_TOKENS)[0].tolist())
        print(f"{name}, in {time.perf_counter() - start:.2f} s: {tokenizer.decode(texts[-1])!r}")
    return int(texts[0] != texts[1])


if __name__ == "__main__":
    sys.exit(main())
