"""The runtimes whose arithmetic an op can name."""

from enum import StrEnum


class Runtime(StrEnum):
    TFLITE_MICRO = "tflite-micro"
    LITERT = "litert"
    ONNXRUNTIME = "onnxruntime"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ValueError(f"unknown runtime {value!r}; the runtimes are {', '.join(cls)}")
