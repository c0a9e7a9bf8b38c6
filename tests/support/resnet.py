"""Float ResNet-18, built from timm's weights with batch norm folded into the convolutions."""

import os

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import qdialect as qd
from qdialect import q
from support.data import data_path


def photos():
    """The twelve photos as the network's inputs, channels last."""
    pixels = np.load(data_path("models/photos_224.npy")) / 255
    return ((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).astype(np.float32)


def _weights():
    try:
        return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"could not download timm/resnet18.a1_in1k: {error}")


def resnet18():
    weights = _weights()

    def conv(x, name, norm, stride=1):
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = (weights[f"{name}.weight"] * gain[:, None, None, None]).transpose(0, 2, 3, 1)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        return q.conv(x, kernel, bias, strides=[stride] * 2, padding=[kernel.shape[1] // 2] * 4)

    def block(x, name, stride):
        y = q.relu(conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = conv(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return q.relu(x + y)

    def network(photo):
        x = q.relu(conv(photo, "conv1", "bn1", 2))
        x = q.max_pool(x, [3, 3], strides=[2, 2], padding=[1] * 4)
        for stage in range(1, 5):
            x = block(block(x, f"layer{stage}.0", min(stage, 2)), f"layer{stage}.1", 1)
        return q.fully_connected(q.mean(x, [1, 2]), weights["fc.weight"], weights["fc.bias"])

    return qd.build(network, qd.tensor([1, 224, 224, 3], "float32"))
