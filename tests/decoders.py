"""A small GPT-2 with a KV cache, in the ops that PyTorch's tracing exporter gives it."""

import numpy as np
import onnx
import onnx.parser

HEADS, DEPTH, WIDTH, WORDS, POSITIONS = 2, 4, 8, 20, 16

_TEXT = """<ir_version: 10, opset_import: ["": 17]>
g(int64[batch, n] ids, int64[batch, total] mask,
  float[batch, 2, past, 4] keys, float[batch, 2, past, 4] values)
=> (float[batch, n, 20] logits,
    float[batch, 2, total, 4] all_keys, float[batch, 2, total, 4] all_values) {
  ids_shape = Shape(ids)  batch = Gather(ids_shape, zero)  n = Gather(ids_shape, one)
  keys_shape = Shape(keys)  past = Gather(keys_shape, two)  total = Add(n, past)
  batch1 = Unsqueeze(batch, first)  n1 = Unsqueeze(n, first)
  counted = Range(past, total, one)  row = Unsqueeze(counted, first)
  any_n = Concat<axis = 0>(last, n1)  places = Reshape(row, any_n)
  word = Gather(words, ids)  place = Gather(positions, places)  x = Add(word, place)

  batch_any = Concat<axis = 0>(batch1, last)  mask2 = Reshape(mask, batch_any)
  mask4 = Unsqueeze(mask2, middle)  seen = Cast<to = 1>(mask4)
  unseen = Sub(unit, seen)  padding = Mul(unseen, lowest)

  normal = LayerNormalization(x, gain)  rows = Reshape(normal, any_width)
  qkv2 = Gemm(rows, w_qkv, b_qkv)
  qkv_shape = Concat<axis = 0>(batch1, n1, three_widths)  qkv = Reshape(qkv2, qkv_shape)
  q3, k3, v3 = Split<axis = 2>(qkv)  by_head = Concat<axis = 0>(batch1, n1, heads)
  q4 = Reshape(q3, by_head)  q = Transpose<perm = [0, 2, 1, 3]>(q4)
  k4 = Reshape(k3, by_head)  k = Transpose<perm = [0, 2, 1, 3]>(k4)
  v4 = Reshape(v3, by_head)  v = Transpose<perm = [0, 2, 1, 3]>(v4)
  all_keys = Concat<axis = -2>(keys, k)  all_values = Concat<axis = -2>(values, v)
  kt = Transpose<perm = [0, 1, 3, 2]>(all_keys)  products = MatMul(q, kt)

  v_shape = Shape(all_values)  depth = Gather(v_shape, last)  real_depth = Cast<to = 1>(depth)
  root = Sqrt(real_depth)  scores = Div(products, root)
  length = Gather(v_shape, third)  start = Sub(length, n1)
  some_rows = Slice(triangle, start, length, third)  causal = Slice(some_rows, first, length, last)
  past_only = Where(causal, scores, lowest)  masked = Add(past_only, padding)
  shares = Softmax(masked)  mixed4 = MatMul(shares, all_values)
  mixed = Transpose<perm = [0, 2, 1, 3]>(mixed4)  mixed2 = Reshape(mixed, any_width)
  out2 = Gemm(mixed2, w_out)  x_shape = Shape(x)  out = Reshape(out2, x_shape)
  y = Add(x, out)  final = LayerNormalization(y, gain)  logits = MatMul(final, w_words)
}"""


def decoder():
    model, random = onnx.parser.parse_model(_TEXT), np.random.default_rng(0)
    weights = {
        "words": (WORDS, WIDTH),
        "positions": (POSITIONS, WIDTH),
        "w_qkv": (WIDTH, 3 * WIDTH),
        "b_qkv": (3 * WIDTH,),
        "w_out": (WIDTH, WIDTH),
        "w_words": (WIDTH, WORDS),
    }
    constants = {name: np.float32(random.normal(0, 0.4, shape)) for name, shape in weights.items()}
    constants |= {"zero": 0, "one": 1, "two": 2, "first": [0], "third": [2], "last": [-1]}
    constants |= {"middle": [1, 2], "any_width": [-1, WIDTH], "three_widths": [3 * WIDTH]}
    constants |= {"heads": [HEADS, DEPTH], "gain": np.ones(WIDTH, "f4"), "unit": np.float32(1)}
    constants |= {"lowest": np.float32(-1e4), "triangle": np.tri(POSITIONS, dtype=bool)[None, None]}
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def decoder_inputs(batch, count, past):
    random = np.random.default_rng([batch, count, past])
    mask = np.ones((batch, past + count), np.int64)
    mask[1:, 1:2] = 0
    keys, values = np.float32(random.normal(size=(2, batch, HEADS, past, DEPTH)))
    ids = random.integers(0, WORDS, (batch, count))
    return {"ids": ids, "mask": mask, "keys": keys, "values": values}
