"""Float functions written by hand, and what the calibration tests ask of their results."""

import runpy
from collections import Counter

import numpy as np

import quantdialect
from quantdialect.passes import FormQnnOpsPass

from support import ROOT, constant

_RANDOM = np.random.default_rng(0)
W1 = (_RANDOM.normal(0, 0.2, (64, 16)) * _RANDOM.lognormal(0, 0.7, 16)).astype(np.float32)
B1 = _RANDOM.normal(0, 0.5, 16).astype(np.float32)
W2 = _RANDOM.normal(0, 0.3, (16, 6)).astype(np.float32)


def mlp(w1=W1, b1=B1, w2=W2):
    """Named ops, a bias as the sum's start, a ReLU in a callee, and a layer with no bias."""
    return f"""
func.func private @relu(%x: tensor<4x16xf32>) -> tensor<4x16xf32> {{
  %zeros = arith.constant dense<0.0> : tensor<4x16xf32>
  %y = arith.maximumf %x, %zeros : tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}}
func.func @main(%x: tensor<4x64xf32>) -> tensor<4x6xf32> {{
  %w1 = arith.constant {constant(w1)}
  %b1 = arith.constant {constant(b1)}
  %w2 = arith.constant {constant(w2)}
  %empty = tensor.empty() : tensor<4x16xf32>
  %start = linalg.broadcast ins(%b1 : tensor<16xf32>) outs(%empty : tensor<4x16xf32>)
    dimensions = [0]
  %hidden = linalg.matmul ins(%x, %w1 : tensor<4x64xf32>, tensor<64x16xf32>)
    outs(%start : tensor<4x16xf32>) -> tensor<4x16xf32>
  %active = func.call @relu(%hidden) : (tensor<4x16xf32>) -> tensor<4x16xf32>
  %zeros = arith.constant dense<0.0> : tensor<4x6xf32>
  %scores = linalg.matmul ins(%active, %w2 : tensor<4x16xf32>, tensor<16x6xf32>)
    outs(%zeros : tensor<4x6xf32>) -> tensor<4x6xf32>
  return %scores : tensor<4x6xf32>
}}"""


def mlp_in_numpy(x, w1=W1, b1=B1, w2=W2):
    return np.maximum(x.astype(float) @ w1 + b1, 0) @ w2


def mlp_inputs(count, seed=1):
    return np.random.default_rng(seed).normal(0.5, 1, (count, 4, 64)).astype(np.float32)


def script(path):
    """The names of a file outside the package."""
    return runpy.run_path(str(ROOT / path))


def decibels(exact, actual):
    exact = np.asarray(exact, float)
    return 10 * np.log10(np.sum(exact**2) / np.sum((exact - actual) ** 2))


def outputs(module, samples, **options):
    program = quantdialect.Program(module, **{"fuse": True} | options)
    return np.stack([program(x) for x in samples])


def cast_types(module, name):
    """The quantized types of the ops named `quant.qcast` or `quant.dcast`, in order."""
    ops = [op for op in module.walk() if op.name == name]
    values = [op.result if name == "quant.qcast" else op.input for op in ops]
    return [value.type.element_type for value in values]


def formed(module, runtime=None):
    """How often each cast and `qnn` op is there after forming."""
    module = module.clone()
    FormQnnOpsPass(runtime=runtime).apply(quantdialect.make_context(), module)
    names = ("qnn.", "quant.qcast", "quant.dcast")
    return Counter(op.name for op in module.walk() if op.name.startswith(names))
