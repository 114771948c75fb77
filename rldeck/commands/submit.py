"""`rldeck submit`: reads a spec or a zoo file, and queues it."""

import sys
from pathlib import Path
from typing import Any

from rlcore.core.errors import spec_error, suggestion
from rlcore.spec import own_code, text
from rldeck import zoo
from rldeck.client import Client
from rldeck.commands import benchmark_status, output, watch
from rldeck.replies import Experiment, Sweep, SweepSize


def load_spec(
    client: Client, file: Path, algorithm: str | None, env: str | None, overrides: list[str]
) -> dict[str, Any]:
    if zoo.is_saved_config(file):
        entry, arguments = zoo.read_saved_config(file)
        env, algorithm = env or arguments.get("env"), algorithm or arguments.get("algo")
        spec = {str(env): entry}
    else:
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
    schemas = {entry["name"]: entry["params"]["properties"] for entry in client.algorithms()}
    algorithm = zoo.ALGORITHM_NAMES.get(algorithm, algorithm)
    if algorithm not in schemas:
        raise spec_error(
            "", f"A zoo file needs --algorithm, and {algorithm} is not one. {suggestion(algorithm, schemas)}"
        )
    if not env:
        raise spec_error("", "A zoo file has hyperparameters for many environments. Choose one with --env.")
    spec, unsupported = zoo.translate(data, algorithm, env, schemas[algorithm])
    for key, reason in unsupported.items():
        print(output.sanitize(f"Not supported: {key}. {reason}"), file=sys.stderr)
    return spec


def dry_run(client: Client, spec: dict[str, Any], as_json: bool) -> None:
    if "benchmark" in own_code.lowercase_keys(spec):
        checked = client.benchmarks.check(spec)
        if as_json:
            output.print_json(checked)
        else:
            print(_describe_benchmark(checked))
    elif "sweep" in own_code.lowercase_keys(spec):
        size = client.sweep_size(spec)
        if as_json:
            output.print_json(size)
        else:
            print(_describe_size(size))
    elif as_json:
        output.print_json(client.check(spec))
    else:
        checked = client.check(spec)
        _warn(checked["warnings"])
        print(text.to_yaml(checked["spec"]), end="")


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(output.sanitize(f"Warning: {warning}"), file=sys.stderr)


def launch(client: Client, spec: dict[str, Any], wait: bool, as_json: bool) -> None:
    if "benchmark" in own_code.lowercase_keys(spec):
        print(_describe_benchmark(client.benchmarks.check(spec)), file=sys.stderr)
        benchmark = client.benchmarks.submit(spec)
        if not as_json:
            print(f"Started the benchmark: {client.url}/benchmarks/{benchmark.id}", flush=True)
        if wait or as_json:
            benchmark_status.report(client, benchmark, wait, as_json)
    elif "sweep" in own_code.lowercase_keys(spec):
        print(_describe_size(client.sweep_size(spec)), file=sys.stderr)
        report_launch(client, client.submit_sweep(spec), wait, as_json)
    else:
        report_launch(client, client.submit(spec), wait, as_json)


def report_launch(client: Client, launched: Experiment | Sweep, wait: bool, as_json: bool) -> None:
    if isinstance(launched, Experiment):
        _warn(launched.warnings)
    if as_json:
        output.print_json(launched)
    elif isinstance(launched, Sweep):
        print(f"Started the sweep: {client.url}/sweeps/{launched.id}", flush=True)
    else:
        count = len(launched.runs)
        print(f"Queued {count} run{'s' * (count > 1)}: {client.url}/experiments/{launched.id}", flush=True)
    if wait:
        final = watch.follow(client, launched, through_pauses=True)
        if isinstance(final, Sweep) and not as_json:
            output.print_sweep(final)
        watch.raise_on_failure(final)


def _describe_benchmark(size: dict[str, Any]) -> str:
    _warn(size["warnings"])
    return f"{size['cells']:,} cells, {size['runs']:,} runs, {size['steps']:,} steps."


def _describe_size(size: SweepSize) -> str:
    steps = f", {size.steps:,} steps" if size.steps else ""
    unpruned = (
        f" Without pruning they would take {size.unpruned_steps:,}."
        if size.steps != size.unpruned_steps
        else ""
    )
    skipped = "".join(f"\nLeft out: {reason}" for reason in size.skipped)
    return output.sanitize(f"{size.trials:,} trials, {size.runs:,} runs{steps}.{unpruned}{skipped}")
