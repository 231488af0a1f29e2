"""Exports small networks by torchao's PT2E and by Brevitas, with PyTorch's outputs."""

from pathlib import Path

import brevitas.nn as qnn
import numpy as np
import onnx
import torch
from brevitas.export import export_onnx_qcdq, export_qonnx
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

FOLDER = Path(__file__).with_name("training")
torch.manual_seed(0)
SAMPLES = torch.randn(8, 1, 3, 6, 6)


class Residual(nn.Module):
    """Its first layer feeds both a quantizer and a float sum."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3, padding=1, groups=4)
        self.last = nn.Linear(4, 3)

    def forward(self, x):
        x = self.first(x)
        return self.last((self.second(x).sigmoid() + x).mean((2, 3)))


def four_bits():
    bits = {"weight_bit_width": 4, "weight_scaling_per_output_channel": True}
    return nn.Sequential(
        qnn.QuantIdentity(),
        qnn.QuantConv2d(3, 8, 3, **bits),
        nn.BatchNorm2d(8),
        qnn.QuantReLU(bit_width=4),
        qnn.QuantConvTranspose2d(8, 4, 2, 2, **bits),
        qnn.QuantReLU(bit_width=4),
        nn.MaxPool2d(2),
        nn.Flatten(),
        qnn.QuantLinear(64, 5, **bits),
    )


def record(name, model):
    with torch.no_grad():
        outputs = np.stack([model(x) for x in SAMPLES])
    np.savez_compressed(FOLDER / f"{name}.npz", inputs=SAMPLES.numpy(), outputs=outputs)
    # The exporter notes the source paths of each node.
    exported = onnx.load(path := FOLDER / f"{name}.onnx")
    for node in exported.graph.node:
        del node.metadata_props[:]
        node.doc_string = ""
    onnx.save(exported, path)


FOLDER.mkdir(exist_ok=True)
quantizer = x86.X86InductorQuantizer()
quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
model = prepare_pt2e(torch.export.export(Residual().eval(), (SAMPLES[0],)).module(), quantizer)
for sample in SAMPLES:
    model(sample)
model = convert_pt2e(model)
torch.onnx.export(model, (SAMPLES[0],), FOLDER / "pt2e.onnx", external_data=False)
record("pt2e", model)

model = four_bits()
model(SAMPLES[:, 0])
for name, export in ("qonnx", export_qonnx), ("qcdq", export_onnx_qcdq):
    export(model.eval(), args=SAMPLES[0], export_path=str(FOLDER / f"{name}.onnx"), dynamo=False)
    record(name, model)
