"""UNIDIRECTIONAL_SEQUENCE_LSTM: its operands, and the loop over its steps."""

from dataclasses import replace

from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scan import scan
from quantdialect.frontends.tflite import recurrent
from quantdialect.frontends.tflite.lstm_cells import (
    CELL_STATE,
    OUTPUT_STATE,
    Gate,
    IntegerCell,
    Matrix,
    Projection,
    RealCell,
    Weights,
    cell_exponent,
)
from quantdialect.frontends.tflite.node import Converter, Node
from quantdialect.frontends.tflite.recurrent import grid_of, operand
from quantdialect.semantics.runtimes.litert_lstm import CELL_EXPONENTS
from quantdialect.semantics.runtimes.tflite_activations import power_of_two

_GATES = ("input", "forget", "cell", "output")
# The first of the inputs that come once for each gate, in that order. The cell has no peephole.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _NORM_WEIGHTS = 1, 5, 12, 20
_PEEPHOLES = {"input": 9, "forget": 10, "output": 11}
_PROJECTION_WEIGHTS, _PROJECTION_BIAS = 16, 17
_INPUT_COUNT, _INTERMEDIATE_COUNT = 24, 5


def _lstm(node: Node) -> SSAValue:
    node.input(0, rank=3)
    if (type := node.tensor(0).type) not in ("FLOAT32", "INT8", "INT16"):
        raise ValueError(f"it takes FLOAT32, INT8 or INT16, not {type}")
    time_axis = 0 if node.option("TimeMajor") else 1
    batch, reader = node.shape(0)[1 - time_axis], _WeightReader(node)
    if 0 in (*node.shape(0), reader.cells, reader.outputs):
        raise ValueError("its input and its weights cannot be empty")
    if time_axis == 0:
        node.works_along_first_axis()
    weights = reader.weights()
    _note_missing_kernels(node, weights, reader.cells == reader.outputs)
    is_real = type == "FLOAT32"
    cell_type = "FLOAT32" if is_real else "INT16"
    states = [
        recurrent.state(node, OUTPUT_STATE, "output state", [batch, reader.outputs], type),
        recurrent.state(node, CELL_STATE, "cell state", [batch, reader.cells], cell_type),
    ]

    def step(emit: Emitter, *values: SSAValue) -> tuple[SSAValue, SSAValue]:
        cell = (RealCell if is_real else IntegerCell)(replace(node, emit=emit), weights)
        return cell.step(*values)

    results, (output, cell) = scan(node.emit, node.codes(0), time_axis, states, step)
    recurrent.keep(node, OUTPUT_STATE, output)
    recurrent.keep(node, CELL_STATE, cell)
    return results


class _WeightReader:
    """Reads the weights, whose presence says which variant the layer is."""

    def __init__(self, node: Node):
        self.node, forget = node, _GATES.index("forget")
        node.input(_INPUT_WEIGHTS + forget, rank=2)
        self.cells = self.outputs = node.shape(_INPUT_WEIGHTS + forget)[0]
        if node.has(_PROJECTION_WEIGHTS):
            node.input(_PROJECTION_WEIGHTS, rank=2)
            self.outputs = node.shape(_PROJECTION_WEIGHTS)[0]
        self.has_peepholes = any(map(node.has, _PEEPHOLES.values()))
        self.has_norms = any(node.has(_NORM_WEIGHTS + gate) for gate in range(len(_GATES)))
        type, weights = node.tensor(0).type, node.tensor(_INPUT_WEIGHTS + forget).type
        self.is_real = type == "FLOAT32"
        self.matrix_type = "FLOAT32" if self.is_real and weights != "INT8" else "INT8"
        self.bias_type = {"FLOAT32": "FLOAT32", "INT8": "INT32", "INT16": "INT64"}[type]
        if self.is_real and self.matrix_type == "INT8":
            node.embeds_litert("hybrid")

    def weights(self) -> Weights:
        # Without its weights, the input gate is 1 less the forget gate.
        is_coupled = not any(map(self.node.has, (_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES)))
        gates = {name: self._gate(name) for name in _GATES[is_coupled:]}
        return Weights(gates, self._projection())

    def _gate(self, name: str) -> Gate:
        node, number, cells = self.node, _GATES.index(name), self.cells

        def read(place: int, role: str, shape: list[int], type: str) -> SSAValue:
            return operand(node, place, f"{name} gate's {role}", shape, [type])

        def matrix(place: int, role: str, shape: list[int]) -> Matrix:
            return Matrix(read(place, role, shape, self.matrix_type), place)

        # Float weights may be only the diagonal of their matrix.
        square, place = [cells, self.outputs], _RECURRENT_WEIGHTS + number
        if self.matrix_type == "FLOAT32" and node.has(place) and cells == self.outputs:
            square = square[: len(node.shape(place))] or square
        peephole = norm = None
        if self.has_peepholes and name in _PEEPHOLES:
            type = self.matrix_type if self.is_real else "INT16"
            peephole = read(_PEEPHOLES[name], "peephole weights", [cells], type)
        if self.has_norms:
            type = "FLOAT32" if self.is_real else "INT16"
            norm = read(_NORM_WEIGHTS + number, "layer norm weights", [cells], type)
        return Gate(
            number,
            matrix(_INPUT_WEIGHTS + number, "weights", [cells, node.shape(0)[2]]),
            matrix(place, "recurrent weights", square),
            read(_BIASES + number, "bias", [cells], self.bias_type),
            peephole,
            norm,
        )

    def _projection(self) -> Projection | None:
        node, shape, bias = self.node, [self.outputs, self.cells], None
        if node.has(_PROJECTION_BIAS):
            bias = operand(node, _PROJECTION_BIAS, "projection bias", shape[:1], [self.bias_type])
        elif not node.has(_PROJECTION_WEIGHTS):
            return None
        matrix = operand(node, _PROJECTION_WEIGHTS, "projection weights", shape, [self.matrix_type])
        return Projection(Matrix(matrix, _PROJECTION_WEIGHTS), bias)


def _note_missing_kernels(node: Node, weights: Weights, is_square: bool) -> None:
    forget, count = weights.gates["forget"], len(node.operator.inputs)
    activation = recurrent.activation_of(node)
    only_in_litert = {
        "coupled input gate": "input" not in weights.gates,
        "peepholes": forget.peephole is not None,
        "projection": weights.projection is not None,
        "layer norm": forget.norm is not None,
        "diagonal weights": any(gate.is_diagonal for gate in weights.gates.values()),
        f"activation {activation}": activation != "TANH",
        f"{count} inputs": count != _INPUT_COUNT,
    }
    for form in (form for form, is_used in only_in_litert.items() if is_used):
        node.borrow_kernel(f"{form} in")
    if min(node.option("CellClip"), node.option("ProjClip")) < 0:
        node.not_in_litert("negative clip in")
    if node.tensor(0).type == "FLOAT32":
        return
    cell = node.tensor(CELL_STATE)
    if forget.norm is not None:
        node.embeds_litert("layer norm in")
    if node.tensor(0).type == "INT16":
        node.not_in_litert("16x8")
    if len(node.operator.intermediates) != _INTERMEDIATE_COUNT:
        node.not_in_litert("absent intermediate tensors in an integer")
    if power_of_two(grid_of(cell).scale) is None or cell_exponent(node) not in CELL_EXPONENTS:
        node.not_in_litert(f"cell scale {grid_of(cell).scale:g} in")
    if forget.peephole is not None and not is_square:
        # It takes the size of the projection for that of the peepholes.
        node.not_in_litert("peepholes with a projection to another size in an integer")


CONVERTERS: dict[str, Converter] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
