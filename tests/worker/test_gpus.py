import os
from contextlib import closing

import pynvml
import pytest

from tests.rig.nvml import Card, functions
from tests.rig.processes import ROOT
from tests.training import tiny_spec
from webapp.operations import doctor
from webapp.workers.inventory import Gpu, GpuUsage
from webapp.workers.models import Worker
from worker import gpus, nvml
from worker.context import GpuMemory
from worker.fork_client import ForkClient
from worker.trainer.messages import Capabilities

GB = 2**30
NO_PERMISSION, NOT_SUPPORTED = pynvml.NVML_ERROR_NO_PERMISSION, pynvml.NVML_ERROR_NOT_SUPPORTED
LOST = pynvml.NVML_ERROR_GPU_IS_LOST


@pytest.fixture
def machine(monkeypatch):
    """Gives a function that sets the machine's cards and variables."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
        monkeypatch.delenv(name)

    def set_up(*cards, **variables):
        for name, function in functions(list(cards)).items():
            assert hasattr(pynvml, name)
            monkeypatch.setattr(pynvml, name, function)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_up


def letters():
    return "".join(device.uuid[4] for device in nvml.our_devices()[0])


@pytest.mark.parametrize(
    ("visible", "kept"),
    [
        *[(None, "abxy"), ("", ""), ("-1", ""), ("NoDevFiles", "")],
        *[("1, 0", "ba"), ("GPU-b", "b"), ("2", "xy"), ("GPU-c", "xy"), ("MIG-y1", "y"), ("MIG-z1", "z")],
    ],
)
def test_a_worker_offers_only_the_gpus_and_slices_that_it_was_given(visible, kept, machine):
    variables = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    machine(Card("GPU-a1"), Card("GPU-b1"), Card("GPU-c1", ("MIG-x1", "MIG-y1")), **variables)
    assert (letters(), nvml.our_devices()[1]) == (kept, [])


@pytest.mark.parametrize(
    ("seen", "variables", "kept"),
    [
        ("abc", {}, ""),
        ("abc", {"SLURM_JOB_GPUS": "2"}, "c"),
        ("abc", {"SLURM_JOB_GPUS": "1,2", "SLURM_STEP_GPUS": "1"}, "b"),
        ("c", {"SLURM_JOB_GPUS": "2"}, "c"),
        ("c", {"SLURM_JOB_GPUS": "2", "CUDA_VISIBLE_DEVICES": "0"}, "c"),
        ("abc", {"CUDA_VISIBLE_DEVICES": "0,1"}, "ab"),
    ],
)
def test_a_slurm_job_offers_no_gpu_of_another_job(seen, variables, kept, machine):
    machine(*(Card(f"GPU-{letter}1") for letter in seen))
    assert letters() == seen
    machine(*(Card(f"GPU-{letter}1") for letter in seen), SLURM_JOB_ID="7", **variables)
    assert letters() == kept


def test_gpus_that_are_denied_lost_or_misnamed_leave_the_others(machine):
    denied, lost = (Card("GPU-x", errors=(("Handle", code),)) for code in (NO_PERMISSION, LOST))
    machine(denied, Card("GPU-a"), lost, CUDA_VISIBLE_DEVICES="0,7")
    assert letters() == "a"
    first, second = nvml.our_devices()[1]
    assert first.startswith("GPU 2 does not answer: GPU is lost.")
    assert second.startswith("CUDA_VISIBLE_DEVICES names 7,")


@pytest.mark.parametrize(
    ("code", "said"),
    [(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, 0), (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, 1)],
)
def test_a_broken_driver_is_reported_and_a_missing_one_is_not(code, said, machine, monkeypatch):
    def fail():
        raise pynvml.NVMLError(code)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    devices, problems = nvml.our_devices()
    assert (devices, len(problems)) == ([], said)


@pytest.mark.parametrize(("code", "foreign"), [(NO_PERMISSION, 0), (NOT_SUPPORTED, 0), (LOST, 24 * GB)])
def test_only_a_lost_gpu_counts_as_full_when_its_memory_is_not_told(code, foreign, machine):
    unanswered = ("MemoryInfo", "UtilizationRates", "Name", "CudaComputeCapability", "MaxMigDeviceCount")
    machine(Card("GPU-a", errors=tuple((name, code) for name in unanswered)))
    assert letters() == "a"
    assert nvml.usage(Gpu(uuid="GPU-a", name="", memory=24 * GB), [GB]).foreign_memory == foreign


def test_a_scripts_memory_counts_once(machine):
    machine(Card("GPU-a", used=int(11.5 * GB)))
    gpu, script = Gpu(uuid="GPU-a", name="", memory=24 * GB), GpuMemory("GPU-a", script_share=0.5)
    assert nvml.usage(gpu, [script.held_bytes(gpu.memory)]) == GpuUsage(busy_percent=40, memory=11.5 * GB)
    assert (
        nvml.usage(gpu, [script._replace(script_share=0.25).held_bytes(gpu.memory)]).foreign_memory
        == 5.5 * GB
    )


NO_KERNEL = "CUDA error: no kernel image is available"


@pytest.mark.parametrize(
    ("built_for", "driver", "capability", "error", "words", "build"),
    [
        ("", ("580.65", 13), (9, 0), "", "built without CUDA", "cu130"),
        ("", ("550.54", 12), (9, 0), "", "built without CUDA", "cu126"),
        (
            "13.0",
            ("550.54", 12),
            (8, 0),
            "",
            "550.54 is too old for this torch's CUDA 13.0. Update it to 580",
            "cu126",
        ),
        ("13.0", ("550.54", 12), (7, 0), "", "CUDA 13.0. Install another torch", "cu126"),
        ("13.0", ("570.10", 12), (12, 0), "", "Update it to 580 or newer.", ""),
        ("12.6", ("470.82", 11), (8, 0), "", "Update it to 525 or newer.", ""),
        ("13.0", ("580.65", 13), (7, 0), NO_KERNEL, "no kernels for its compute capability, 7.0", "cu126"),
        ("12.6", ("580.65", 13), (12, 0), NO_KERNEL, "no kernels for its compute capability, 12.0", "cu130"),
        ("12.6", ("470.82", 11), (3, 7), NO_KERNEL, "3.7, for which torch has no kernels", ""),
        ("13.0", None, None, "CUDA error: device busy", "A test kernel failed. CUDA error: device busy.", ""),
    ],
)
def test_a_gpu_that_fails_gets_its_cause_and_remedy(built_for, driver, capability, error, words, build):
    torch = Capabilities(runtime={"torch": "2.11.0+x"}, compiler=True, cuda=built_for, algorithms=[], envs=[])
    device = nvml.Device("GPU-a", "A", compute_capability=capability)
    said = gpus.explain(device, driver and nvml.Driver(*driver), torch, error)
    assert words in said
    assert said.partition("torch==2.11.0 --index-url https://download.pytorch.org/whl/")[2] == build


def test_only_gpus_that_run_a_kernel_are_offered(machine):
    cards = [Card("GPU-good"), Card("GPU-volta", capability=(7, 0)), Card("GPU-crash"), Card("GPU-wrong")]
    machine(*cards, RLDECK_PLUGINS="tests.worker.pretended_gpus", PYTHONPATH=str(ROOT))
    with closing(ForkClient([])) as fork_client:
        fork_client.capabilities.cuda = "13.0"
        offered, (volta, crash, wrong) = gpus.working_gpus(fork_client)
    assert offered == [Gpu(uuid="GPU-good", name="Pretended", memory=8 * GB)]
    assert volta.startswith("Card v (GPU-volta) is not used. This torch has no kernels")
    assert crash.endswith("Its process ended with code -9.")
    assert wrong.endswith("A sum that should be 512 came out as 2048.0.")


def test_the_workers_page_and_the_doctor_give_the_problem(admin_client, db):
    problem = "<b>V100</b> is not used."
    Worker.objects.create(name="one", slots=1, inventory={"cpus": 1, "memory": GB, "gpu_problems": [problem]})
    assert "&lt;b&gt;V100&lt;/b&gt; is not used." in admin_client.get("/workers").text
    assert ("warning", f"one: {problem}") in doctor._workers()


@pytest.mark.cuda
def test_runs_share_a_gpu_and_one_that_outgrows_its_share_is_told(stack, api):
    (worker,) = stack.online("main")
    assert worker["inventory"]["gpus"]
    spec = tiny_spec(resources={"device": "cuda", "gpu_share": 0.5})
    first, second = api.submit(spec), api.submit(spec)
    assert api.outcome(first) == api.outcome(second)
    assert api.run(first)["runtime"]["device"] == "cuda"
    greedy = api.submit(
        tiny_spec(params={"net_arch": [8192] * 4}, resources={"device": "cuda", "gpu_share": 0.001})
    )
    assert "outgrew its share" in api.wait(greedy, "failed")["error"]
