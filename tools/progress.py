"""A line on the terminal while a slow step runs."""

import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

_QUIET_SECONDS = 1.5
CLEAR_LINE = "\r\033[K"


@contextmanager
def progress(step: str) -> Generator[Callable[[str], None]]:
    """
    Shows `step` and the time it has taken, and gives a function that names the next step. A quick
    step, or a redirected one, shows nothing.
    """

    def set_step(text: str) -> None:
        nonlocal step
        step = text

    if not sys.stderr.isatty():
        yield set_step
        return
    start, done = time.monotonic(), threading.Event()

    def show() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            # The cursor goes back, so that a warning is written over this line and not after it.
            sys.stderr.write(f"{CLEAR_LINE}{step}... {time.monotonic() - start:.0f} s\r")
            done.wait(0.25)
        sys.stderr.write(CLEAR_LINE)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield set_step
    finally:
        done.set()
        thread.join()
