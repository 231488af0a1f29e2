"""What stock `xdsl-opt` finds once this package is installed. Each part loads on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.universe import Universe


def _lazy(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module(f"quantdialect.{module}"), name)


PASS_NAMES = (
    "quant-to-arith",
    "import-quant-ops",
    "import-tf-ops",
    "convert-fake-quant",
    "fold-quant-constants",
    "simplify-quant-casts",
    "fuse-quant-ops",
    "form-qnn-ops",
    "lower-qnn-ops",
    "lower-quant-ops",
    "integer-io",
    "strip-func-quant-types",
    "normalize-quant-types",
    "record-quant-stats",
    "convert-quant-stats",
)

UNIVERSE = Universe(
    all_dialects={"quant": _lazy("dialect", "Quant"), "qnn": _lazy("dialect.qnn", "Qnn")},
    all_passes={
        **{name: _lazy("passes", f"{name.title().replace('-', '')}Pass") for name in PASS_NAMES},
        "import-stablehlo-ops": _lazy(
            "frontends.mlir.import_stablehlo_ops", "ImportStablehloOpsPass"
        ),
    },
    all_frontends={
        "onnx": _lazy("api.loading", "OnnxFrontend"),
        "tflite": _lazy("api.loading", "TfliteFrontend"),
    },
)
