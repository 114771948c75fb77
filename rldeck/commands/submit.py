"""`rldeck submit`."""

import sys
from pathlib import Path
from typing import Any

from rlcore.core.errors import spec_error, suggestion
from rlcore.spec import own_code, text
from rldeck import zoo
from rldeck.client import Client
from rldeck.commands import output, watching
from rldeck.replies import Experiment, Sweep, SweepSize


def read(
    client: Client, file: Path, algorithm: str | None, env: str | None, overrides: list[str]
) -> dict[str, Any]:
    spec = text.read_file(file)
    if zoo.is_zoo_file(spec):
        spec = _from_zoo(client, spec, (algorithm or file.stem).strip().lower(), env)
    else:
        for key, value in {"algorithm": algorithm, "env": env}.items():
            if value:
                text.assign(spec, key, value)
    text.apply_overrides(spec, overrides)
    return spec


def _from_zoo(client: Client, data: dict[str, Any], algorithm: str, env: str | None) -> dict[str, Any]:
    known = {own["name"]: own["params"]["properties"] for own in client.algorithms()}
    algorithm = zoo.OUR_NAMES.get(algorithm, algorithm)
    if algorithm not in known:
        raise spec_error(
            "", f"A zoo file needs --algorithm, and {algorithm} is none. {suggestion(algorithm, known)}"
        )
    if not env:
        raise spec_error("", "A zoo file has settings for many environments. Choose one with --env.")
    spec, unhonoured = zoo.translate(data, algorithm, env, known[algorithm])
    for key, cause in unhonoured.items():
        print(output.harmless(f"Not honoured: {key}. {cause}"), file=sys.stderr)
    return spec


def rehearse(client: Client, spec: dict[str, Any], as_json: bool) -> None:
    if "sweep" in own_code.lowercase_keys(spec):
        size = client.sweep_size(spec)
        if as_json:
            output.print_json(size)
        else:
            print(_in_words(size))
    elif as_json:
        output.print_json(client.check(spec))
    else:
        print(text.to_yaml(client.check(spec)["spec"]), end="")


def launch(client: Client, spec: dict[str, Any], wait: bool, as_json: bool) -> None:
    if "sweep" in own_code.lowercase_keys(spec):
        print(_in_words(client.sweep_size(spec)), file=sys.stderr)
        announce(client, client.submit_sweep(spec), wait, as_json)
    else:
        announce(client, client.submit(spec), wait, as_json)


def announce(client: Client, launched: Experiment | Sweep, wait: bool, as_json: bool) -> None:
    if as_json:
        output.print_json(launched)
    elif isinstance(launched, Sweep):
        print(f"Started the sweep: {client.url}/sweeps/{launched.id}", flush=True)
    else:
        count = len(launched.runs)
        print(f"Queued {count} run{'s' * (count > 1)}: {client.url}/experiments/{launched.id}", flush=True)
    if wait:
        ended = watching.follow(client, launched, through_pauses=True)
        if isinstance(ended, Sweep) and not as_json:
            output.print_sweep(ended)
        watching.demand_success(ended)


def _in_words(size: SweepSize) -> str:
    steps = f", {size.steps:,} steps" if size.steps else ""
    unpruned = (
        f" With no halving they would take {size.unpruned_steps:,}."
        if size.steps != size.unpruned_steps
        else ""
    )
    left_out = "".join(f"\nLeft out: {cause}" for cause in size.skipped)
    return output.harmless(f"{size.trials:,} trials, {size.runs:,} runs{steps}.{unpruned}{left_out}")
