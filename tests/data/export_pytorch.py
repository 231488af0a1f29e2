"""
Writes pytorch/: tiny models with seeded random weights, by both of PyTorch's ONNX exporters.

    pip install torch==2.13.0 transformers==5.27.1 onnxscript==0.7.2
    python tests/data/export_pytorch.py
"""

from pathlib import Path

import onnx
import torch
import transformers
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parent / "pytorch"
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 32, "initializer_range": 0.3}
TEXT = {"vocab_size": 50, "max_position_embeddings": 32, "use_cache": False, **SIZES}


class Vision(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x, return_dict=False)[0]


class Text(Vision):
    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask, return_dict=False)[0]


class UNet(nn.Module):
    """With the blocks of MobileNet v3 and EfficientNet on its way down."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Hardswish())
        self.down = nn.Sequential(
            nn.MaxPool2d(2),
            nn.Conv2d(4, 8, 3, padding=1, groups=4, padding_mode="reflect"),
            nn.GroupNorm(2, 8),
            nn.SiLU(),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.up = nn.Sequential(nn.ConvTranspose2d(8, 4, 2, 2), nn.PReLU(4), nn.BatchNorm2d(4))
        self.last = nn.Conv2d(16, 2, 1)

    def forward(self, x):
        skip = self.first(x)
        low = self.down(skip)
        low = low * self.gate(low)
        up = self.up(low)
        up = functional.pad(up, [0, x.size(3) - up.size(3), 0, x.size(2) - up.size(2)])
        resized = functional.interpolate(low, size=x.shape[2:], mode="bilinear")
        return self.last(torch.cat([skip, up, resized], 1))


def convnext():
    config = transformers.ConvNextV2Config(num_stages=2, hidden_sizes=[4, 8], depths=[1, 1])
    return Vision(transformers.ConvNextV2ForImageClassification(config))


def vit():
    config = transformers.ViTConfig(image_size=16, patch_size=4, **SIZES)
    return Vision(transformers.ViTForImageClassification(config))


def bert():
    return Text(transformers.BertModel(transformers.BertConfig(**TEXT)))


def gpt2():
    return Text(transformers.GPT2LMHeadModel(transformers.GPT2Config(**TEXT)))


def llama():
    config = transformers.LlamaConfig(num_key_value_heads=2, **TEXT)
    return Text(transformers.LlamaForCausalLM(config))


def export(make, dynamo):
    torch.manual_seed(0)
    model = make().eval()
    if isinstance(model, Text):
        examples = {"ids": torch.randint(50, (2, 9)), "mask": torch.ones(2, 9, dtype=torch.long)}
        examples["mask"][0, -2:] = 0
        axes = {0: "batch", 1: "tokens"}
    else:
        examples = {"x": torch.randn(2, 3, 16, 16)}
        axes = {0: "batch"} if make is vit else {0: "batch", 2: "height", 3: "width"}
    if dynamo:
        free = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
        settings = {"dynamic_shapes": [free for _ in examples], "external_data": False}
    else:
        settings = {"dynamic_axes": dict.fromkeys(examples, axes), "opset_version": 14}
    path = FOLDER / f"{make.__name__.lower()}_{'dynamo' if dynamo else 'script'}.onnx"
    arguments = tuple(examples.values())
    torch.onnx.export(model, arguments, path, input_names=[*examples], dynamo=dynamo, **settings)

    # Most of the file is stack traces.
    proto = onnx.load(path)
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(proto, path)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for make in (UNet, convnext, vit, bert, gpt2, llama):
        for dynamo in (False, True):
            export(make, dynamo)
