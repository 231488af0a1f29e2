"""One ONNX graph with many quantized nodes in it, run here and in ONNX Runtime."""

import numpy as np
import pytest

import quantdialect

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(3)


class Name(str):
    """A value of the graph. Any other operand becomes a constant."""

    __slots__ = ()


class QuantizedGraph:
    def __init__(self, opset=21):
        self.opset, self.nodes, self.constants, self.feeds, self.infos = opset, [], [], {}, []
        self.outputs = []

    def input(self, values, shape=None):
        values, name = np.asarray(values), Name(f"x{len(self.feeds)}")
        element = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        self.infos.append(onnx.helper.make_tensor_value_info(name, element, shape or values.shape))
        self.feeds[name] = values
        return name

    def _name(self, operand):
        if operand is None or isinstance(operand, Name):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(operand), name))
        return name

    def node(self, kind, *operands, results=1, **attributes):
        domain, _, op = kind.rpartition(".")
        names = [Name(f"{op}{len(self.nodes)}_{number}") for number in range(results)]
        inputs = list(map(self._name, operands))
        self.nodes.append(onnx.helper.make_node(op, inputs, names, domain=domain, **attributes))
        return names[0] if results == 1 else names

    def output(self, kind, *operands, results=1, **attributes):
        names = self.node(kind, *operands, results=results, **attributes)
        self.outputs += [names] if results == 1 else names
        return names

    def model(self):
        outputs = list(map(onnx.helper.make_empty_tensor_value_info, self.outputs))
        graph = onnx.helper.make_graph(self.nodes, "test", self.infos, outputs, self.constants)
        opsets = [("", self.opset), ("com.microsoft", 1)]
        opsets += [(name, 1) for name in {n.domain for n in self.nodes} - {"", "com.microsoft"}]
        imports = [onnx.helper.make_opsetid(*opset) for opset in opsets]
        return onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)

    def save(self, folder):
        onnx.save(self.model(), path := folder / "model.onnx")
        return path

    def run(self, folder, engine="numpy", **settings):
        program = quantdialect.Program(self.save(folder), engine=engine, **settings)
        return program.run(list(self.feeds.values()))

    def compared(self, folder, engine="numpy", **settings):
        """For each output: its name, our values and ONNX Runtime's."""
        expected = session(self.model().SerializeToString()).run(None, self.feeds)
        actual = self.run(folder, engine, **settings)
        assert [a.dtype for a in actual] == [e.dtype for e in expected]
        return zip(self.outputs, actual, expected, strict=True)


def session(model, is_optimized=False):
    """Without the setting, products of uint8 and int8 saturate on processors that lack VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def random_codes(random, dtype, *shape, bound=None):
    """Over the whole type, or within `bound` of zero."""
    info = np.iinfo(dtype)
    low, high = max(info.min, -(bound or 999)), min(info.max, bound or 999)
    return random.integers(low, high + 1, shape).astype(dtype)


def random_scales(random, *shape, around=0.02):
    return np.asarray(around * random.uniform(0.5, 2, shape), np.float32)
