"""The `qnn` op that rounds a sum to a quantized type."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from quantdialect.analysis.constants import read_codes
from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import Emitter, Size, static_shape
from quantdialect.builder.shapes import is_tensor, shape_of, with_element
from quantdialect.builder.values import defining_op
from quantdialect.dialect import QuantizeCastOp, StorageCastOp, qnn
from quantdialect.dialect.binding import mark_inexact
from quantdialect.dialect.qnn.base import Rescaling, RescalingOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import Grids, SumStorage, grids_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Storage
from quantdialect.passes.qnn_forming.fixed_point import check_nearest, exact_rounding, undivided
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, ScaledTensor, Unfusable
from quantdialect.passes.qnn_forming.terms import (
    scale_tolerance,
    sum_type_bits,
    tensor_of,
    typed,
    unstretched,
    widened,
)
from quantdialect.passes.qnn_lowering import lower
from quantdialect.passes.qnn_lowering.operands import Lowering
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.codes import Target
from quantdialect.semantics.runtimes import arithmetic_named
from quantdialect.semantics.runtimes.runtime import Runtime
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact


class Rescaler:
    """Rounds sums to plain codes of the type `quantized`, in a tensor of `sizes`."""

    def __init__(
        self,
        emit: Emitter,
        forming: FormingState,
        quantized: UniformType,
        sizes: Sequence[Size],
        cast: QuantizeCastOp | None = None,
    ):
        self._cast = cast
        self._emit, self._forming, self._quantized, self._sizes = emit, forming, quantized, sizes
        self._is_per_tensor = not quantized.blocks()
        arithmetic = arithmetic_named(forming.runtime)
        self._runtime = arithmetic if isinstance(arithmetic, Runtime) else None

    def by_name(self, linear: AffineSum) -> SSAValue:
        """Rounds a sum by an op that runtimes have too. Raises Unfusable if there is none."""
        self._check(linear)
        terms = linear.terms
        is_pair = len(terms) == 2 and all(term.is_plain for term in terms)
        if is_pair and not linear.offset.any() and not any(map(product_behind, terms)):
            return self._add(linear)
        varying, offset = linear.without_constant_terms()
        if len(varying) != 1:
            raise Unfusable("the runtime has no kernel for such a sum")
        (term,) = varying
        # The op works on the codes as they are, and its result is moved as they would have been.
        places = [term.axes.index(axis) if axis in term.axes else None for axis in range(term.rank)]
        is_spread = any(
            place is None and table.shape[axis] > 1
            for table in (offset, term.scale, term.zero_point)
            for axis, place in enumerate(places)
        )
        if is_spread or (not self._is_per_tensor and term.axes != tuple(range(term.rank))):
            return self._round(term.on(tensor_of(self._emit, term, self._sizes)), linear)
        own = replace(term.moved(places, len(term.axes)), axes=tuple(range(len(term.axes))))
        codes = self._round(own, linear.moved(places, len(term.axes)))
        return tensor_of(self._emit, replace(term, codes=codes, storage=self._storage), self._sizes)

    def weighted(self, linear: AffineSum) -> SSAValue:
        """Rounds any sum by `qnn.weighted_sum`, which has only our own arithmetic."""
        self._check(linear)
        if arithmetic_named(self._forming.runtime).falls_back_to_floats:
            raise Unfusable("the runtime computes such a sum in floats")
        terms, offset = linear.without_constant_terms()
        inputs, weights = list[SSAValue](), list[Array]()
        for term in terms:
            codes, plain = self._operand(term), replace(term, scale=np.abs(term.scale))
            try:
                inputs.append(typed(self._emit, plain, codes))
                weights.append(np.sign(term.scale))
            except Unfusable:
                ones, zeros = np.ones([1] * term.rank), np.zeros([1] * term.rank, np.int64)
                inputs.append(typed(self._emit, replace(term, scale=ones, zero_point=zeros), codes))
                weights.append(term.scale)
                offset = offset - term.zero_point * term.scale
        if not all(np.isfinite(table).all() for table in (offset, *weights)):
            raise Unfusable("its constants are not finite")
        options = self._options(linear) | {"runtime": None}
        op = qnn.WeightedSumOp(inputs, weights, self._quantized, offset=offset, **options)
        if problem := lowering_problem(op):
            raise Unfusable(problem)
        return self._stretched(self._inserted(op))

    def build(
        self, build: Callable[[Rescaling], RescalingOp], options: Rescaling | None = None
    ) -> SSAValue:
        """Inserts an op with the runtime's arithmetic, or with ours where that stands in for it."""
        options = options or {"runtime": self._forming.runtime}
        op = build(options)
        problem = lowering_problem(op)
        if problem and op.runtime and not arithmetic_named(op.runtime).falls_back_to_floats:
            op = build(options | {"runtime": None})
            problem = lowering_problem(op)
        if problem:
            raise Unfusable(problem)
        if self._runtime and not self._runtime.calibration.mixes_widths and _mixes_widths(op):
            self._marked(op, "its kernel takes and gives codes of one width")
        return self._inserted(op)

    @property
    def _storage(self) -> Storage:
        return self._quantized.storage

    def _target(self, linear: AffineSum) -> Target:
        type = self._quantized
        whole = type if self._is_per_tensor else TensorType(type, static_shape(self._sizes))
        return Target(*grids_of(whole), (linear.low, linear.high))

    def _exact_rounding(self, linear: AffineSum, count: Array | int = 1) -> Rescaling | None:
        if self._cast is None or self._forming.runtime or self._forming.double_rounding:
            return None
        return exact_rounding(self._cast, undivided(linear, count), self._target(linear), count)

    def is_exact(self, linear: AffineSum) -> bool:
        """Whether the sum is in fixed point, so that its op rounds it just as the cast does."""
        return self._exact_rounding(linear) is not None

    def rounding(self, linear: AffineSum, count: Array | int = 1) -> Rescaling:
        """The cast's mode, if the sum is exact. Else it must be to nearest, and is left out."""
        if (exact := self._exact_rounding(linear, count)) is None and self._cast:
            check_nearest(self._cast)
        return exact or {}

    def _options(self, linear: AffineSum, count: Array | int = 1) -> Rescaling:
        runtime, clamp = self._forming.runtime, (linear.low, linear.high)
        return {
            "runtime": runtime,
            "clamp": clamp,
            "double_rounding": self._forming.double_rounding,
            **self.rounding(linear, count),
        }

    def _check(self, linear: AffineSum) -> None:
        if not any(isinstance(term.codes, SSAValue) for term in linear.terms):
            raise Unfusable("it quantizes a constant")
        finest = self._quantized.scale_array.min()
        if any(term.is_rounded and np.abs(term.scale).max() > finest / 2 for term in linear.terms):
            raise Unfusable("its steps are too fine for values of such different scales")

    def _operand(self, term: ScaledTensor) -> SSAValue:
        if self._is_per_tensor:
            return unstretched(self._emit, term)
        return tensor_of(self._emit, term, self._sizes)

    def _add(self, linear: AffineSum) -> SSAValue:
        a, b = linear.terms
        if (a.scale < 0).any():
            a, b = b, a
        kind = qnn.SubOp if (b.scale < 0).all() else qnn.AddOp
        b = replace(b, scale=-b.scale) if kind is qnn.SubOp else b
        lhs, rhs = (typed(self._emit, term, self._operand(term)) for term in (a, b))
        return self._stretched(
            self.build(lambda o: kind(lhs, rhs, self._quantized, **o), self._options(linear))
        )

    def _round(self, term: ScaledTensor, linear: AffineSum) -> SSAValue:
        """Rounds a sum in which only `term` varies, whose codes have the sum's axes."""
        emit, target = self._emit, self._target(linear)
        product = product_behind(term)
        if product is not None:
            term = self._with_bias(product, term, linear, target.scale)
        elif linear.without_constant_terms()[1].any():
            raise Unfusable("the runtime has no kernel that adds a real constant")
        codes = term.codes
        assert isinstance(codes, SSAValue)
        if _is_unchanged(term, target) and not self.rounding(linear):
            self._forming.ranges[codes] = term.low, term.high
            return codes
        for scale, build, count in term.origins:
            if (np.abs(term.scale / scale - 1) <= 4 * scale_tolerance(term)).all():
                options = self._options(linear, count)
                result = self.build(lambda o, build=build: build(emit, self._quantized, o), options)
                return self._stretched(result, emit.sizes(codes))
        options = self._options(linear)
        if product is None and not term.is_plain and options.get("runtime"):
            raise Unfusable("the runtime has no kernel that multiplies by a real constant")
        kernel = _kernel_of(product, linear) if options.get("runtime") else None
        problem = None
        if self._runtime and kernel and product is not None:
            x, weights = (grids_of(operand.type) for operand in product.operands[:2])
            to = Grids(target.storage, target.scale, target.zero_point)
            try:
                self._runtime.check_product(kernel, x, weights, to)
                scale = _with_factor_in_weights(product, term, kernel, self._runtime)
                term = replace(term, scale=scale)
            except ValueError as cause:
                problem = str(cause)
        value = typed(emit, term, codes)
        return self.build(
            lambda o: self._marked(
                qnn.RequantizeOp(value, self._quantized, kernel=kernel, **o), problem
            ),
            options,
        )

    def _marked(self, op: RescalingOp, problem: str | None) -> RescalingOp:
        """The op stays, as the nearest kernel, for those who accept an approximation."""
        if self._runtime and problem:
            mark_inexact(op, problem, self._runtime.name)
        return op

    def _with_bias(
        self, op: ProductOp, term: ScaledTensor, linear: AffineSum, step: Array
    ) -> ScaledTensor:
        """Gives the term of a copy of `op` that also adds the constant part of the sum."""
        constants = [other for other in linear.terms if other.constant() is not None]
        _, offset = linear.without_constant_terms()
        if not offset.any():
            return term
        if len(op.operands) > 2 or not (term.scale > 0).all():
            raise Unfusable("its sums have a bias already, or a scale that is not positive")
        bias = np.rint(offset / term.scale)
        if len(constants) == 1 and not linear.offset.any():
            # A bias on the sums' own grid is taken code for code, as runtimes take it.
            (given,) = constants
            if (np.abs(given.scale / term.scale - 1) <= scale_tolerance(term)).all():
                bias = np.rint(offset / given.scale)
        # Few bits make the sums' steps coarse, and a rounded bias would move many codes.
        is_coarse = min(grids_of(x.type).storage.bits for x in op.operands) < 8
        slack = 0 if self.is_exact(linear) else step / (2**12 if is_coarse else 4)
        is_near = (np.abs(bias * term.scale - offset) <= slack).all()
        if not (np.abs(bias) < 2**53).all() or not (is_near or self._forming.runtime):
            raise Unfusable("its bias is not near a whole number of the sums' steps")
        bias = compact(bias).astype(np.int64)
        key = op, bias.shape, bias.tobytes()
        if key not in self._forming.biased:
            self._forming.biased[key] = biased = _biased(op, term, bias)
            if (copy := product_behind(biased)) and op in self._forming.products:
                self._forming.products[copy] = self._forming.products[op]
        return replace(self._forming.biased[key], scale=term.scale)

    def _inserted(self, op: RescalingOp) -> SSAValue:
        codes = codes_of(self._emit, self._emit.value(op))
        self._forming.ranges[codes] = self._storage.min, self._storage.max
        return codes

    def _stretched(self, codes: SSAValue, sizes: Sequence[Size] | None = None) -> SSAValue:
        sizes = self._sizes if sizes is None else sizes
        pairs = zip(shape_of(codes.type), sizes, strict=True)
        needed = [size if own == 1 else 1 for own, size in pairs]
        return broadcast_to(self._emit, codes, needed) if is_tensor(codes.type) else codes


