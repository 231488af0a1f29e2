"""What a converter sees of one operator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType, f32
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder.activations import clamping
from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import Shape, element_of, shape_of
from quantdialect.dialect import DequantizeCastOp, StorageCastOp
from quantdialect.dialect.base import flag
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn.base import UNCLAMPED, Rescaling
from quantdialect.dialect.uniform import UniformQuantizedType, UniformType, uniform_type
from quantdialect.frontends.tflite.batch import Batch
from quantdialect.frontends.tflite.reader import STORED_AS, FileTensor, Operator, quoted
from quantdialect.frontends.tflite.schema import enum_names
from quantdialect.frontends.tflite.state import Variables, cleared
from quantdialect.params.storage import Storage
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.semantics.runtimes.runtime import TfliteRules
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import bit_width, float_type_of
from quantdialect.support.runtime_registry import BUILT_IN, LITERT, TFLITE_MICRO

Converter = Callable[["Node"], SSAValue | Sequence[SSAValue]]
"""Gives each result as its codes, or in a quantized type whose codes the file's type takes over."""

CLAMPS = {"NONE": UNCLAMPED, "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}

_SMALLEST_SCALE = float(np.finfo(np.float32).smallest_subnormal)


def stored_type(tensor: FileTensor) -> Attribute:
    if tensor.refusal is not None:
        raise ValueError(f"tensor {quoted(tensor)} {tensor.refusal}, which is not supported")
    dtype = np.dtype(STORED_AS[tensor.type])
    if dtype.kind == "f":
        return float_type_of(dtype)
    return IntegerType({"BOOL": 1, "INT4": 4}.get(tensor.type, dtype.itemsize * 8))


def element_type(tensor: FileTensor) -> Attribute:
    """
    A tensor's element type, quantized if the file gives a scale. No `quant` type can hold an INT64
    bias.
    """
    stored, scales, zero_points = stored_type(tensor), tensor.scales, tensor.zero_points
    is_constant = tensor.data is not None
    has_scale = scales.any() or (is_constant and scales.size > 0 and tensor.type != "INT32")
    if is_float_type(stored) or not 1 < bit_width(stored) <= 32 or not has_scale:
        return stored
    if is_constant:
        # A pruned channel may have the scale 0, which rescales as the smallest one does.
        scales = np.where(scales == 0, _SMALLEST_SCALE, scales)
    if zero_points.size != scales.size:
        if np.unique(zero_points).size > 1:
            counts = f"{zero_points.size} zero points for {scales.size} scales"
            raise ValueError(f"tensor {quoted(tensor)} has {counts}")
        zero_points = np.full(scales.shape, zero_points[0] if zero_points.size else 0)
    if not ((zero_points >= -(2**31)) & (zero_points < 2**31)).all():
        raise ValueError(f"tensor {quoted(tensor)} has a zero point that does not fit 32 bits")
    # Old converters gave a bias the axis of its filter.
    axis = None if scales.size == 1 else 0 if len(tensor.shape) == 1 else tensor.axis
    storage = Storage.integer(bit_width(stored), tensor.type != "UINT8")
    return uniform_type(storage, f32, scales, zero_points, axis)


def one_grid(type: Attribute) -> UniformQuantizedType:
    if not isinstance(type, UniformQuantizedType):
        raise ValueError(f"it needs a quantized type with one scale, not {type}")
    return type


def is_quantized(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), UniformType)


def is_real(value: SSAValue) -> bool:
    return is_float_type(element_of(value.type))


def bare(emit: Emitter, value: SSAValue) -> SSAValue:
    """Codes without their scale. Other tensors stay as they are."""
    return codes_of(emit, value) if is_quantized(value) else value


