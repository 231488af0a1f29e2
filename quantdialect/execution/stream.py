"""Carrying a function's state from one call to the next."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from quantdialect.support.arrays import Array


class Stream:
    """The values of a function's state, which are its last arguments and its last results."""

    def __init__(self, initial: Sequence[Array]):
        self._initial = self.values = [np.array(array, order="C") for array in initial]
        self._lock = threading.RLock()

    def reset(self) -> None:
        with self._lock:
            self.values = self._initial

    def call(
        self, run: Callable[[Sequence[Array]], list[Array]], arguments: Sequence[Array]
    ) -> list[Array]:
        """Runs one call at a time, and gives its other results. If it fails, nothing changes."""
        if not self._initial:
            return run(arguments)
        with self._lock:
            return self.advance(run([*arguments, *self.values]))

    def advance(self, results: Sequence[Array]) -> list[Array]:
        """Keeps the state among all the results of a call, and gives the others."""
        count = len(results) - len(self._initial)
        # A result may be a view of an argument, of the old state or of another result.
        copies = [np.array(array, order="C") for array in results] if self._initial else results
        self.values = [*copies[count:]]
        return [*copies[:count]]
