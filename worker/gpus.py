"""Proves each GPU with a kernel in a throwaway trainer, and says how to mend those that fail."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from webapp.workers.inventory import Gpu
from worker import nvml
from worker.fork_client import ForkClient
from worker.trainer import messages
from worker.trainer.messages import Capabilities

TIMEOUT_SECONDS = 120
# The first driver for each major version of CUDA, on Linux.
FIRST_DRIVER = {12: 525, 13: 580}
# Torch's builds for CUDA 12.6 have kernels from Maxwell to Hopper. Its later ones begin with Turing.
OLDEST_KERNELS, OLDEST_IN_NEWER_BUILDS, NEWEST_IN_OLDER_BUILD = (5, 0), (7, 5), (9, 0)


def working_gpus(fork_client: ForkClient) -> tuple[list[Gpu], list[str]]:
    """The GPUs to offer, and the cause and the remedy for each of the others."""
    devices, problems = nvml.our_devices()
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(partial(_try_kernel, fork_client), devices))
    gpus = []
    for device, result in zip(devices, results, strict=True):
        if isinstance(result, str):
            cause = explain(device, nvml.driver(), fork_client.capabilities, result)
            problems.append(f"{device.name} ({device.uuid[:12]}) is not used. {cause}")
        else:
            # CUDA's own answers, as NVML may not tell the memory, and runs record this name.
            gpus.append(Gpu(uuid=device.uuid, name=result.name, memory=result.memory))
    return gpus, problems


def _try_kernel(fork_client: ForkClient, device: nvml.Device) -> messages.GpuWorks | str:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with fork_client.start_trainer() as trainer:
        trainer.send(messages.TryGpuCommand(code=None, trusted=False, gpu=device.uuid))
        while not trainer.ended:
            for message in trainer.receive(1):
                if isinstance(message, messages.GpuWorks):
                    return message
                if isinstance(message, messages.Failed):
                    return message.error
            if time.monotonic() > deadline:
                return f"It did not end within {TIMEOUT_SECONDS} s"
        return f"Its process ended with code {trainer.exit_code}"


def explain(device: nvml.Device, driver: nvml.Driver | None, build: Capabilities, error: str) -> str:
    version, capability = build.runtime["torch"].partition("+")[0], device.compute_capability

    def install(cuda: str) -> str:
        index = f"https://download.pytorch.org/whl/{cuda}"
        return f"pip install --force-reinstall torch=={version} --index-url {index}"

    if capability and capability < OLDEST_KERNELS:
        return f"Its compute capability is {_dotted(capability)}, for which torch has no kernels."
    is_old = bool(capability and capability < OLDEST_IN_NEWER_BUILDS)
    has_old_driver = bool(driver and driver.cuda_major < 13)
    fitting = install("cu126" if is_old or has_old_driver else "cu130")
    if not build.cuda:
        return f"This torch is built without CUDA. Install another: {fitting}"
    major = int(build.cuda.partition(".")[0])
    if driver and driver.cuda_major < major:
        cause = f"Driver {driver.version} is too old for this torch's CUDA {build.cuda}."
        update = f"Update it to {FIRST_DRIVER[major]} or newer" if major in FIRST_DRIVER else "Update it"
        if driver.cuda_major < 12 or (capability and capability > NEWEST_IN_OLDER_BUILD):
            return f"{cause} {update}."
        return f"{cause} {'Install' if is_old else f'{update}, or install'} another torch: {fitting}"
    if capability and "no kernel image" in error:
        cause = f"This torch has no kernels for its compute capability, {_dotted(capability)}."
        return f"{cause} Install another: {install('cu126' if is_old else 'cu130')}"
    return f"A test kernel failed. {error.rstrip('.')}."


def _dotted(capability: tuple[int, int]) -> str:
    return "{}.{}".format(*capability)