def retyped(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    """The same codes under another type, as a kernel that ignores the scales sees them."""
    if element_of(value.type) == element:
        return value
    value = bare(emit, value)
    if element_of(value.type) != storage_of(element):
        raise ValueError(f"it has elements of {element_of(value.type)} where {element} is needed")
    if not isinstance(element, UniformType):
        return value
    element.verify_container(value.type)
    return emit.value(StorageCastOp(value, element))


def rules_of(runtime: str) -> TfliteRules:
    """Says how a runtime reads .tflite files. Raises a QuantError if it does not."""
    if (rules := runtime_named(runtime).tflite) is None:
        choices = ", ".join(name for name in BUILT_IN if runtime_named(name).tflite)
        raise QuantError(f"{runtime} does not run TFLite models; choose one of {choices}")
    return rules


@dataclass
class ModelScope:
    """What the operators of a model share."""

    runtime: str
    rules: TfliteRules
    batch: Batch
    variables: Variables
    is_named: bool = True
    """Whether the user chose the runtime, and so asks for its kernels' faults too."""
    values: dict[FileTensor, SSAValue] = field(default_factory=dict[FileTensor, SSAValue])
    missing: list[dict[str, str]] = field(default_factory=list[dict[str, str]])
    """`Node.missing` of each operator."""
    _constants: dict[int, SSAValue] = field(default_factory=dict[int, SSAValue])
    _computed: dict[FileTensor, Array | None] = field(
        default_factory=dict[FileTensor, Array | None]
    )

    def value(self, emit: Emitter, tensor: FileTensor) -> SSAValue:
        if tensor.is_variable:
            if tensor not in self.variables.latest:
                name, element = tensor.name or f"tensor {tensor.number}", element_type(tensor)
                self.variables.carry(tensor, name, cleared(tensor), element)
            return self.variables.latest[tensor]
        if tensor not in self.values:
            stored, data = stored_type(tensor), tensor.data
            if data is not None:
                # Tensors may share their data, and then share one constant.
                if id(data) not in self._constants:
                    self._constants[id(data)] = emit.tensor_constant(data, stored)
                constant = self._constants[id(data)]
            elif 0 in tensor.shape:
                constant = emit.tensor_constant(
                    np.zeros(tensor.shape, STORED_AS[tensor.type]), stored
                )
            else:
                raise ValueError(f"tensor {quoted(tensor)} is read before anything writes it")
            self.values[tensor] = retyped(emit, constant, element_type(tensor))
        return self.values[tensor]

    def define(self, tensor: FileTensor, value: SSAValue) -> None:
        if tensor.is_variable:
            self.variables.write(tensor, value)
        elif tensor.data is not None or tensor in self.values:
            raise ValueError(f"tensor {quoted(tensor)} is a constant, or is written twice")
        self.values[tensor] = value

    def known(self, emit: Emitter, tensor: FileTensor) -> Array | None:
        """A constant's data, or the integers that the graph computes from constants and shapes."""
        if tensor.data is not None or tensor.type not in ("INT32", "INT64") or tensor.is_variable:
            return tensor.data
        if tensor not in self._computed:
            self._computed[tensor] = computed_constant(self.value(emit, tensor))
        return self._computed[tensor]


@dataclass
class Node:
    operator: Operator
    layer: str
    """How messages name it."""
    scope: ModelScope
    emit: Emitter
    runtime: str
    """Whose kernel runs this operator."""
    missing: dict[str, str] = field(default_factory=dict[str, str])
    """For each of the two interpreters that cannot run it, the kernel that it lacks."""
    embedded: str | None = None
    """The kernel of LiteRT's that it is built from, whichever runtime is named."""

    def has(self, number: int) -> bool:
        return number < len(self.operator.inputs) and self.operator.inputs[number] is not None

    def tensor(self, number: int) -> FileTensor:
        inputs = self.operator.inputs
        if number >= len(inputs) or (tensor := inputs[number]) is None:
            raise ValueError(f"its input {number} is missing")
        return tensor

    def input(self, number: int, rank: int | None = None) -> SSAValue:
        value = self.scope.value(self.emit, self.tensor(number))
        if rank is not None and (given := len(shape_of(value.type))) != rank:
            raise ValueError(f"its input {number} must have rank {rank}, not {given}")
        return value

    def assign(self, number: int, value: SSAValue) -> None:
        """Gives the variable tensor at an input a new value, for later ops and the next call."""
        if not (tensor := self.tensor(number)).is_variable:
            raise ValueError(f"its input {number}, {quoted(tensor)}, must be a variable")
        self.scope.define(tensor, retyped(self.emit, value, element_type(tensor)))

    def codes(self, number: int, rank: int | None = None) -> SSAValue:
        return bare(self.emit, self.input(number, rank))

    def shape(self, number: int) -> Shape:
        return shape_of(self.input(number).type)

    def is_constant(self, number: int) -> bool:
        return self.scope.known(self.emit, self.tensor(number)) is not None

    def integers(self, number: int, role: str, count: int | None = None) -> list[int]:
        """A constant operand, flattened."""
        data = self.scope.known(self.emit, self.tensor(number))
        if data is None or data.dtype.kind != "i":
            raise ValueError(f"its {role} must be constant integers")
        if count is not None and data.size != count:
            raise ValueError(f"its {role} must have {count} numbers, not {data.size}")
        return data.ravel().tolist()

    def option(self, name: str) -> Any:
        """Reads an option, which is zero if the operator has none, as in the runtimes."""
        return self.operator.options.get(name, 0)

    def check_count(self, option: str, count: int, things: str) -> None:
        if (stated := self.operator.options.get(option, count)) != count:
            raise ValueError(f"it has {count} {things}, but its options say {stated}")

    def is_masked(self, mask: str, entry: int) -> bool:
        return entry < 32 and bool(self.option(f"{mask}Mask") >> entry & 1)

    def choice(self, name: str, enum: str) -> str:
        number = self.option(name)
        return enum_names(enum).get(number, f"number {number}")

    @property
    def output(self) -> FileTensor:
        return self.operator.outputs[0]

    @property
    def type(self) -> Attribute:
        """The element type of the first result."""
        return element_type(self.output)

    @property
    def clamp(self) -> tuple[float, float]:
        activation = self.choice("FusedActivationFunction", "ActivationFunctionType")
        if activation not in CLAMPS:
            raise ValueError(f"neither runtime fuses the activation {activation} into it")
        return CLAMPS[activation]

    @property
    def rules(self) -> TfliteRules:
        return rules_of(self.runtime)

    @property
    def rescaling(self) -> Rescaling:
        return {"runtime": self.runtime, "clamp": self.clamp}

    def borrow_kernel(self, form: str) -> None:
        """Notes that TFLite Micro cannot run this form of the operator."""
        if self.rules.operators == TFLITE_MICRO:
            self.runtime = LITERT
        self.missing.setdefault(TFLITE_MICRO, f"{form} {self.operator.kind}".strip())

    def embeds_litert(self, form: str) -> None:
        """Notes that its loops hold LiteRT's arithmetic, for which no runtime has a formula."""
        self.borrow_kernel(form)
        self.embedded = f"{form} {self.operator.kind}"

    def lacks_kernel(self, form: str) -> None:
        """Notes that neither runtime can."""
        self.borrow_kernel(form)
        self.not_in_litert(form)

    def not_in_litert(self, form: str) -> None:
        self.missing.setdefault(LITERT, f"{form} {self.operator.kind}")

    def mends(self, form: str) -> bool:
        """
        Whether to give the real values of a form that the kernels get wrong. That is done unless a
        runtime with such a kernel is named, and is noted as a kernel that neither has.
        """
        if self.scope.is_named and self.scope.rules.operators not in self.missing:
            return False
        kernel = f"correct {self.operator.kind} {form}"
        self.missing = dict.fromkeys((TFLITE_MICRO, LITERT), kernel)
        return True

    def reals(self, value: SSAValue) -> SSAValue:
        """Dequantizes, so that no later pass takes the floats away."""
        cast = DequantizeCastOp(value)
        cast.keeps_floats = flag(True)
        return self.checked(cast)

    def checked(self, op: Operation) -> SSAValue:
        op.verify_()
        return self.emit.value(op)

    def clamped(self, value: SSAValue, bounds: tuple[float, float] | None = None) -> SSAValue:
        """Applies an activation to plain numbers. It defaults to the fused one."""
        low, high = bounds or self.clamp
        if (low, high) == UNCLAMPED:
            return value
        return mapped(self.emit, value, clamping(low, high))

    def has_new_batch(self, number: int) -> bool:
        return self.scope.batch.leads(self.tensor(number), self.shape(number))

    def has_new_static_batch(self, number: int) -> bool:
        """
        Whether an input's batch was static, and has changed. The converter took such a batch for a
        constant, and may have written it anywhere.
        """
        return self.has_new_batch(number) and 0 not in self.tensor(number).dynamic_axes

    def follows_batch(self) -> None:
        self.scope.batch.followed_by = self.scope.batch.followed_by or self.layer

    def works_along_first_axis(self) -> None:
        """Notes what the shapes do not show: that it combines or reorders its input's rows."""
        if self.has_new_batch(0):
            self.mixes_samples()

    def mixes_samples(self) -> None:
        self.scope.batch.mixed_by = self.scope.batch.mixed_by or self.layer

    def broadcast_inputs(self, count: int = 2) -> list[SSAValue]:
        """Aligns the inputs. A converter drops axes of size 1 that a batch of one did not need."""
        values = [self.input(number) for number in range(count)]
        rank = max(len(shape_of(value.type)) for value in values)
        for number, value in enumerate(values):
            if len(shape := self.shape(number)) == rank or not self.has_new_batch(number):
                continue
            if self.has_new_static_batch(number) and self.tensor(number).shape[0] == 1:
                self.follows_batch()
                spread = [shape[0], *[1] * (rank - len(shape)), *shape[1:]]
                codes = reshape(self.emit, self.codes(number), spread)
                values[number] = retyped(self.emit, codes, element_of(value.type))
            else:
                self.mixes_samples()
        return values

    def declared_shape(self, like: int, output: int = 0) -> list[int]:
        """The shape that the file declares for a result, with the batch of an input."""
        shape = self.operator.outputs[output].shape
        if self.shape(like) == self.tensor(like).shape or self.scope.batch.factor == 1:
            return list(shape)
        if not self.has_new_batch(like):
            raise ValueError("its shape is computed at run time, so only the batch can change")
        return list(self.scope.batch.scaled(shape) or shape)
