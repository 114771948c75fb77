"""The training loop: it iterates the algorithm, evaluates and logs when due, and saves and restores."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from rlcore.algorithms import registry
from rlcore.algorithms.agent import Agent
from rlcore.algorithms.common.config import EpisodicConfig, EvolutionConfig
from rlcore.algorithms.common.experience_replay import BUFFER
from rlcore.core import global_rng
from rlcore.core.errors import DivergedError, RLCoreError, StepError
from rlcore.core.protocols import State
from rlcore.core.randomness import generator
from rlcore.data.datasets.offline import OfflineDataset
from rlcore.envs import catalog
from rlcore.envs.episode_info import zero_when_absent
from rlcore.envs.flat_env import StepOptions
from rlcore.envs.observations import ObservationBounds
from rlcore.envs.spaces import describe
from rlcore.envs.vector.make import make_vec_env
from rlcore.planning import requirements
from rlcore.planning.inputs import Inputs
from rlcore.snapshots import writer
from rlcore.snapshots.manifest import REPLAY, Description, Manifest
from rlcore.snapshots.reader import SnapshotFile
from rlcore.spec.plan import Plan
from rlcore.training import evaluation, runtime, warm_start
from rlcore.training.early_stopping import EarlyStopping
from rlcore.training.evaluation import env_processes
from rlcore.training.saving import Saver

log = logging.getLogger(__name__)

# `train/*` and `time/*` get at most one point in this many steps.
LOG_EVERY = 200


class Point(NamedTuple):
    name: str
    step: int
    value: float


class Report(NamedTuple):
    """What one iteration did. Until the next one is asked for, the run can be saved."""

    step: int
    points: list[Point]
    snapshot_due: bool
    score: float | None = None
    """The spec's `evaluation.score`, if it evaluated."""


