"""Runs other tools' exporters: python exporters.py (RECIPE SOURCE TASK FOLDER)...

A recipe that starts with "optimum" needs Optimum's environment. SOURCE is a hub name or a folder.
"""

import shutil
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


def optimum(source, task, folder, attention="sdpa", **options):
    from optimum.exporters.onnx import onnx_export_from_model
    from optimum.exporters.tasks import TasksManager

    model = TasksManager.get_model_from_task(
        task.removesuffix("-with-past"),
        source,
        library_name="transformers",
        attn_implementation=None if attention == "sdpa" else attention,
    )
    onnx_export_from_model(model, folder, task=task, do_validation=False, **options)


class Encoder(nn.Module):
    """Positional inputs and one output, as people wrap a model for torch.onnx."""

    def __init__(self, source):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(source)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def torch_encoder(source, _task, folder, dynamo, opset):
    model = Encoder(source).eval()
    names = ["input_ids", "attention_mask"]
    mask = torch.ones(2, 7, dtype=torch.int64)
    mask[1, 5:] = 0
    axes = {name: {0: "batch", 1: "sequence"} for name in names}
    torch.onnx.export(
        model,
        (torch.full((2, 7), 5), mask),
        folder / "model.onnx",
        input_names=names,
        output_names=["last_hidden_state"],
        opset_version=opset,
        dynamo=dynamo,
        **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
    )
    model.model.config.save_pretrained(folder)


class ResidualBlock(nn.Module):
    """Parameters carry timm's names. Each convolution is (outputs, size, stride)."""

    def __init__(self, inputs, convolutions):
        super().__init__()
        self.depth, width = len(convolutions), inputs
        for i, (outputs, size, stride) in enumerate(convolutions, 1):
            setattr(
                self, f"conv{i}", nn.Conv2d(width, outputs, size, stride, size // 2, bias=False)
            )
            setattr(self, f"bn{i}", nn.BatchNorm2d(outputs))
            width = outputs
        stride = max(stride for _, _, stride in convolutions)
        projection = [nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*(projection if width != inputs else []))

    def forward(self, x):
        y = x
        for i in range(1, self.depth + 1):
            y = getattr(self, f"bn{i}")(getattr(self, f"conv{i}")(y.relu() if i > 1 else y))
        return (y + self.downsample(x)).relu()


class ResNet(nn.Module):
    def __init__(self, bottleneck):
        super().__init__()
        self.conv1, self.bn1, inputs = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), 64
        for stage, count in enumerate((3, 4, 6, 3) if bottleneck else (2, 2, 2, 2)):
            blocks, width = [], 64 << stage
            for index in range(count):
                strided = (width, 3, 2 if stage and not index else 1)
                wide, plain = [(width, 1, 1), strided, (4 * width, 1, 1)], [strided, (width, 3, 1)]
                blocks.append(ResidualBlock(inputs, wide if bottleneck else plain))
                inputs = 4 * width if bottleneck else width
            setattr(self, f"layer{stage + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(inputs, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet(source, _task, folder):
    weights = load_file(hf_hub_download(source, "model.safetensors"))
    model = ResNet(bottleneck="layer1.0.conv3.weight" in weights)
    model.load_state_dict(weights)
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, 224, 224),),
        folder / "model.onnx",
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def download(source, _task, folder):
    for name in ("onnx/model.onnx", "onnx/model_quantized.onnx", "config.json"):
        shutil.copyfile(hf_hub_download(source, name), folder / Path(name).name)


RECIPES = {
    "optimum": (optimum, {}),
    "optimum-eager": (optimum, {"attention": "eager"}),
    "optimum-eager-12": (optimum, {"attention": "eager", "opset": 12}),
    "optimum-O2": (optimum, {"optimize": "O2"}),
    "optimum-eager-O2": (optimum, {"attention": "eager", "optimize": "O2"}),
    "torchscript": (torch_encoder, {"dynamo": False, "opset": 14}),
    "dynamo": (torch_encoder, {"dynamo": True, "opset": 18}),
    "dynamo-23": (torch_encoder, {"dynamo": True, "opset": 23}),
    "resnet": (resnet, {}),
    "download": (download, {}),
}


def export(recipe, source, task, folder):
    """The folder appears only once it is complete."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    function, options = RECIPES[recipe]
    function(source, task, partial, **options)
    if recipe != "resnet" and not Path(source).is_dir():
        transformers.AutoTokenizer.from_pretrained(source).save_pretrained(partial)
    partial.rename(folder)


if __name__ == "__main__":
    for at in range(1, len(sys.argv), 4):
        export(*sys.argv[at : at + 3], Path(sys.argv[at + 3]))
