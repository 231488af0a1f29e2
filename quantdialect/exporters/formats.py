"""The formats that a model can be written in."""

from abc import ABC, abstractmethod
from typing import ClassVar

from quantdialect.analysis.walk import Walk
from quantdialect.exporters.reading import read_steps
from quantdialect.exporters.steps import StepGraph
from quantdialect.support.extras import import_extra
from quantdialect.support.runtime_registry import LITERT, ONNXRUNTIME, TFLITE_MICRO, XNNPACK


class ExportFormat(ABC):
    title: ClassVar[str]
    """What errors call it."""
    extra: ClassVar[str]
    library: ClassVar[str]
    """The module that the extra brings."""
    runtimes: ClassVar[tuple[str, ...]]
    """Those that run it. The first is for a module that names none."""
    composites: ClassVar[tuple[str, ...]]
    """The float layers that it has as one operator. Others come as the steps that they take."""

    def require_library(self) -> None:
        import_extra(self.library, self.extra, f"writing {self.title}")

    def write(self, walk: Walk, unsigned: list[bool], runtime: str, approximate: bool) -> bytes:
        """Gives the file of a function that has been formed for `runtime`."""
        return self._write(read_steps(walk, unsigned, self.composites), walk, runtime, approximate)

    @abstractmethod
    def _write(self, graph: StepGraph, walk: Walk, runtime: str, approximate: bool) -> bytes: ...


class _OnnxExport(ExportFormat):
    title, extra, library = "ONNX", "onnx", "onnx"
    runtimes = (ONNXRUNTIME,)
    composites = ("softmax", "mean", "average_pool", "layer_norm", "gelu", "logistic", "relu")

    def _write(self, graph: StepGraph, walk: Walk, runtime: str, approximate: bool) -> bytes:
        from quantdialect.exporters.onnx import write_model

        return write_model(graph, walk, approximate)


class _TfliteExport(ExportFormat):
    title, extra, library = "TFLite", "tflite", "ai_edge_litert"
    runtimes = (TFLITE_MICRO, LITERT, XNNPACK)
    composites = ("softmax", "mean", "average_pool", "gelu", "logistic", "relu")

    def _write(self, graph: StepGraph, walk: Walk, runtime: str, approximate: bool) -> bytes:
        from quantdialect.exporters.tflite import with_hybrid_layers, write_model

        return write_model(with_hybrid_layers(graph, self.composites), walk, runtime, approximate)


EXPORT_FORMATS: dict[str, ExportFormat] = {".onnx": _OnnxExport(), ".tflite": _TfliteExport()}
"""By the suffix of the file's name."""
