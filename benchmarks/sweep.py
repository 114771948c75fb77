"""Runs the example sweep on a real install, and reports its baseline, its best trial and its cost."""

import argparse
from collections.abc import Iterable
from contextlib import closing

from benchmarks.measuring import describe_machine, print_row
from rlcore.spec import text
from rldeck import Client
from tests.rig.processes import ROOT
from tests.rig.stack import Stack
from webapp.analysis.estimates import interquartile_mean

EXAMPLE = ROOT / "examples/sweep-ppo-cartpole.yaml"


def _iqm(scores: Iterable[float | None]) -> str:
    return f"{interquartile_mean([score for score in scores if score is not None]):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="Seeds of the sweep's sampler.")
    options, spec = parser.parse_args(), text.read_file(EXAMPLE)
    print(f"Measured on {describe_machine()}.\n")
    with closing(Stack(variables={})) as stack, Client(stack.url, stack.api.token) as client:
        stack.start_worker("one", 2)
        baseline = client.wait(client.submit(spec | {"sweep": None}))
        training = _iqm(float(client.metric(run, "episode/return").values[-20:].mean()) for run in baseline)
        evaluation = _iqm(run.eval_return for run in baseline)
        print(f"The initial hyperparameters score {training}, and {evaluation} in evaluation.\n")
        print_row(
            "Sweep seed",
            "Best trial",
            "On 10 fresh seeds",
            "In evaluation",
            "Steps",
            "Of unpruned",
            "Hyperparameters",
        )
        print_row(*["--:"] * 6, "---")
        for seed in options.seeds:
            text.assign(spec, "sweep.seed", seed)
            sweep = client.wait_for_sweep(client.submit_sweep(spec))
            best = sweep.best[0]
            fresh = client.wait_for_sweep(client.confirm_best(sweep)).confirmations[0].model_dump()
            print_row(
                seed,
                f"{best.score:.0f}",
                "{score:.0f} ({low:.0f} to {high:.0f})".format(**fresh),
                _iqm(run.eval_return for run in client.runs(experiment=fresh["experiment"])),
                f"{sweep.steps_taken:,}",
                f"{sweep.steps_taken / (sweep.unpruned_steps or 1):.0%}",
                ", ".join(f"{key.removeprefix('params.')} {value:.3g}" for key, value in best.values.items()),
            )


if __name__ == "__main__":
    main()
