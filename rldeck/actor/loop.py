"""A remote actor's main loop: it runs episodes, writes them to disk, and switches policy between them."""

import itertools
import logging
import threading
import time
from typing import NamedTuple

import numpy as np

from rlcore.core.errors import RLCoreError
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData, columns
from rldeck.actor.folder import ActorFolder, CachedPolicy
from rldeck.actor.runner import PolicyRunner
from rldeck.actor.sync import ActorSync
from rldeck.errors import CommandError

log = logging.getLogger("rldeck")

# Well within the server's limits for one upload.
BATCH_BYTES, BATCH_EPISODES = 64 * 2**20, 1000
MAX_PENDING_BYTES = 2**30


class ActorOptions(NamedTuple):
    episodes: int | None
    noise: float
    evaluate_every: int
    sync_seconds: float
    seed: int | None


class RemoteActor:
    def __init__(
        self,
        policy_name: str,
        folder: ActorFolder,
        sync: ActorSync,
        runner: PolicyRunner,
        options: ActorOptions,
    ) -> None:
        self._policy_name, self._options = policy_name, options
        self._folder, self._sync, self._runner = folder, sync, runner
        self._batch: list[EpisodeData] = []
        self._batch_bytes, self._batch_started = 0, time.monotonic()
        self._sync_failure: BaseException | None = None
        self._backlog_full = False

    def run(self, stop: threading.Event) -> None:
        """Runs episodes until there are enough or `stop` is set. It sets `stop` itself when it ends."""
        self._sync.run_once()
        if not (policy := self._sync.latest_policy):
            raise CommandError(
                f"{self._sync.last_error} There is no cached copy of {self._policy_name} to fall back on."
            )
        if self._sync.last_error:
            log.warning("Using the cached copy of %s, which may be out of date.", self._policy_name)
        self._load(policy)
        sync_thread = threading.Thread(target=self._sync_loop, args=(stop,), daemon=True)
        sync_thread.start()
        try:
            self._rollout_loop(stop)
        finally:
            stop.set()
            self._flush()
            self._runner.close()
        sync_thread.join()
        if self._sync_failure:
            raise self._sync_failure
        self._sync.run_once()
        if pending := len(self._folder.pending_files()):
            log.warning(
                "%d episode file(s) remain in %s. The next `rldeck act` uploads them.",
                pending,
                self._folder.path,
            )
        if self._sync.refused_files:
            raise CommandError(f"The server refused some episodes. They are in {self._folder.refused}.")

    def _sync_loop(self, stop: threading.Event) -> None:
        try:
            while not stop.wait(self._options.sync_seconds):
                self._sync.run_once()
                pending_bytes = sum(file.stat().st_size for file in self._folder.pending_files())
                self._backlog_full = pending_bytes > MAX_PENDING_BYTES
        except Exception as error:
            self._sync_failure = error
            stop.set()

    def _rollout_loop(self, stop: threading.Event) -> None:
        options, last_tried = self._options, self._policy
        rng = np.random.default_rng(options.seed)
        for _ in range(options.episodes) if options.episodes else itertools.count():
            if self._backlog_full:
                log.warning(
                    "Over %d GiB of episodes are not yet uploaded. Pausing until they are.",
                    MAX_PENDING_BYTES // 2**30,
                )
                while self._backlog_full and not stop.wait(options.sync_seconds):
                    pass
            if stop.is_set():
                return
            if (latest := self._sync.latest_policy) and latest != last_tried:
                self._switch(last_tried := latest)
            # A version's first episode is an evaluation, so that every version has a score.
            evaluation = not options.noise or self._version_episodes % options.evaluate_every == 0
            episode = self._runner.run_episode(rng, 0 if evaluation else options.noise)
            self._version_episodes += 1
            self._add(episode._replace(tags={"policy_sha256": self._policy.sha256, "evaluation": evaluation}))

    def _switch(self, policy: CachedPolicy) -> None:
        self._flush()
        try:
            self._load(policy)
        except (RLCoreError, CommandError) as error:
            log.error(
                "Version %d cannot be loaded, so version %d stays. %s",
                policy.version,
                self._policy.version,
                error,
            )

    def _load(self, policy: CachedPolicy) -> None:
        self._runner.load(self._folder.policy_file(policy))
        self._folder.cache(policy)
        self._policy, self._version_episodes = policy, 0
        log.info("Running %s version %d, %s.", self._policy_name, policy.version, policy.sha256[:12])

    def _add(self, episode: EpisodeData) -> None:
        self._batch.append(episode)
        observations = columns(self._runner.agent.observation_space, episode.observations)
        self._batch_bytes += sum(values.nbytes for _, _, values in observations)
        # Each file costs the server a process. Were they to come faster than it takes them, the actor would
        # fall further behind for ever, so a slow server gets fewer and larger ones.
        due = time.monotonic() - self._batch_started >= self._options.sync_seconds and not self._sync.busy
        if due or self._batch_bytes >= BATCH_BYTES or len(self._batch) >= BATCH_EPISODES:
            self._flush()

    def _flush(self) -> None:
        """Writes the batch of episodes to a file, which the next sync uploads."""
        if batch := self._batch:
            agent, file = self._runner.agent, self._folder.new_episode_file()
            minari_files.write(file, "episodes", agent.observation_space, agent.action_space, batch)
            mean_return = np.mean([episode.rewards.sum() for episode in batch])
            log.info(
                "Version %d: %d episode(s), with a mean return of %.5g.",
                self._policy.version,
                len(batch),
                mean_return,
            )
        self._batch, self._batch_bytes, self._batch_started = [], 0, time.monotonic()
