"""Whose arithmetic a `qnn` op means: one module for each runtime."""

from quantdialect.params.runtime import Runtime
from quantdialect.semantics.runtimes.onnxruntime import OnnxRuntime
from quantdialect.semantics.runtimes.own import Arithmetic

__all__: list[str] = []

ARITHMETICS: dict[Runtime | None, Arithmetic] = {
    None: Arithmetic(),
    Runtime.ONNXRUNTIME: OnnxRuntime(),
}
