"""What the user asks for, within what the runtime's integer kernels allow."""

from dataclasses import dataclass

from quantdialect.params import Nudged, Storage, nudge
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.semantics.runtimes.runtime import CalibrationLimits

DEFAULT_BLOCK_SIZE = 32
_BYTE_BLOCKS = (128, 64, 32, 16)
"""The blocks of 8-bit matrices beside float inputs, in which engines keep the weights as bytes."""


@dataclass(frozen=True)
class Scheme:
    activation_bits: int = 8
    weight_bits: int = 8
    block_size: int | None = None
    runtime: str | None = None
    weights_only: bool = False
    dynamic: bool = False
    """Whether the inputs of dense layers find their grids at run time, and no others have one."""
    keep_float: tuple[str, ...] = ()
    """Patterns for the names of the layers that stay in floats."""

    def __post_init__(self) -> None:
        self.check_width("activations", self.activation_bits, self.target.activation_widths)
        self.check_width("weights", self.weight_bits, self.target.weight_widths)
        if self.block_size is not None and self.weight_bits not in self._widths_in_blocks:
            raise ValueError("a block size needs 4-bit weights, or 8-bit weights alone")
        if self.dynamic and self.weights_only:
            raise ValueError("dynamic activations and weights alone exclude each other")
        if self.activation_bits != 8 and not self.is_static:
            raise ValueError(f"{self.activation_bits}-bit activations must be static")
        if self.dynamic and self.weight_bits != 8:
            raise ValueError(f"dynamic activations need 8-bit weights, not {self.weight_bits}")
        if self.dynamic and not self.has_float_sums:
            raise ValueError(
                f"dynamic activations have ONNX Runtime's arithmetic, not that of {self.runtime}"
            )
        if self.block_size is not None and self.block_size < 0:
            raise ValueError(f"the block size must not be negative, but is {self.block_size}")

    def check_width(self, role: str, bits: int, widths: tuple[int, ...]) -> None:
        if bits not in widths:
            where = f" on {self.runtime}" if self.runtime else ""
            listed = " or ".join(map(str, widths))
            raise ValueError(f"{role}{where} must have {listed} bits, not {bits}")

    @property
    def is_static(self) -> bool:
        """Whether activations get their grids from samples."""
        return not (self.weights_only or self.dynamic)

    @property
    def _widths_in_blocks(self) -> tuple[int, ...]:
        return (4, 8) if self.weights_only and self.has_float_sums else (4,)

    @property
    def target(self) -> CalibrationLimits:
        return (
            CalibrationLimits() if self.runtime is None else runtime_named(self.runtime).calibration
        )

    @property
    def has_float_sums(self) -> bool:
        """Whether a product can sum in integers and give floats."""
        return self.runtime is None or runtime_named(self.runtime).onnx.rewrites_as_onnxruntime

    def weight_block(self, bits: int, has_quantized_input: bool, row: int | None = None) -> int:
        """
        How many weights share a scale, or 0 for all those of a channel. `row` is the length of the
        sums, if the weights are a matrix.
        """
        if bits == 8 and bits in self._widths_in_blocks:
            fitting = (size for size in _BYTE_BLOCKS if row and row % size == 0)
            return next(fitting, 0) if self.block_size is None else self.block_size
        needs_channels = self.runtime is not None and has_quantized_input
        if bits != 4 or (needs_channels and not self.block_size):
            return 0
        if needs_channels:
            raise ValueError(f"{self.runtime} has no kernel for blocks and quantized activations")
        return DEFAULT_BLOCK_SIZE if self.block_size is None else self.block_size

    def grid(self, low: float, high: float, bits: int) -> Nudged:
        """A range that misses zero is stretched to reach it, since sliding it would clip."""
        low, high, is_signed = min(low, 0), max(high, 0), self.target.is_signed
        if bits not in self.target.symmetric_widths:
            return nudge(low, high, bits, is_signed=is_signed)
        reach = max(-low, high)
        scale = nudge(-reach, reach, bits, narrow_range=True, is_signed=True).scale
        return Nudged(Storage.signed(bits), scale, 0)

    def fixed_grid(self, function: str | None, bits: int) -> Nudged | None:
        if function is None or function not in self.target.fixed_ranges:
            return None
        low, high = self.target.fixed_ranges[function]
        low = -high if bits in self.target.symmetric_widths else low
        return nudge(low, high - (high - low) / 2**bits, bits, is_signed=self.target.is_signed)
