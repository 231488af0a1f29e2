"""The options that several commands take, and the rules for the files that they write."""

import argparse
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from quantdialect.api.loading import MODEL_FORMATS, RUNTIMES
from quantdialect.support.diagnostics import QuantError

_SHAPE = re.compile(r"(?P<name>.+)=(?P<sizes>(?:[0-9]{1,18}(?:[x,][0-9]{1,18})*)?)", re.DOTALL)
_FORMATS = {
    **{suffix: format.description for suffix, format in MODEL_FORMATS.items()},
    ".mlir": "MLIR text",
    ".mlirbc": "MLIR bytecode",
    ".vmfb": "an IREE module",
    ".npy": "a NumPy array",
    ".npz": "an archive of NumPy arrays",
    ".c": "C source",
    ".h": "a C header",
    ".py": "Python source",
    ".json": "JSON",
    ".csv": "comma-separated values",
    ".pb": "a protocol buffer",
    **dict.fromkeys((".pt", ".pth", ".safetensors", ".gguf", ".h5", ".keras", ".ort"), "a model"),
    **dict.fromkeys((".png", ".svg", ".pdf", ".jpg"), "a picture"),
    **dict.fromkeys((".gz", ".zip"), "compressed data"),
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """`--runtime` and `--shape`, which give the `runtime` and `shapes` that the API takes."""
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="give this runtime's bits, which implies fusing"
    )
    add_shape_option(parser)


def add_shape_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        dest="shapes",
        metavar="NAME=1x128",
        action=_ShapeAction,
        help="fix the dynamic sizes of an input",
    )


class _ShapeAction(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        if not (match := _SHAPE.fullmatch(str(values))):
            parser.error(f"--shape takes a name and sizes, as in x=1x128, not '{values}'")
        shapes: dict[str, list[int]] = namespace.shapes or {}
        if match["name"] in shapes:
            parser.error(f"--shape is given twice for '{match['name']}'")
        sizes = [int(size) for size in re.findall(r"\d+", match["sizes"])]
        namespace.shapes = shapes | {match["name"]: sizes}


def check_output_name(path: str, suffixes: Collection[str]) -> None:
    """Refuses a name that promises a format other than those of `suffixes`."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _FORMATS and suffix not in suffixes:
        raise QuantError(
            f"cannot write '{path}': the name promises {_FORMATS[suffix]}, "
            f"but this output is {' or '.join(suffixes)}"
        )


def check_distinct(outputs: Iterable[str]) -> None:
    """Refuses two names for one file. A device, such as /dev/null, loses nothing."""
    seen: set[str] = set()
    for path in outputs:
        target = os.path.normcase(os.path.realpath(path))
        if target in seen and (os.path.isfile(path) or not os.path.exists(path)):
            raise QuantError(f"'{path}' is named as an output twice")
        seen.add(target)