def product_behind(term: ScaledTensor) -> ProductOp | None:
    """Finds the convolution or matmul whose sums the term's codes are."""
    cast = defining_op(term.codes) if isinstance(term.codes, SSAValue) else None
    op = defining_op(cast.input) if isinstance(cast, StorageCastOp) else None
    return op if isinstance(op, ProductOp) and not term.zero_point.any() else None


def _with_factor_in_weights(
    op: ProductOp, term: ScaledTensor, kernel: str, runtime: Runtime
) -> Array:
    """Gives the scale of the sums once a converter has folded their constant factor away."""
    factor = compact((term.scale / op.product_of_scales()).astype(np.float32))
    if (np.abs(factor - 1) <= 4 * scale_tolerance(term)).all():
        return term.scale
    x, weights = op.operands[:2]
    channels = op.layout.index("C") if isinstance(op, qnn.ConvOp) else factor.ndim - 1
    has_weights = kernel != "batch_matmul" and read_codes(weights) is not None
    # A .tflite file can give any codes another scale, such as the keys of scaled attention.
    takes_one = runtime.tflite is not None and factor.size == 1
    if not takes_one and (not has_weights or factor.size != factor.shape[channels]):
        raise ValueError("no kernel scales a product, and its weights cannot take the factor")
    step = grids_of(x.type).scale.max()
    return step * (term.scale / step).astype(np.float32).astype(np.float64)


