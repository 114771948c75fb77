"""A plugin under which each GPU's test kernel does what the GPU's UUID says."""

import os
import signal
from types import SimpleNamespace

import torch

assert os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] == "1"
_ones = torch.ones


def ones(*shape, device):
    match os.environ["CUDA_VISIBLE_DEVICES"].partition("-")[2]:
        case "volta":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "wrong":
            return 2 * _ones(shape)
    return _ones(shape)


torch.ones = ones
torch.cuda.get_device_properties = lambda _: SimpleNamespace(name="Pretended", total_memory=2**33)
