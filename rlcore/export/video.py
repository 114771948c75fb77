"""Records a video of a snapshot's policy, on the episodes that its evaluation would begin with."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from rlcore.algorithms.agent import load_agent
from rlcore.core.errors import RLCoreError
from rlcore.core.protocols import Array, Decision, Policy
from rlcore.envs import catalog
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.experiment import ExperimentSpec
from rlcore.training import evaluation
from rlcore.training.evaluation import TaskResult

DEFAULT_FRAMES_PER_SECOND = 30
# A smaller picture, such as a grid of one pixel a cell, is enlarged.
SMALLEST_SIDE = 160
# VP9 plays in every browser, also in those built without patented codecs.
_ENCODER = {"crf": "34", "b": "0", "deadline": "realtime", "cpu-used": "8", "threads": "1"}


class CannotRender(RLCoreError):
    """The environment, or this machine, cannot render."""


def record_video(snapshot: SnapshotFile, spec: ExperimentSpec, target: Path, seed: int) -> list[TaskResult]:
    """Writes a WebM file of the evaluation that `spec` describes."""
    # pygame would otherwise look for a screen and a sound card.
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    agent, step, name = load_agent(snapshot), snapshot.manifest.step, spec.evaluation_env.env
    with closing(catalog.env_factory(spec.evaluation_env)()) as plain:
        metadata = plain.metadata
    if "rgb_array" not in metadata.get("render_modes", ()):
        raise CannotRender(f"{name} cannot render: it has no rgb_array among its render_modes.")
    env_args = spec.evaluation.env_args | {"render_mode": "rgb_array"}
    spec = spec.model_copy(
        update={"evaluation": spec.evaluation.model_copy(update={"envs": 1, "env_args": env_args})}
    )
    with ExitStack() as stack:
        with _rendering(name):
            envs = stack.enter_context(evaluation.evaluation_envs(agent, spec, seed, step))
        writer = stack.enter_context(closing(_VideoWriter(target, metadata.get("render_fps"))))

        class RenderingPolicy(Policy):
            def __init__(self, policy: Policy) -> None:
                self._policy = policy

            def __getattr__(self, name: str) -> Any:
                return getattr(self._policy, name)

            def act(self, observation: Array, memory: Array | None) -> Decision:
                with _rendering(name):
                    writer.add(envs.render())
                return self._policy.act(observation, memory)

        return list(evaluation.evaluate_on(envs, agent, spec, seed, step, RenderingPolicy))


@contextmanager
def _rendering(env: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300]
        hint = " With no screen, MuJoCo needs MUJOCO_GL=egl or osmesa." if "gl" in cause.lower() else ""
        raise CannotRender(f"{env} cannot be rendered here: {type(error).__name__}: {cause}{hint}") from error


class _VideoWriter:
    def __init__(self, target: Path, rate: float | None) -> None:
        self._file = av.open(str(target), "w", format="webm")
        self._stream: Any = self._file.add_stream(
            "libvpx-vp9", max(round(rate or DEFAULT_FRAMES_PER_SECOND), 1), _ENCODER
        )
        self._empty = True

    def add(self, image: Array) -> None:
        if (image := np.asarray(image)).dtype.kind == "f" and image.max() <= 1:
            image = 255 * image
        if (scale := -(-SMALLEST_SIDE // max(image.shape[:2]))) > 1:
            image = image.repeat(scale, axis=0).repeat(scale, axis=1)
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image, np.uint8), format="rgb24")
        if self._empty:
            self._stream.width, self._stream.height, self._empty = frame.width, frame.height, False
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        if not self._empty:
            self._file.mux(self._stream.encode())
        self._file.close()
