"""A runtime: its name, its formulas, the limits of its kernels, and how it reads a model file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from quantdialect.builder.shapes import Shape
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.rounding import Kernel
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.support.arrays import Array
from quantdialect.support.runtime_registry import ONNXRUNTIME


@dataclass(frozen=True)
class CalibrationLimits:
    """The quantized types that a runtime's kernels take, which calibration keeps to."""

    activation_widths: tuple[int, ...] = (8, 16)
    weight_widths: tuple[int, ...] = (4, 8, 16)
    is_signed: bool = True
    """Whether activations have signed codes."""
    symmetric_widths: tuple[int, ...] = ()
    """Activations of these widths must have the zero point 0."""
    fixed_ranges: Mapping[str, tuple[float, float]] = field(
        default_factory=dict[str, tuple[float, float]]
    )
    """The results of these functions have a given grid, which stops one step short of the top."""
    shares_grids: bool = False
    """Concatenation, average pooling, resizing and maxima cannot rescale."""
    mixes_widths: bool = True
    """Whether one op may take 8-bit activations and give 16-bit ones, or the other way round."""


@dataclass(frozen=True, kw_only=True)
class TfliteRules:
    """How a runtime reads a .tflite file, on the points where the interpreters disagree."""

    operators: Literal["tflite-micro", "litert"] = "litert"
    """Whose operators it has. A form of an operator that this interpreter lacks is refused."""
    fills_declared_shapes: bool = False
    """Whether results have the shapes that the file declares. Otherwise they are inferred."""
    fixes_activation_grids: bool = False
    """Whether 8-bit LOGISTIC and TANH give their usual grid, whatever the file says."""
    relu6_only_clamps: bool = False
    """Whether RELU6 leaves its codes on the input's grid, whatever the file says."""
    shifts_int16_addends: bool = False
    """Whether ADD and SUB round 16-bit operands first, if all scales are powers of two."""
    widens_transposed_sums: bool = False
    """Whether a 16x8 TRANSPOSE_CONV without a bias sums in 64 bits, whatever its options say."""
    casts_nan_to_zero: bool = False
    """Whether CAST turns a NaN into the integer 0. Otherwise it gives the highest."""
    keeps_leading_nan: bool = False
    """Whether ARG_MAX and ARG_MIN give 0 for a row that starts with a NaN."""
    keeps_infinite_extrema: bool = False
    """Whether REDUCE_MAX of -inf alone is -inf, and not the lowest f32; and so for REDUCE_MIN."""
    reads_softmax_scale: bool = False
    """Whether an 8-bit SOFTMAX gives the file's grid, and not its usual one."""
    takes_literts_loops: bool = False
    """Whether it has the kernels of LiteRT's that are built as loops, with no formula."""


class TfliteTensor(Protocol):
    """A tensor as a .tflite file gives it."""

    @property
    def type(self) -> str:
        """The schema's name, as in "INT8"."""
        ...

    @property
    def shape(self) -> Shape: ...
    @property
    def scales(self) -> Array: ...
    @property
    def zero_points(self) -> Array: ...
    @property
    def axis(self) -> int: ...
    @property
    def data(self) -> Array | None: ...


class TfliteOperator(Protocol):
    """An operator as a .tflite file gives it. Its kind and options have the schema's names."""

    @property
    def kind(self) -> str: ...
    @property
    def inputs(self) -> Sequence[TfliteTensor | None]: ...
    @property
    def outputs(self) -> Sequence[TfliteTensor]: ...
    @property
    def options(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, kw_only=True)
class OnnxRules:
    """How a runtime reads an ONNX graph. By default each quantized layer goes to its formula."""

    rewrites_as_onnxruntime: bool = False
    """Whether it first rewrites and groups QDQ nodes as ONNX Runtime's default session does."""
    concatenates_by_table: bool = False
    """Whether QLinearConcat changes grids through f32. Otherwise it does so by `requantize`."""


class Runtime(Arithmetic):
    """
    An arithmetic that users can name, with all else that decides its bits. A subclass sets `name`
    and overrides the formulas that it has kernels for.
    """

    name: ClassVar[str]
    """What `--runtime` takes and the IR stores. It is registered under the same name."""
    calibration: ClassVar[CalibrationLimits] = CalibrationLimits()
    tflite: ClassVar[TfliteRules | None] = TfliteRules()
    """None if it does not run .tflite files."""
    onnx: ClassVar[OnnxRules] = OnnxRules()

    def quantize_kernel(self, to: UniformType, shape: Shape) -> Kernel | None:
        """Names the steps by which it turns floats into codes, unless it divides by the scale."""
        return None

    def check_operator(self, operator: TfliteOperator) -> None:
        """Raises ValueError for an operator of a .tflite file that its formulas would miss."""

    def rescaling_kernel(self, operator: TfliteOperator, usual: str) -> str | None:
        """Names the `kernel` of the `qnn.requantize` that ends a layer or clamps a maximum."""
        return usual

    @property
    def refusals(self) -> tuple[str, ...]:
        """Lists the names under which a mark of a missing kernel applies to it."""
        interpreter = () if self.tflite is None else (self.tflite.operators,)
        session = (ONNXRUNTIME,) if self.onnx.rewrites_as_onnxruntime else ()
        return (self.name, *interpreter, *session)
