"""All that goes through Optuna. A study is made anew from the trials each time, so it holds no state."""

import math
from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.importance import PedAnovaImportanceEvaluator

from webapp.sweeps.space import Axis, Values

GOOD_SHARE = 0.25
STARTUP_TRIALS = 5

Results = Sequence[tuple[Values, float]]
"""Each trial's values and its rank, where lower is better. Both methods look only at the order."""

optuna.logging.set_verbosity(optuna.logging.WARNING)


def at_random(axes: Sequence[Axis], seed: int, number: int) -> Values:
    """Random values, fixed by the sweep's seed and the trial's number."""
    return _ask(_study(optuna.samplers.RandomSampler(_seed(seed, number)), axes, ()), axes)


def by_tpe(axes: Sequence[Axis], seed: int, results: Results, count: int) -> list[Values]:
    if len(results) < STARTUP_TRIALS:
        return [at_random(axes, seed, len(results) + index) for index in range(count)]
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=STARTUP_TRIALS,
        seed=_seed(seed, len(results)),
        multivariate=True,
        # Those of one batch keep away from one another.
        constant_liar=True,
    )
    study = _study(sampler, axes, results)
    return [_ask(study, axes) for _ in range(count)]


def importances(axes: Sequence[Axis], results: Results) -> dict[str, float]:
    """PED-ANOVA importances, which sum to 1: how much each axis sets the best quarter of the trials apart."""
    evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
    study = _study(optuna.samplers.RandomSampler(), axes, results)
    return dict(optuna.importance.get_param_importances(study, evaluator=evaluator))


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def _study(sampler: optuna.samplers.BaseSampler, axes: Sequence[Axis], results: Results) -> optuna.Study:
    study, distributions = optuna.create_study(sampler=sampler), _distributions(axes)
    for values, rank in results:
        study.enqueue_trial(
            {
                axis.key: values[axis.key] if axis.range else axis.choices.index(values[axis.key])
                for axis in axes
            }
        )
        study.tell(study.ask(distributions), rank)
    return study


def _ask(study: optuna.Study, axes: Sequence[Axis]) -> Values:
    drawn = study.ask(_distributions(axes)).params
    return {
        axis.key: axis.range.nearest(drawn[axis.key]) if axis.range else axis.choices[drawn[axis.key]]
        for axis in axes
    }


def _distributions(axes: Sequence[Axis]) -> dict[str, BaseDistribution]:
    """The axes' distributions, sorted by key so that the order of typing changes no proposal."""
    return {axis.key: _distribution(axis) for axis in sorted(axes, key=lambda axis: axis.key)}


def _distribution(axis: Axis) -> BaseDistribution:
    if not (bounds := axis.range):
        # By index, since a choice may be a list.
        return CategoricalDistribution(range(len(axis.choices)))
    if bounds.integer:
        return IntDistribution(math.ceil(bounds.low), math.floor(bounds.high), log=bounds.log)
    return FloatDistribution(bounds.low, bounds.high, log=bounds.log)
