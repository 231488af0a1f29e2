"""The `xdsl.universe` entry point, by which stock `xdsl-opt` finds this package."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

from quantdialect.execution.universe import DIALECTS, PASSES


@dataclass(frozen=True)
class _ModelFrontend(Frontend):
    """Reads the files whose suffix is `name`."""

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        # Every run of xdsl-opt loads this module, and few read a model.
        from quantdialect.frontends.formats import MODEL_FORMATS
        from quantdialect.support.placeholders import refuse_placeholder

        refuse_placeholder(data := input.read(), input_name)
        return MODEL_FORMATS[f".{self.name}"].import_model(data, input_name)


@dataclass(frozen=True)
class OnnxFrontend(_ModelFrontend):
    name = "onnx"


@dataclass(frozen=True)
class TfliteFrontend(_ModelFrontend):
    name = "tflite"


UNIVERSE = Universe(
    all_dialects=DIALECTS,
    all_passes=PASSES,
    all_frontends={"onnx": lambda: OnnxFrontend, "tflite": lambda: TfliteFrontend},
)
