"""The options that several commands take."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from quantdialect.execution.options import RUNTIMES

_SHAPE = re.compile(r"(?P<name>.+)=(?P<sizes>(?:[0-9]{1,18}(?:[x,][0-9]{1,18})*)?)", re.DOTALL)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """`--runtime`, `--approximate` and `--shape`, whose values the API takes by name."""
    parser.add_argument(
        "--runtime", choices=RUNTIMES, help="give this runtime's bits, which implies fusing"
    )
    add_approximate_option(parser)
    add_shape_option(parser)


def add_approximate_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--approximate",
        action="store_true",
        help="accept and list the layers that cannot have the runtime's bits",
    )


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
