"""
A small float MobileNet with seeded random weights, and two sets of inputs for it.

    python examples/mobile.py

writes mobile.onnx, samples.npy and unseen.npy.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 32


class Builder:
    def __init__(self, seed: int):
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.bounds = [self.constant("zero", np.array(0)), self.constant("six", np.array(6))]

    def node(self, op: str, name: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, name: str, values: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def parameters(self, name: str, *shape: int) -> list[str]:
        """The channels' gains differ, as they do once batch norms are folded in."""
        gains = self.random.lognormal(0, 0.5, [shape[0], *[1] * (len(shape) - 1)])
        weights = self.random.normal(0, np.prod(shape[1:]) ** -0.5, shape) * gains
        bias = self.random.normal(0, 0.2, shape[0])
        return [self.constant(f"{name}.weight", weights), self.constant(f"{name}.bias", bias)]

    def conv(self, x: str, name: str, *shape: int, stride: int = 1, group: int = 1) -> str:
        window = {"strides": [stride] * 2, "pads": [shape[-1] // 2] * 4, "group": group}
        return self.node("Conv", name, x, *self.parameters(name, *shape), **window)

    def relu6(self, x: str) -> str:
        return self.node("Clip", f"{x}.relu6", x, *self.bounds)

    def block(self, x: str, name: str, inputs: int, outputs: int, stride: int) -> str:
        wide = 3 * inputs
        y = self.relu6(self.conv(x, f"{name}.expand", wide, inputs, 1, 1))
        y = self.relu6(self.conv(y, f"{name}.depthwise", wide, 1, 3, 3, stride=stride, group=wide))
        y = self.conv(y, f"{name}.project", outputs, wide, 1, 1)
        return self.node("Add", f"{name}.add", x, y) if stride == 1 else y

    def model(self) -> onnx.ModelProto:
        x = self.relu6(self.conv("image", "stem", 16, 3, 3, 3, stride=2))
        x = self.block(self.block(x, "block1", 16, 16, 1), "block2", 16, 24, 2)
        x = self.relu6(self.conv(x, "head", 64, 24, 1, 1))
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        self.node("Gemm", "logits", x, *self.parameters("logits", 10, 64), transB=1)
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 10])
        graph = helper.make_graph(self.nodes, "mobile", [image], [logits], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def images(count: int, seed: int) -> np.ndarray:
    """Patches of colour with fine grain. The first axis counts samples."""
    random = np.random.default_rng(seed)
    patches = random.normal(0, 1, (count, 1, 3, 4, 4)).repeat(SIDE // 4, 3).repeat(SIDE // 4, 4)
    return (patches + random.normal(0, 0.5, patches.shape)).astype(np.float32)


if __name__ == "__main__":
    onnx.save(Builder(seed=0).model(), "mobile.onnx")
    np.save("samples.npy", images(16, seed=1))
    np.save("unseen.npy", images(8, seed=2))