def _biased(op: ProductOp, term: ScaledTensor, bias: Array) -> ScaledTensor:
    """Emits a copy of the op with that bias, which for a convolution is one for each channel."""
    if isinstance(op, qnn.ConvOp):
        channels = op.layout.index("C")
        if bias.size != bias.shape[channels]:
            raise Unfusable("its bias changes along more than the channels")
        values = np.broadcast_to(bias.ravel(), shape_of(op.result.type)[channels])
    else:
        first = next((axis for axis, size in enumerate(bias.shape) if size > 1), bias.ndim - 1)
        values = bias.reshape(bias.shape[first:])
    low, high = term.low + min(int(bias.min()), 0), term.high + max(int(bias.max()), 0)
    bits, emit = sum_type_bits(low, high), Emitter.after(op)
    constant = emit.tensor_constant(values, IntegerType(bits))
    type = qnn.AccumulatorType(bits, op.product_of_scales(), accumulator_bounds(low, high))
    result_types = [with_element(op.result.type, type)]
    copy = op.create(
        operands=[*op.operands, constant], result_types=result_types, properties=op.properties
    )
    codes = codes_of(emit, emit.value(copy))
    return replace(term, codes=codes, storage=SumStorage.of(bits), low=low, high=high)


def accumulator_bounds(low: int, high: int) -> tuple[int, int] | None:
    """Gives the range that a 64-bit accumulator states, so its rescaling knows the bits in use."""
    return widened(low, high) if sum_type_bits(low, high) == 64 else None