class Training:
    def __init__(
        self,
        plan: Plan,
        snapshot: SnapshotFile | None = None,
        packages: str = "",
        inputs: Inputs | None = None,
    ) -> None:
        """`packages` names what was installed for a user's code, which an exact resume needs too.

        With no `inputs`, the spec's `dataset` and `start_from` are paths.
        """
        spec = plan.spec
        inputs = inputs or Inputs.named_in(spec)
        self.plan = plan
        global_rng.seed(plan.seed)
        config = registry.config_of(spec)
        env = catalog.inspect(spec)
        saved_runtime = snapshot.manifest.runtime if snapshot else None
        self.runtime = runtime.choose(plan, config, saved_runtime) | (
            {"packages": packages} if packages else {}
        )
        runtime.enter(self.runtime)
        compiled = self.runtime["execution"] == "compiled"
        self.agent = Agent(plan, env.observation_space, env.action_space, self.runtime["device"], compiled)
        self.approximate: list[str] = []
        """Why this run may differ from an uninterrupted one. Once there is a reason, it stays."""
        self._points: Counter[str] = Counter()
        self._episode_points: list[Point] = []
        self._on_episode: Callable[[list[Point]], None] | None = None
        self._zero_when_absent = zero_when_absent(spec.log_info)
        self._logged_step = self._next_due_step = 0
        self._earlier_seconds = 0.0
        self._early_stopping = EarlyStopping(spec.stopping)
        self._dataset = OfflineDataset(inputs.dataset, env) if spec.dataset else None
        if not snapshot:
            self._prepare(inputs)

        seeds = [generator(plan.seed, "environment", index) for index in range(config.n_envs)]
        limit = config.max_episode_length if isinstance(config, EpisodicConfig | EvolutionConfig) else None
        options = StepOptions(
            limit,
            own_returns=spec.returns == "own",
            log_info=spec.log_info,
            info_keys=self.agent.info_keys,
            dtype=self.agent.observation_dtype,
        )
        self._saver = Saver()
        with ExitStack() as cleanup:
            self._processes = cleanup.enter_context(env_processes(spec, config))
            self._envs = make_vec_env(
                spec.training_env,
                seeds,
                options,
                resumable=True,
                processes=self._processes,
                threads=spec.resources.cpus,
            )
            cleanup.callback(self._envs.close)
            if statistics := self.agent.wrapper_statistics:
                self._envs.load_statistics(statistics, frozen=False)
            bounds = ObservationBounds(env.observation_space, self._envs.observation.shape, warn=True)
            self._sampler = self.agent.sampler(self._envs, self._dataset, bounds)
            self._sampler.on_episode = self._log_episode
            self.runtime |= runtime.code_and_packages(spec)
            if snapshot:
                self._restore(snapshot)
            self._cleanup = cleanup.pop_all()
        self._saved_at = self._started_at = time.monotonic()
        self._rate_since = time.monotonic(), self.step

    def _prepare(self, inputs: Inputs) -> None:
        if inputs.start:
            warm_start.load_networks(SnapshotFile(inputs.start, "The snapshot of start_from"), self.agent)
        elif self._dataset and requirements.is_offline(type(self.agent.algorithm)):
            self._dataset.fit_normalizer(self.agent.normalizer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            self._saver.wait()

    @property
    def step(self) -> int:
        return self._sampler.steps_taken

    @property
    def finished(self) -> bool:
        return self.step >= self.plan.spec.steps or bool(self.stopped_early)

    @property
    def stopped_early(self) -> str:
        """The reason, if the spec's `stopping` has ended the run."""
        return self._early_stopping.reason if self.step < self.plan.spec.steps else ""

    def run(self, on_episode: Callable[[list[Point]], None] | None = None) -> Iterator[Report]:
        """`on_episode` gets each episode's points as it ends, and not the report of its whole iteration."""
        spec, self._on_episode = self.plan.spec, on_episode
        while not self.finished:
            before = self.step
            self._saver.poll()
            try:
                metrics = self.agent.iterate(self._sampler)
            except StepError as error:
                if self._episode_points:
                    yield Report(self.step, self._episode_points, snapshot_due=False)
                raise self._bad_step(f"At step {self.step + 1:,}", error) from error
            if self.step < self._next_due_step and not self._episode_points and self._nothing_due(metrics):
                yield Report(self.step, [], False)
                continue
            episode_points, self._episode_points = self._episode_points, []
            points = self._training_points(metrics)
            evaluating = spec.evaluation.episodes and self._due(before, spec.evaluation.every)
            intervals = spec.snapshots.every, spec.videos.every
            saving = any(self._due(before, every) for every in intervals) or self._long_unsaved()
            suspect = evaluating or saving or not math.isfinite(sum(metrics.values()))
            if suspect and not self._weights_are_finite():
                # The points that led here are the user's best clue.
                yield Report(self.step, episode_points + points, snapshot_due=False)
                raise self._diverged()
            evaluated, score = self._evaluate() if evaluating else ([], None)
            points += evaluated
            if evaluating or self._due(before, LOG_EVERY):
                points.append(Point("time/seconds", self.step, self._seconds()))
            self._points.update(point.name for point in points)
            self._next_due_step = self._first_due(LOG_EVERY, spec.evaluation.every, *intervals)
            yield Report(self.step, episode_points + points, saving or self.finished, score)

    def _log_episode(self, step: int, metrics: dict[str, float]) -> None:
        for name in self._zero_when_absent:
            if name not in metrics and self._points[f"episode/{name}"]:
                metrics[name] = 0.0
        points = [Point(f"episode/{name}", step, value) for name, value in metrics.items()]
        for point in points:
            self._points[point.name] += 1
        (self._on_episode or self._episode_points.extend)(points)

    def _bad_step(self, when: str, error: StepError) -> StepError:
        return StepError(f"{when}, the environment failed. {error}")

    def _nothing_due(self, metrics: dict[str, float]) -> bool:
        """Whether an iteration before the next due step leaves nothing to log, check or save."""
        return not (self._logs(metrics) or self._long_unsaved()) and math.isfinite(sum(metrics.values()))

    def _first_due(self, *intervals: int | None) -> int:
        return min(self.plan.spec.steps, *((self.step // every + 1) * every for every in intervals if every))

    def _logs(self, metrics: dict[str, float]) -> bool:
        logged = self._logged_step and self.step // LOG_EVERY == self._logged_step // LOG_EVERY
        return bool(metrics) and not logged

    def _due(self, before: int, every: int | None) -> bool:
        return self.finished or bool(every and self.step // every > before // every)

    def _seconds(self) -> float:
        """Of training and evaluating, without pauses and without work that a crash undid."""
        return self._earlier_seconds + time.monotonic() - self._started_at

    def _long_unsaved(self) -> bool:
        return 0 < 60 * self.plan.spec.snapshots.minutes <= time.monotonic() - self._saved_at

    def _training_points(self, metrics: dict[str, float]) -> list[Point]:
        if not self._logs(metrics):
            return []
        (since, step_then), self._rate_since = self._rate_since, (time.monotonic(), self.step)
        self._logged_step = self.step
        metrics = metrics | (self.agent.extensions.pop_metrics() if self.agent.extensions else {})
        return [
            *(Point(f"train/{name}", self.step, float(value)) for name, value in metrics.items()),
            Point("time/steps_per_second", self.step, (self.step - step_then) / (time.monotonic() - since)),
        ]

    def _evaluate(self) -> tuple[list[Point], float | None]:
        """The points, and the score."""
        spec = self.plan.spec
        self.agent.wrapper_statistics = self._envs.statistics()
        try:
            results = evaluation.evaluate_agent(self.agent, spec, self.plan.seed, self.step, self._processes)
        except StepError as error:
            raise self._bad_step(f"In the evaluation at step {self.step:,}", error) from error
        metrics = evaluation.eval_metrics(results, spec, evaluation.logged_names(self._points))
        if self.finished and (missing := [key for key in spec.log_info if key not in metrics]):
            log.warning("log_info: the last evaluation never had %s in its info.", ", ".join(missing))
        self._early_stopping.update(metrics["return"], score := evaluation.score_of(metrics, spec.evaluation))
        return [Point(f"eval/{name}", self.step, value) for name, value in metrics.items()], score

    def _weights_are_finite(self) -> bool:
        return all(weights.isfinite().all() for weights in self.agent.algorithm.networks.parameters())

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"The weights turned NaN or infinite by step {self.step:,}. Check the scale of the environment's "
            "rewards and observations, or fork an earlier snapshot with a lower learning rate."
        )

    def save(self, path: Path) -> Manifest:
        self._saver.wait()
        return writer.write_contents(path, self._contents())

    def save_soon(self, path: Path, on_saved: Callable[[], None]) -> None:
        """As `save`, but a large snapshot is written while training goes on, or at the latest on leaving."""
        self._saver.wait()
        self._saver.begin(path, self._contents(), on_saved)

    def finish_saving(self) -> None:
        self._saver.wait()

    def _contents(self) -> writer.Contents:
        if not self._weights_are_finite():
            raise self._diverged()
        algorithm = dict(self.agent.state.state_dict())
        description = Description(
            plan=self.plan,
            step=self.step,
            runtime=self.runtime,
            approximate=self.approximate,
            points=self._points,
        )
        sections = {
            "networks": algorithm.pop("networks"),
            "normalizer": self.agent.normalizer.state_dict(),
            "spaces": {
                "observation": describe(self.agent.observation_space),
                "action": describe(self.agent.action_space),
            },
            "wrappers": self._envs.statistics(),
            "algorithm": algorithm,
            "sampler": self._sampler.state_dict(),
            "loop": {
                "logged_step": self._logged_step,
                "seconds": self._seconds(),
                "watch": self._early_stopping.state_dict(),
                "dataset": self._dataset and self._dataset.digest,
                "global_rng": global_rng.state_dict(),
            },
        }
        if self.agent.extensions:
            sections["extensions"] = self.agent.extensions.state_dict()
        if BUFFER in (replay := _replay_in(algorithm)):
            sections[REPLAY] = replay.pop(BUFFER)
        self._saved_at = time.monotonic()
        return writer.Contents(description, sections)

    def _restore(self, snapshot: SnapshotFile) -> None:
        manifest, algorithm = snapshot.manifest, snapshot.section("algorithm")
        if REPLAY in manifest.sections:
            _replay_in(algorithm)[BUFFER] = snapshot.section(REPLAY)
        self.agent.state.load_state_dict(algorithm | {"networks": snapshot.section("networks")})
        self.agent.normalizer.load_state_dict(snapshot.section("normalizer"))
        loop = snapshot.section("loop")
        if self._dataset and loop["dataset"] != self._dataset.digest:
            raise RLCoreError(
                f"The dataset {self.plan.spec.dataset} no longer holds the episodes that this run began with."
            )
        self._logged_step, self._earlier_seconds = loop["logged_step"], loop.get("seconds", 0.0)
        if "watch" in loop:
            self._early_stopping.load_state_dict(loop["watch"])
        if manifest.plan != self.plan:
            # Whoever extends or forks a run wants it to go on.
            self._early_stopping.resume()
        self._points.update(manifest.points)
        reasons = runtime.differences(manifest.runtime, self.runtime)
        reasons += self._sampler.restore(snapshot.section("sampler"))
        if self.agent.extensions:
            reasons += self.agent.extensions.restore(snapshot.section("extensions"))
        if manifest.thinned:
            reasons.append(
                "the snapshot no longer had its replay buffer, so the policy first refilled it with "
                f"{_replay_in(algorithm)['size']:,} transitions, which are not counted as steps"
            )
        if "global_rng" in loop:
            global_rng.load_state_dict(loop["global_rng"])
        self.approximate = [
            *manifest.approximate,
            *(f"At step {self.step:,}, {reason}." for reason in reasons),
        ]


def _replay_in(algorithm: State) -> State:
    """The state of an `ExperienceReplay`, if the algorithm has one."""
    return replay if isinstance(replay := algorithm.get("replay"), dict) else {}
