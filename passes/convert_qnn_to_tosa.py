"""`convert-qnn-to-tosa`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import cf, func
from xdsl.dialects.builtin import IntegerType, ModuleOp, i1, i8, i16, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.dataflow import data_of
from quantdialect.analysis.walk import Unwritable, Walk, stored
from quantdialect.builder.editing import retype_signature
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.reductions import value_range
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_static, is_tensor, shape_of
from quantdialect.builder.values import live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp, qnn
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn.base import QnnOp
from quantdialect.dialect.types import StoredType
from quantdialect.passes.convert_qnn_to_channels_last import ConvertQnnToChannelsLastPass
from quantdialect.passes.tosa_conversion import pools, products
from quantdialect.passes.tosa_conversion.bounds import Bounds
from quantdialect.passes.tosa_conversion.layers import LayerReader
from quantdialect.passes.tosa_conversion.scalars import held, integer_bits
from quantdialect.passes.tosa_conversion.selection import Selector
from quantdialect.passes.tosa_conversion.tensors import MAX_RANK, TosaEmitter
from quantdialect.passes.tosa_conversion.terms import Term, of_tensor
from quantdialect.semantics.codes import integer_type
from quantdialect.support.diagnostics import warn
from quantdialect.support.elements import is_integer
from quantdialect.support.limits import room_to_recurse

_CONVERSIONS: dict[type[Operation], Callable[[LayerReader, Any], Term]] = {
    qnn.ConvOp: products.convert_conv,
    qnn.MatmulOp: products.convert_matmul,
    qnn.MaxPoolOp: pools.convert_max_pool,
    qnn.AveragePoolOp: pools.convert_average_pool,
}
"""Every other `qnn` op is converted by its formula."""


@dataclass(frozen=True)
class ConvertQnnToTosaPass(ModulePass):
    """Convert qnn ops, and the integer ops between them, to TOSA 1.0 with the same bits."""

    name = "convert-qnn-to-tosa"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ConvertQnnToChannelsLastPass().apply(ctx, op)
        functions = list(live_ops(op, func.FuncOp))
        with room_to_recurse():
            bodies = {f: _FunctionConverter(f).convert() for f in functions if not f.is_declaration}
        for function in functions:
            _warn_of_checks(function)
            retype_signature(function, storage_of)
        for function, body in bodies.items():
            function.body.erase_block(0, safe_erase=False)
            function.body.add_block(body)


class _FunctionConverter:
    """Writes a new body for a function, and leaves the old one as it is."""

    def __init__(self, function: func.FuncOp):
        self.function, self.walk = function, Walk(function, "TOSA")
        self.block = Block(arg_types=[storage_of(each.type) for each in function.args])
        self.emit = TosaEmitter(self.block)
        self.reader = LayerReader(self.walk, Selector(self.emit))
        self.floats: dict[SSAValue, SSAValue] = {}
        self.layers: dict[Operation, Operation] = {}
        """The layer for which each new op was emitted."""

    def convert(self) -> Block:
        function = self.function
        try:
            for old, new in zip(function.args, self.block.args, strict=True):
                new.name_hint, new.location = old.name_hint, old.location
                self._run(function, self._receive, old, new)
            for layer in self.walk.layers:
                self._run(layer, self._convert_layer, layer)
            self._run(function.get_return_op() or function, self._return)
        finally:
            self.reader.discard_drafts()
        for op in reversed(list(self.block.ops)):
            if op.name.startswith("tosa.") and op.results[0].first_use is None:
                self.block.erase_op(op)
        for op in self.block.ops:
            shapes = [shape_of(type) for type in (*op.operand_types, *op.result_types)]
            if op.name.startswith("tosa.") and (rank := max(map(len, shapes))) > MAX_RANK:
                cause = f"it has {rank} axes, and TOSA's level 8K at most {MAX_RANK}"
                raise self.walk.refusal(self.layers[op], cause)
        return self.block

    def _run(self, layer: Operation, convert: Callable[..., None], *arguments: object) -> None:
        self.emit.location = layer.location
        with self.walk.writing(layer):
            convert(*arguments)
        op = self.block.last_op
        while op is not None and op not in self.layers:
            self.layers[op], op = layer, op.prev_op

    @property
    def _standard(self) -> Emitter:
        return Emitter(InsertPoint.at_end(self.block), self.emit.location)

    def _convert_layer(self, op: Operation) -> None:
        for value in (*data_of(op), *op.results):
            _check_shape(value.type)
        if isinstance(op, func.CallOp):
            types = [storage_of(type) for type in op.result_types]
            call = self._standard.insert(
                func.CallOp(op.callee, [*map(self._give, op.operands)], types)
            )
            for old, new in zip(op.results, call.results, strict=True):
                self._receive(old, new)
        elif isinstance(op, QuantizeCastOp | DequantizeCastOp):
            self._keep_cast(op)
        elif isinstance(op, QnnOp):
            convert = _CONVERSIONS.get(type(op), LayerReader.by_formula)
            self._settle(op.result, convert(self.reader, op))
        else:
            term = self.reader.read(op)
            self._settle(op.results[0], term)

    def _keep_cast(self, op: QuantizeCastOp | DequantizeCastOp) -> None:
        """The casts of float inputs and outputs stay, for the host to run."""
        source, result = op.operands[0], op.results[0]
        if isinstance(op, QuantizeCastOp):
            if source not in self.function.args:
                raise Unwritable("it quantizes floats inside the model; run form-qnn-ops first")
            codes = self._standard.value(op.clone({source: self.floats[source]}))
            self._receive(result, self._standard.value(StorageCastOp(codes)))
        # Otherwise the layer that reads its floats is the one to refuse.
        elif result in self.walk.results:
            codes = self._standard.cast(StorageCastOp, self._give(source), source.type)
            self.floats[result] = self._standard.value(op.clone({source: codes}))

    def _settle(self, value: SSAValue, term: Term) -> None:
        """Emits a layer's codes as a tensor, so that no later layer's ops take in a part of it."""
        bits, element = integer_bits(storage_of(value.type)), element_of(value.type)
        term = held(term, bits)
        if 1 < bits <= 32 and is_tensor(value.type) and term.operands:
            # Unsigned codes are kept in the signed range, where TOSA's ops take them.
            is_unsigned = isinstance(element, StoredType) and not element.is_signed
            offset = 1 << (bits - 1) if is_unsigned else 0
            term = term.unsigned(bits) - offset if is_unsigned else term
            tensor = self.reader.select.tensor(term, integer_type(-(1 << (bits - 1)), 0))
            term = held(self.reader.select.term(tensor, term.bounds.per_channel()) + offset, bits)
        self.reader.terms[value] = term

    def _receive(self, old: SSAValue, new: SSAValue) -> None:
        _check_shape(new.type)
        if is_float_type(element_of(new.type)):
            self.floats[old] = new
            return
        element = _tosa_element(new.type)
        bounds = Bounds.of(*value_range(element, is_signed=element != i1))
        self.reader.terms[old] = of_tensor(new, bounds)

    def _give(self, value: SSAValue) -> SSAValue:
        if stored(value) in self.floats:
            return self.floats[stored(value)]
        _check_shape(value.type)
        term, element = self.reader.term(value), _tosa_element(storage_of(value.type))
        return self.reader.select.whole(term, shape_of(value.type), element)

    def _return(self) -> None:
        results: list[SSAValue] = []
        for result in map(self._give, self.walk.results):
            # In a TOSA file, a tensor is at most one of the inputs and outputs.
            while result in (*self.block.args, *results) and result not in self.floats.values():
                result = self.emit.op("identity", [result])
            results.append(result)
        self._standard.insert(func.ReturnOp(*results))


def _warn_of_checks(function: func.FuncOp) -> None:
    if checks := list(live_ops(function, cf.AssertOp)):
        others = f", as are {len(checks) - 1} more" if checks[1:] else ""
        warn(checks[0], f"is dropped{others}, since TOSA has no checks: {checks[0].msg.data}")


def _check_shape(type: Attribute) -> None:
    if not is_static(type):
        raise Unwritable(f"TOSA 1.0 has no dynamic sizes, so fix those of {storage_of(type)}")
    if 0 in shape_of(type):
        raise Unwritable(f"TOSA has no empty tensors, such as {storage_of(type)}")


def _tosa_element(type: Attribute) -> IntegerType:
    element = element_of(type)
    if not is_tensor(type):
        raise Unwritable(f"TOSA has only tensors, so put this {type} into one of rank 0")
    if not is_integer(element) or element not in (i1, i8, i16, i32):
        raise Unwritable(f"TOSA passes tensors of i1, i8, i16 and i32, not {type}")
    return element
