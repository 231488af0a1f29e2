"""What both commands share: options, diagnostics and exit codes."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, NoReturn

from quantdialect import __version__
from quantdialect.support.diagnostics import Diagnostic, QuantError, QuantWarning
from quantdialect.support.limits import room_to_recurse


class OptionParser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **settings: Any):
        super().__init__(prog, description=description, allow_abbrev=False, **settings)
        self.add_argument("--version", action="version", version=f"{prog} {__version__}")

    def error(self, message: str) -> NoReturn:
        raise QuantError(message)


def run_command(name: str, body: Callable[[], int]) -> int:
    """The exit code of `body`, with a user's mistake reported as one message."""
    thresholds = gc.get_threshold()
    # IR is a large graph that lives to the end, so frequent collections find nothing.
    gc.set_threshold(200_000, 20, 100)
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
