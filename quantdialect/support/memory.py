"""Letting go of the copies of the weights that compiling has left behind."""

import ctypes
import gc
import sys

BYTES_WORTH_A_COLLECTION = 2**20


def give_back_memory() -> None:
    """Erased ops hold their constants in cycles, and glibc keeps freed blocks of up to 32 MB."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
