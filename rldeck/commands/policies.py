"""`rldeck policy`, and `rldeck act`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rldeck.commands.datasets import Noise
from rldeck.commands.options import AsJson, Data, command, connect, use
from rldeck.commands.snapshots import Source, snapshot_of

if TYPE_CHECKING:
    from rldeck.replies import Policy

app = typer.Typer(help="Publish policies for actors to play.", no_args_is_help=True)
acting = typer.Typer()

Name = Annotated[str, typer.Argument(help="Such as lander/latest.")]


@command(app, "list")
def list_policies(as_json: AsJson = False, data: Data = None) -> None:
    """List published policies."""
    _report(connect(data).policies.all(), as_json)


@command(app)
def publish(
    name: Name,
    id: Source,
    best: Annotated[
        bool, typer.Option("--best", help="Follow that run's best snapshot from now on.")
    ] = False,
    dataset: Annotated[
        str | None, typer.Option(help="For its episodes. Default: the name's first word.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Make the name stand for a snapshot's policy."""
    client = connect(data)
    snapshot, run = (None, id) if best else (snapshot_of(client, id), None)
    _report([client.policies.publish(name, snapshot, best_of=run, dataset=dataset)], as_json)


@command(app)
def rollback(
    name: Name,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the one before.")] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Put an earlier version back."""
    _report([connect(data).policies.roll_back(name, version)], as_json)


@command(app)
def token(
    name: Name, actor: Annotated[str, typer.Argument(help="Whose machine it is for.")], data: Data = None
) -> None:
    """Print a new token that can only fetch this policy and upload its episodes."""
    print(connect(data).policies.token(name, actor))


@command(app)
def withdraw(name: Name, data: Data = None) -> None:
    """Delete its versions and tokens. Its episodes stay."""
    connect(data).policies.withdraw(name)


def _report(found: list["Policy"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(found)
    rows = (
        (
            own.name,
            own.current and own.current.version,
            own.dataset,
            own.follows,
            own.current and own.current.source,
        )
        for own in found
    )
    return output.print_table(("POLICY", "VERSION", "DATASET", "FOLLOWS", "FROM"), rows)


@command(acting)
def act(
    name: Name,
    env: Annotated[str | None, typer.Option(help="An id or module:Name. Default: the policy's own.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As in env_args.port=9000.")
    ] = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="Default: until it is stopped.")] = None,
    noise: Noise = 0.1,
    evaluate_every: Annotated[int, typer.Option(min=1, help="One episode in so many has no noise.")] = 10,
    every: Annotated[
        float, typer.Option(min=0.1, help="Seconds between uploads and looks for a version.")
    ] = 10,
    seed: Annotated[int | None, typer.Option(min=0, help="Default: a fresh one.")] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Import the code that the policy names.")
    ] = False,
    data: Data = None,
) -> None:
    """Play a published policy here, follow its versions, and upload its episodes."""

    import torch

    from rldeck.acting.actor import Actor, Manner
    from rldeck.acting.home import Home
    from rldeck.acting.link import Link
    from rldeck.acting.stage import Stage
    from rldeck.commands import output
    from rldeck.commands.interrupts import stop_on_signals
    from rldeck.connection import Connection
    from rldeck.recordings import policy_path
    from rldeck.session import Session

    output.log_harmlessly("rldeck")
    # One observation at a time is too little to share, and the simulator needs the cores.
    torch.set_num_threads(1)
    folder = use(data)
    # The next exchange is the retry.
    session = Session(Connection(folder), retries=0)
    home = Home(folder.path / "actors", session.connection.url + policy_path(name))
    stage, manner = (
        Stage(env, overrides or [], trust_code),
        Manner(episodes, noise, evaluate_every, every, seed),
    )
    stop = stop_on_signals("Ending this episode. Press Ctrl-C again to drop it.")
    Actor(name, home, Link(session, name, home), stage, manner).run(stop)
