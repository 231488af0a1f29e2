"""Kernels that turn packed codes into 16-bit floats on x86-64, with few roundings or none."""

from collections.abc import Set
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar, NamedTuple

import numpy as np
from xdsl.dialects.builtin import f16
from xdsl.ir import Block, SSAValue

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.code_values import CodeValues
from quantdialect.backends.iree.kernels.memory import KernelBuffer, parts_of
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.builder.values import constant_value
from quantdialect.support.arrays import Array

_CODES_OF_A_WORKGROUP = 1 << 17
_TILE = 64
_BYTES_TO_SHUFFLE = 16
"""x86 shuffles and interleaves each part of this size on its own."""


class _Permute(NamedTuple):
    """An instruction that looks up a byte for each byte of a register."""

    intrinsic: str
    lanes: int
    entries: int

    def look_up(self, code: Code, table: Array, indices: Value) -> Value:
        if len(table) > self.entries:
            low, high = (self.look_up(code, half, indices) for half in np.split(table, 2))
            zeros = code.vector([0] * self.lanes, "i8")
            text = f"arith.cmpi slt, {indices.name}, {zeros.name} : {indices.type}"
            return code.apply("arith.select", code.define(text, "i1", self.lanes), high, low)
        repeated = np.resize(table, max(self.entries, self.lanes)).reshape(-1, self.lanes)
        first, *others = (code.vector(register, "i8") for register in repeated.tolist())
        return code.intrinsic(self.intrinsic, [first, indices, *others], indices)


_SHUFFLE = _Permute("llvm.x86.avx2.pshuf.b", 32, _BYTES_TO_SHUFFLE)
_WIDE_SHUFFLE = _Permute("llvm.x86.avx512.pshuf.b.512", 64, _BYTES_TO_SHUFFLE)
_WIDE_PERMUTE = _Permute("llvm.x86.avx512.vpermi2var.qi.512", 64, 128)


@dataclass
class UnpackingKernel:
    values: CodeValues
    permute: _Permute

    kind: ClassVar[str]

    def code(self, words: SSAValue, count: int) -> Code:
        """The kernel for that many codes, which are at least a tile."""
        source = KernelBuffer("i8", count * self.values.bits // 8, words)
        code = Code([KernelBuffer("i16", count)])
        workgroups = parts_of(count, _CODES_OF_A_WORKGROUP)
        with code.shared_loop(parts_of(count, _TILE), workgroups) as tile:
            first = code.tile_start(tile, _TILE, count)
            start = code.quotient(first, 8 // self.values.bits)
            for result in self.results(code, source, start):
                code.store(code.bitcast(result, "i16"), code.outputs[0], first)
                first += result.lanes // (2 if result.element == "i8" else 1)
        return code

    def results(self, code: Code, source: KernelBuffer, start: Index) -> list[Value]:
        """The values of one tile, in order."""
        raise NotImplementedError


def unpacking_kernel(values: CodeValues, features: Set[str]) -> UnpackingKernel | None:
    shuffle = _WIDE_SHUFFLE if "avx512bw" in features else _SHUFFLE
    if 1 << values.bits <= shuffle.entries:
        return _Lookup(values, shuffle)
    if "avx512vbmi" in features:
        return _Lookup(values, _WIDE_PERMUTE)
    steps = values.in_f32()
    return None if steps is None else _Arithmetic(values, shuffle, steps)


def _in_memory(byte: Array) -> Array:
    """The first code is in the highest bits of its word, and so in its last byte."""
    return byte ^ 3


class _Lookup(UnpackingKernel):
    """Looks up the low and the high bytes apart, and then interleaves them."""

    kind = "lookup"

    def results(self, code: Code, source: KernelBuffer, start: Index) -> list[Value]:
        lanes, bits = self.permute.lanes, self.values.bits
        halves = np.arange(lanes).reshape(-1, 2, _BYTES_TO_SHUFFLE // 2).swapaxes(0, 1)
        planes = self.values.table.view(np.int8).reshape(-1, 2).T
        results: list[Value] = []
        for first in range(0, _TILE, lanes):
            packed = code.load(source, start + first * bits // 8, lanes * bits // 8)
            indices = self._codes(code, packed, np.argsort(halves.ravel()))
            low, high = (self.permute.look_up(code, plane, indices) for plane in planes)
            for half in halves.reshape(2, -1).tolist():
                pairs = [n + side for n in half for side in (0, lanes)]
                results.append(code.shuffle(low, pairs, high))
        return results

    def _codes(self, code: Code, packed: Value, order: Array) -> Value:
        """Gives each code a byte, in that order."""
        bits = self.values.bits
        byte, place = np.divmod(order, 8 // bits)
        spread = code.shuffle(packed, _in_memory(byte).tolist())
        if bits == 8:
            return spread

        def field(number: int) -> Value:
            # x86 cannot shift bytes.
            below = code.constant(8 - bits * (number + 1), "i16")
            shifted = code.apply("arith.shrui", code.bitcast(spread, "i16"), below)
            mask = np.where(place == number, (1 << bits) - 1, 0).astype(np.int8).view(np.int16)
            return code.apply("arith.andi", shifted, code.vector(mask.tolist(), "i16"))

        return code.bitcast(
            reduce(partial(code.apply, "arith.ori"), map(field, range(8 // bits))), "i8"
        )


@dataclass
class _Arithmetic(UnpackingKernel):
    """Computes the values of bytes, where a table of 256 would take 32 shuffles."""

    steps: Block

    kind = "unpacking"

    def results(self, code: Code, source: KernelBuffer, start: Index) -> list[Value]:
        lanes = self.permute.lanes // 4
        results: list[Value] = []
        for first in range(0, _TILE, 2 * lanes):
            floats, order = partial(self._floats, code, source, start + first), np.arange(2 * lanes)
            if self.values.element == f16:
                wide = map(floats, np.split(order, 2))
                results += [code.apply("arith.truncf", half, element="f16") for half in wide]
            else:
                even, odd = (code.bitcast(floats(order[n::2]), "i16") for n in (0, 1))
                uppers = [n + side for n in range(1, 2 * lanes, 2) for side in (0, 2 * lanes)]
                results.append(code.shuffle(even, uppers, odd))
        return results

    def _floats(self, code: Code, source: KernelBuffer, start: Index, order: Array) -> Value:
        values: dict[SSAValue, Value] = {
            self.steps.args[0]: self._codes(code, source, start, order)
        }
        for op in self.steps.ops:
            if (number := constant_value(op.results[0])) is not None:
                value = code.constant(number.item(), "f32")
            else:
                value = code.apply(op.name, *(values[each] for each in op.operands), element="f32")
            values[op.results[0]] = value
        return [*values.values()][-1]

    def _codes(self, code: Code, source: KernelBuffer, start: Index, order: Array) -> Value:
        """Gives each code 32 bits. Each part of the register first gets its bytes."""
        part = _BYTES_TO_SHUFFLE
        packed = code.load(source, start, self.permute.lanes // 2)
        starts = order[::4] // part * part
        parts = code.shuffle(packed, (starts[:, None] + np.arange(part)).ravel().tolist())
        # A negative index gives zero.
        indices = np.full((len(order), 4), -1)
        indices[:, 3 if self.values.is_signed else 0] = _in_memory(order % part)
        operands = [parts, code.vector(indices.ravel().tolist(), "i8")]
        codes = code.bitcast(code.intrinsic(self.permute.intrinsic, operands, parts), "i32")
        if self.values.is_signed:
            return code.apply("arith.shrsi", codes, code.constant(24, "i32"))
        return codes
