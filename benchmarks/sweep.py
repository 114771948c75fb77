"""The example sweep on a real install: what poor settings score, what it finds, and the steps it takes."""

import argparse
from collections.abc import Iterable
from contextlib import closing

from benchmarks.measuring import row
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
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="Of the sweep's proposals.")
    spec = text.read_file(EXAMPLE)
    with closing(Stack(variables={})) as stack, Client(stack.url, stack.api.token) as client:
        stack.start_worker("one", 2)
        poor = client.wait(client.submit(spec | {"sweep": None}))
        training = _iqm(float(client.metric(run, "episode/return").values[-20:].mean()) for run in poor)
        evaluation = _iqm(run.eval_return for run in poor)
        print(f"The poor settings score {training}, and {evaluation} in evaluation.\n")
        row(
            "Sweep seed",
            "Best trial",
            "On 10 fresh seeds",
            "In evaluation",
            "Steps",
            "Of unpruned",
            "Settings",
        )
        row(*["--:"] * 6, "---")
        for seed in parser.parse_args().seeds:
            text.assign(spec, "sweep.seed", seed)
            sweep = client.wait_for_sweep(client.submit_sweep(spec))
            best = sweep.best[0]
            fresh = client.wait_for_sweep(client.confirm_best(sweep)).confirmations[0].model_dump()
            row(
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
