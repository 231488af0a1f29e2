"""The formats of model files. A format's frontend is imported when a file needs it."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import ModuleOp

from quantdialect.support.extras import import_extra
from quantdialect.support.placeholders import read_file

if TYPE_CHECKING:
    from quantdialect.frontends.marks import Shapes


class ModelFormat(ABC):
    name: ClassVar[str]
    """The suffix of its files, and also its extra."""
    description: ClassVar[str]
    library: ClassVar[str]
    """The module that the extra brings."""
    has_signatures: ClassVar[bool] = False
    """Whether a file may hold several functions, of which the frontend reads one."""

    def import_model(
        self,
        data: bytes,
        path: str,
        runtime: str | None = None,
        shapes: "Shapes | None" = None,
        function: str | None = None,
    ) -> ModuleOp:
        """Reads `data`, which is the file at `path`. `function` chooses among its signatures."""
        self._require_library()
        return self._import(data, path, runtime, shapes, function)

    @abstractmethod
    def _import(
        self,
        data: bytes,
        path: str,
        runtime: str | None,
        shapes: "Shapes | None",
        function: str | None,
    ) -> ModuleOp: ...

    def may_name_other_files(self, data: bytes) -> bool:
        """Whether the model may keep weights elsewhere, found without the cost of reading it."""
        return False

    def weight_files(self, path: str) -> list[str]:
        """The other files that the model keeps weights in."""
        return []

    def inputs_with_defaults(self, path: str) -> list[str]:
        """The inputs that are constants unless the caller gives them."""
        return []

    def _require_library(self) -> None:
        import_extra(self.library, self.name, f"reading {self.description}")


class _Onnx(ModelFormat):
    name, description, library = "onnx", "an ONNX model", "onnx"

    def _import(
        self,
        data: bytes,
        path: str,
        runtime: str | None,
        shapes: "Shapes | None",
        function: str | None,
    ) -> ModuleOp:
        from quantdialect.frontends.onnx import import_model

        return import_model(data, path, runtime=runtime, shapes=shapes)

    def may_name_other_files(self, data: bytes) -> bool:
        # This is how a tensor starts to name the file that holds its data.
        return b"\x0a\x08location" in data

    def weight_files(self, path: str) -> list[str]:
        self._require_library()
        from quantdialect.frontends.onnx import external_files

        return external_files(read_file(path), path)

    def inputs_with_defaults(self, path: str) -> list[str]:
        self._require_library()
        from quantdialect.frontends.onnx import inputs_with_defaults

        return inputs_with_defaults(read_file(path))


class _Tflite(ModelFormat):
    name, description, library = "tflite", "a TFLite model", "ai_edge_litert"
    has_signatures = True

    def _import(
        self,
        data: bytes,
        path: str,
        runtime: str | None,
        shapes: "Shapes | None",
        function: str | None,
    ) -> ModuleOp:
        from quantdialect.frontends.tflite import import_model

        return import_model(data, runtime=runtime, shapes=shapes, function=function)


MODEL_FORMATS: dict[str, ModelFormat] = {f".{each.name}": each for each in (_Onnx(), _Tflite())}


def model_format(path: str) -> ModelFormat | None:
    """The format that a file's name says. None stands for MLIR text."""
    return MODEL_FORMATS.get(os.path.splitext(path)[1].lower())
