"""The options that several commands take."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from quantdialect.support.runtime_registry import BUILT_IN, checked_runtime

_SHAPE = re.compile(r"(?P<name>.+)=(?P<sizes>(?:[0-9]{1,18}(?:[x,][0-9]{1,18})*)?)", re.DOTALL)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Adds `--runtime`, `--approximate` and `--shape`, whose values the API takes by name."""
    add_runtime_option(parser, "--runtime", "fuse, and give the bits of this runtime")
    add_approximate_option(parser)
    add_shape_option(parser)


def add_runtime_option(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    """Adds an option that takes the name of a runtime. Plug-ins are sought only if it is used."""
    names = f"{', '.join(BUILT_IN)} or a plug-in's"
    parser.add_argument(flag, metavar="NAME", type=_runtime, help=f"{help}: {names}")


def _runtime(name: str) -> str:
    try:
        return checked_runtime(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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