def _is_unchanged(term: ScaledTensor, target: Target) -> bool:
    lowest, highest = target.bounds()
    tolerance = scale_tolerance(term) if isinstance(term.storage, SumStorage) else 0
    return (
        term.storage.name == target.storage.name
        and bool((term.zero_point == target.zero_point).all())
        and bool((np.abs(term.scale / target.scale - 1) <= tolerance).all())
        and lowest.max() <= term.low
        and term.high <= highest.min()
    )


def kernel_of_product(product: ProductOp) -> str:
    """Tells the `kernel` of the `qnn.requantize` that ends a product."""
    if isinstance(product, qnn.ConvOp):
        return "conv" if product.input_dilations is None else "transpose_conv"
    weights = product.operands[1]
    is_layer = len(shape_of(weights.type)) == 2 and read_codes(weights) is not None
    return "matmul" if is_layer else "batch_matmul"


def _kernel_of(product: ProductOp | None, linear: AffineSum) -> str | None:
    if product is not None:
        return kernel_of_product(product)
    return "relu" if linear.is_clamped else None


def _mixes_widths(op: RescalingOp) -> bool:
    """A change of type, a softmax's result and a PReLU's slopes may have a width of their own."""
    if isinstance(op, qnn.RequantizeOp | qnn.SoftmaxOp):
        return False
    inputs = op.operands[:1] if isinstance(op, qnn.PreluOp) else op.operands
    return len({grids_of(value.type).storage.bits for value in (*inputs, op.result)}) > 1


def _is_tame(op: RescalingOp) -> bool:
    """Whether our own arithmetic is sure to take the op, so that it is not worth a trial."""
    if op.runtime or op.rounding or not isinstance(op, qnn.RequantizeOp | qnn.AddOp | qnn.SubOp):
        return False
    step = grids_of(op.result.type).scale.min()
    grids = [grids_of(operand.type) for operand in op.operands]
    return all(storage.bits <= 32 and scale.max() < 64 * step for storage, scale, _ in grids)


def lowering_problem(op: RescalingOp) -> str | None:
    """Lowers the op on trial, and gives the reason if that fails. The op is then erased."""
    scratch = Block()
    try:
        op.verify_()
        if _is_tame(op):
            return None
        lower(Lowering(Emitter(InsertPoint.at_end(scratch), op.location), {}), op)
    except (ValueError, VerifyException) as error:
        op.erase()
        return str(error) if isinstance(error, ValueError) else f"a '{op.name}' {error}"
    finally:
        scratch.erase()
    return None
