"""The example sweep on a real install: what poor settings score, what it finds, and the steps it takes."""

import argparse
from contextlib import closing

from benchmarks.measuring import row
from rlcore.spec import text
from rldeck import Client
from tests.rig.processes import ROOT
from tests.rig.stack import Stack
from webapp.analysis.estimates import interquartile_mean

EXAMPLE = ROOT / "examples/sweep-ppo-cartpole.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="Of the sweep's proposals.")
    spec = text.read_file(EXAMPLE)
    with closing(Stack(variables={})) as stack, Client(stack.url, stack.api.token) as client:
        stack.start_worker("one", 2)
        poor = client.wait(client.submit(spec | {"sweep": None}))
        print(f"The poor settings score {interquartile_mean([run.eval_return or 0 for run in poor]):.0f}.\n")
        row("Sweep seed", "Best trial", "On 10 fresh seeds", "Steps", "Of unpruned", "Settings")
        row(*["--:"] * 5, "---")
        for seed in parser.parse_args().seeds:
            text.assign(spec, "sweep.seed", seed)
            sweep = client.wait_for_sweep(client.submit_sweep(spec))
            best = sweep.best[0]
            fresh = client.wait_for_sweep(client.confirm_best(sweep)).confirmations[0].model_dump()
            row(
                seed,
                f"{best.score:.0f}",
                "{score:.0f} ({low:.0f} to {high:.0f})".format(**fresh),
                f"{sweep.steps_taken:,}",
                f"{sweep.steps_taken / (sweep.unpruned_steps or 1):.0%}",
                ", ".join(f"{key.removeprefix('params.')} {value:.3g}" for key, value in best.values.items()),
            )


if __name__ == "__main__":
    main()
