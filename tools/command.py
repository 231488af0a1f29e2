"""What the commands share: options, diagnostics and exit codes."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from quantdialect import __version__
from quantdialect.support.diagnostics import (
    Diagnostic,
    QuantError,
    QuantWarning,
    printable,
    shorten,
)
from quantdialect.support.limits import room_to_recurse

_INTERNAL_ERROR = 70


class OptionParser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **settings: Any):
        super().__init__(prog, description=description, allow_abbrev=False, **settings)
        self.add_argument("--version", action="version", version=f"{prog} {__version__}")

    def error(self, message: str) -> NoReturn:
        raise QuantError(message)


def run_command(name: str, body: Callable[[], int]) -> int:
    """The exit code of `body`, with whatever goes wrong reported as one message."""
    with _InternalErrors(name):
        return _run(name, body)
    return _INTERNAL_ERROR


def _run(name: str, body: Callable[[], int]) -> int:
    thresholds = gc.get_threshold()
    # IR is a large graph that lives to the end, so frequent collections find nothing.
    gc.set_threshold(200_000, 20, 100)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        # A model's names may hold what the terminal's encoding lacks.
        reconfigure(errors="backslashreplace")
    try:
        with room_to_recurse():
            code = body()
        sys.stdout.flush()
        return code
    except QuantError as error:
        show(error, name)
    except MemoryError:
        show(QuantError("out of memory"), name)
    except OSError as error:
        # Python would try standard output again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141
        show(QuantError(f"cannot write the output: {error.strerror}"), name)
    except KeyboardInterrupt:
        return 130
    finally:
        gc.set_threshold(*thresholds)
    return 1


@dataclass
class _InternalErrors:
    """Reports what is not a user's mistake as ours. This is the only place that sees them all."""

    command: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        wants_traceback = os.environ.get("QUANTDIALECT_TRACEBACK", "0") not in ("", "0")
        if wants_traceback or not isinstance(error, Exception):
            return False
        cause = printable(shorten(" ".join(f"{type(error).__name__}: {error}".split()), 300))
        advice = "set QUANTDIALECT_TRACEBACK=1 to see where"
        print(f"{self.command}: internal error: {cause}; {advice}", file=sys.stderr)
        return True


def show(diagnostic: Diagnostic, default_place: str) -> None:
    print(diagnostic.render(default_place), file=sys.stderr)


@contextmanager
def diagnostics_to(handle: Callable[[Diagnostic], None]) -> Generator[None]:
    """Gives `handle` each warning, and the error that ends the block if there is one."""
    show_others = warnings.showwarning

    def on_warning(message: Warning | str, *details: Any) -> None:
        if isinstance(message, QuantWarning):
            handle(message)
        else:
            show_others(message, *details)

    with warnings.catch_warnings():
        warnings.simplefilter("always", QuantWarning)
        warnings.showwarning = on_warning
        try:
            yield
        except QuantError as error:
            for each in (error, *error.others):
                handle(each)
