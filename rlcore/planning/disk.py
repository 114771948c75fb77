"""How much storage a run's snapshots take, worked out from its spec. Compression is left out of account."""

import sys
from typing import NamedTuple

from rlcore.algorithms import registry
from rlcore.algorithms.common.config import EvolutionConfig, OffPolicyConfig
from rlcore.planning.needs import transition_bytes, weight_count
from rlcore.snapshots.thinning import KEPT_FOR_RESUMING, MIN_REPLAY_BYTES
from rlcore.spec.experiment import ExperimentSpec

SMALLEST_SNAPSHOT_BYTES = 20_000
# The count leaves out convolutions, biases and the last layer.
UNCOUNTED_WEIGHTS = 1.1
# A weight with Adam's two moments, and with a target as well.
TRAINED, WITH_TARGET = 12, 16


class DiskNeeds(NamedTuple):
    at_most: int
    """For the snapshots that the steps call for."""
    per_hour: int
    """For those that `snapshots.minutes` adds."""


def replay_bytes(spec: ExperimentSpec, steps: int) -> int:
    config = registry.config_of(spec)
    return config.transitions_held(steps) * transition_bytes(spec) if hasattr(config, "buffer_size") else 0


def can_be_thinned(spec: ExperimentSpec) -> bool:
    """Whether it has a replay buffer that may grow large, and that a fork knows how to refill."""
    refills = isinstance(registry.config_of(spec), OffPolicyConfig)
    return refills and replay_bytes(spec, sys.maxsize) > MIN_REPLAY_BYTES


def disk_needs(spec: ExperimentSpec) -> DiskNeeds:
    policy, replay = spec.snapshots, replay_bytes(spec, spec.steps)
    thin = SMALLEST_SNAPSHOT_BYTES + int(UNCOUNTED_WEIGHTS * weight_count(spec) * _bytes_per_weight(spec))
    thinned = policy.replay == "newest" and replay > MIN_REPLAY_BYTES
    each = thin if thinned else thin + replay
    share = 1 if policy.keep == "all" else 1 / policy.keep if isinstance(policy.keep, int) else 0
    saved = 1 + sum((spec.steps - 1) // every for every in (policy.every, spec.videos.every) if every)
    # The newest ones, and one that is being written.
    whole = KEPT_FOR_RESUMING + 1 if policy.minutes else min(KEPT_FOR_RESUMING + 1, saved)
    older = max(saved - whole, 0)
    kept = min(int(older * share) + policy.keep_best, older)
    per_hour = 60 / policy.minutes * share * each if policy.minutes else 0
    return DiskNeeds(whole * (thin + replay) + kept * each, int(per_hour))


def _bytes_per_weight(spec: ExperimentSpec) -> int:
    config = registry.config_of(spec)
    if isinstance(config, EvolutionConfig):
        return WITH_TARGET
    if not isinstance(config, OffPolicyConfig):
        return 2 * TRAINED
    has_actor = not hasattr(config, "exploration_final_eps")
    return WITH_TARGET * (1 + has_actor * int(getattr(config, "n_critics", 2)))
