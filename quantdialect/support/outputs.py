"""The names that an output may have, so that writing it loses nothing."""

import os
from collections.abc import Collection, Iterable

from quantdialect.support.diagnostics import QuantError
from quantdialect.support.files import is_standard_output

_SUFFIXES = {
    "an ONNX model": (".onnx", ".ort"),
    "a TFLite model": (".tflite", ".lite"),
    "a model": (".pt", ".pth", ".pt2", ".pte", ".safetensors", ".gguf", ".h5", ".keras", ".ckpt"),
    "a model's weights": (".data", ".onnx_data"),
    "MLIR text": (".mlir",),
    "MLIR bytecode": (".mlirbc",),
    "LLVM IR": (".ll", ".bc"),
    "an IREE module": (".vmfb",),
    "machine code": (".o", ".so", ".elf"),
    "a NumPy array": (".npy",),
    "an archive of NumPy arrays": (".npz",),
    "C source": (".c",),
    "a C header": (".h",),
    "C++ source": (".cc", ".cpp", ".hpp"),
    "Python source": (".py",),
    "a pickle": (".pkl",),
    "JSON": (".json",),
    "comma-separated values": (".csv",),
    "a protocol buffer": (".pb", ".pbtxt"),
    "a picture": (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
    "compressed data": (".gz", ".xz", ".zst", ".zip"),
}
_FORMATS = {suffix: format for format, suffixes in _SUFFIXES.items() for suffix in suffixes}


def check_output_name(path: str, suffixes: Collection[str]) -> None:
    """Refuses a name that promises a format other than those of `suffixes`, also behind a link."""
    names = {path: "the name"}
    if os.path.islink(path):
        target = os.path.realpath(path)
        names[target] = f"it links to '{target}', whose name"
    for name, subject in names.items():
        suffix = os.path.splitext(name)[1].lower()
        if suffix in _FORMATS and suffix not in suffixes:
            raise QuantError(
                f"cannot write '{path}': {subject} promises {_FORMATS[suffix]}, "
                f"but this output is {' or '.join(suffixes)}"
            )


def check_distinct(outputs: Iterable[str]) -> None:
    """Refuses two names for one file. A device, such as /dev/null, loses nothing."""
    seen: set[str] = set()
    for path in outputs:
        target = "-" if is_standard_output(path) else os.path.normcase(os.path.realpath(path))
        if target in seen and (os.path.isfile(path) or not os.path.exists(path)):
            raise QuantError(f"'{path}' is named as an output twice")
        seen.add(target)
