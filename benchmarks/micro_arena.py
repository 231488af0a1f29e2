"""The arena that TFLite Micro takes for a model, as its own allocator records it."""

import os
import re
import tempfile
from pathlib import Path

from tflite_micro.python.tflite_micro import runtime

_STANDARD_ERROR = 2


def tflite_micro_arena(model: Path) -> int:
    """In bytes, with its inputs, outputs and state. The runtime only prints the figure."""
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 24)
    with tempfile.TemporaryFile() as log:
        kept = os.dup(_STANDARD_ERROR)
        os.dup2(log.fileno(), _STANDARD_ERROR)
        try:
            interpreter.print_allocations()
        finally:
            os.dup2(kept, _STANDARD_ERROR)
            os.close(kept)
        log.seek(0)
        return int(re.findall(rb"Arena allocation total (\d+)", log.read())[0])
