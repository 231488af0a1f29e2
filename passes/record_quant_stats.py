"""`record-quant-stats`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from quantdialect.builder.functions import choose_function, reachable_copies
from quantdialect.builder.inlining import inline_calls
from quantdialect.builder.shapes import element_of, is_unranked, merge_shapes, shape_of
from quantdialect.passes.calibration.joins import swamping_joins
from quantdialect.passes.calibration.outliers import Screening
from quantdialect.passes.calibration.recording import Recording, check_has_no_state
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.support.array_files import StoredSamples, open_arrays
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import optional_dtype


@dataclass(frozen=True)
class RecordQuantStatsPass(ModulePass):
    """Run a float function on samples, and mark what is to be quantized with quant.stats."""

    name = "record-quant-stats"

    inputs: tuple[str, ...] = ()
    """For each argument, `x.npy` or `data.npz:KEY`. The first axis counts samples."""

    activation_bits: int = 8
    """The width at which the ranges are to give the least error."""

    function: str | None = None
    """The default is `main`, or the only public function."""

    def __post_init__(self) -> None:
        Scheme(self.activation_bits)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = choose_function(op, self.function)
        check_has_no_state(function)
        functions = reachable_copies(function)
        inline_calls(function, functions)
        screening, scheme = (
            Screening(function, self._samples(function)),
            Scheme(self.activation_bits),
        )
        recording = Recording(function, scheme)
        recording.balance(functions, screening.cleaned(self._samples(function)), scheme)
        samples = screening.cleaned(self._samples(function))
        deque(recording.run(functions, samples, self.activation_bits), maxlen=0)
        recording.set_widths(swamping_joins(function, recording.activations), self.activation_bits)

    def _samples(self, function: func.FuncOp) -> Iterator[list[Array]]:
        files = [open_arrays(spec, "inputs") for spec in self.inputs]
        types = function.function_type.inputs.data
        if len(files) != len(types) or any(len(arrays) != 1 for arrays in files):
            raise QuantError(
                f"{self.name} needs 'inputs' to name one array for each of the {len(types)} "
                f"arguments of @{function.sym_name.data}"
            )
        for sample in StoredSamples([array for (array,) in files]):
            yield list(map(_as_argument, sample, types, self.inputs))


def _as_argument(sample: Array, type: Attribute, spec: str) -> Array:
    dtype = optional_dtype(element_of(type))
    fits = is_unranked(type) or merge_shapes(shape_of(type), sample.shape) is not None
    if dtype is None or not fits or not np.can_cast(sample.dtype, dtype, "same_kind"):
        found = f"{sample.dtype} of shape {list(sample.shape)}"
        raise QuantError(f"the samples in '{spec}' are {found}, but the function needs {type}")
    return sample.astype(dtype, copy=False)
