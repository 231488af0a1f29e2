"""
The names of the runtimes, and where each is defined. Nothing here loads one, so the commands and
the verifier can check a name cheaply. `semantics.runtimes` loads them.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

GROUP = "quantdialect.runtimes"
"""The group of entry points in which a plug-in declares its runtimes."""

# Those whose files the frontends read.
TFLITE_MICRO, LITERT, ONNXRUNTIME = "tflite-micro", "litert", "onnxruntime"
XNNPACK = "xnnpack"

BUILT_IN = {
    TFLITE_MICRO: "quantdialect.semantics.runtimes.tflite_micro:TfliteMicro",
    LITERT: "quantdialect.semantics.runtimes.litert:Litert",
    XNNPACK: "quantdialect.semantics.runtimes.xnnpack:Xnnpack",
    ONNXRUNTIME: "quantdialect.semantics.runtimes.onnxruntime:OnnxRuntime",
}

_RESERVED = (*BUILT_IN, "own", "others", "stablehlo")
"""The names that mean something in the IR already, which no plug-in can take."""


def runtime_names() -> list[str]:
    """Lists the built-in runtimes, and then those of the installed plug-ins."""
    return [*BUILT_IN, *sorted({entry.name for entry in _plug_ins()})]


@cache
def runtime_entry(name: str) -> EntryPoint:
    """Finds where a runtime is defined. Raises ValueError unless there is exactly one place."""
    if name in BUILT_IN:
        return EntryPoint(name, BUILT_IN[name], GROUP)
    entries = {entry.value: entry for entry in _plug_ins() if entry.name == name}
    if not entries:
        raise ValueError(
            f"unknown runtime {name!r}; the runtimes are {', '.join(runtime_names())}, "
            "and any other needs its plug-in to be installed"
        )
    if len(entries) > 1:
        places = " and ".join(sorted(entries))
        raise ValueError(f"several plug-ins add the runtime {name!r}: {places}; keep only one")
    return next(iter(entries.values()))


def checked_runtime(name: str) -> str:
    """Gives `name` back. Raises ValueError unless it is a runtime's."""
    return runtime_entry(name).name


def _plug_ins() -> list[EntryPoint]:
    # This reads every installed package's metadata, so a built-in name never comes here.
    return [entry for entry in entry_points(group=GROUP) if entry.name not in _RESERVED]
