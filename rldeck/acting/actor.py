"""The loop: play an episode, put it by, and switch policy between episodes."""

import itertools
import logging
import threading
import time
from typing import NamedTuple

import numpy as np

from rlcore.core.errors import RLCoreError
from rlcore.data.datasets import minari_files
from rlcore.data.datasets.episodes import EpisodeData, columns
from rlcore.export.dataset import play_episode
from rldeck.acting.home import Held, Home
from rldeck.acting.link import Link
from rldeck.acting.stage import Stage
from rldeck.errors import CommandError

log = logging.getLogger("rldeck")

# Well within what the server takes at once.
BATCH_BYTES, BATCH_EPISODES = 64 * 2**20, 1000
MOST_WAITING_BYTES = 2**30


class Manner(NamedTuple):
    episodes: int | None
    noise: float
    evaluate_every: int
    seconds: float
    """Between exchanges with the server."""
    seed: int | None


class Actor:
    def __init__(self, name: str, home: Home, link: Link, stage: Stage, manner: Manner) -> None:
        self._name, self._home, self._link, self._stage, self._manner = name, home, link, stage, manner
        self._batch: list[EpisodeData] = []
        self._batch_bytes, self._batch_began = 0, time.monotonic()
        self._failure: BaseException | None = None
        self._full = False

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set, which it also does itself."""
        self._link.exchange()
        if not (held := self._link.newest):
            raise CommandError(
                f"{self._link.trouble} There is no checked copy of {self._name} here, so nothing is played."
            )
        if self._link.trouble:
            log.warning("It uses its checked copy of %s, which may be out of date.", self._name)
        self._load(held)
        courier = threading.Thread(target=self._keep_exchanging, args=(stop,), daemon=True)
        courier.start()
        try:
            self._play(stop)
        finally:
            stop.set()
            self._put_by()
            self._stage.close()
        courier.join()
        if self._failure:
            raise self._failure
        self._link.exchange()
        if waiting := len(self._home.waiting()):
            log.warning(
                "%d file(s) of episodes wait in %s. The next run sends them.", waiting, self._home.path
            )
        if self._link.refusals:
            raise CommandError(f"The server refused some episodes. They are in {self._home.refused}.")

    def _keep_exchanging(self, stop: threading.Event) -> None:
        try:
            while not stop.wait(self._manner.seconds):
                self._link.exchange()
                self._full = sum(file.stat().st_size for file in self._home.waiting()) > MOST_WAITING_BYTES
        except Exception as error:
            self._failure = error
            stop.set()

    def _play(self, stop: threading.Event) -> None:
        manner, stage, rng, tried = (
            self._manner,
            self._stage,
            np.random.default_rng(self._manner.seed),
            self._held,
        )
        for _ in range(manner.episodes) if manner.episodes else itertools.count():
            if self._full:
                log.warning(
                    "Over %d GiB of episodes wait, so it rests until they are sent.",
                    MOST_WAITING_BYTES // 2**30,
                )
                while self._full and not stop.wait(manner.seconds):
                    pass
            if stop.is_set():
                return
            if (newest := self._link.newest) and newest != tried:
                self._switch(tried := newest)
            # The first of a version too, so that each is scored.
            evaluation = not manner.noise or self._played % manner.evaluate_every == 0
            episode = play_episode(
                stage.agent, stage.env, rng, 0 if evaluation else manner.noise, stage.max_length
            )
            self._played += 1
            self._add(episode._replace(tags={"policy_sha256": self._held.sha256, "evaluation": evaluation}))

    def _switch(self, held: Held) -> None:
        self._put_by()
        try:
            self._load(held)
        except (RLCoreError, CommandError) as error:
            log.error(
                "Version %d cannot be played, so version %d stays. %s",
                held.version,
                self._held.version,
                error,
            )

    def _load(self, held: Held) -> None:
        self._stage.load(self._home.file_of(held))
        self._home.keep(held)
        self._held, self._played = held, 0
        log.info("Playing %s version %d, %s.", self._name, held.version, held.sha256[:12])

    def _add(self, episode: EpisodeData) -> None:
        self._batch.append(episode)
        seen = columns(self._stage.agent.observation_space, episode.observations)
        self._batch_bytes += sum(values.nbytes for _, _, values in seen)
        old = time.monotonic() - self._batch_began >= self._manner.seconds
        if old or self._batch_bytes >= BATCH_BYTES or len(self._batch) >= BATCH_EPISODES:
            self._put_by()

    def _put_by(self) -> None:
        if batch := self._batch:
            agent = self._stage.agent
            minari_files.write(
                self._home.new_batch(), "episodes", agent.observation_space, agent.action_space, batch
            )
            mean = np.mean([episode.rewards.sum() for episode in batch])
            log.info(
                "Version %d: %d episode(s), with a mean return of %.5g.", self._held.version, len(batch), mean
            )
        self._batch, self._batch_bytes, self._batch_began = [], 0, time.monotonic()
