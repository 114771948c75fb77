"""`rldeck policy` and `rldeck act`: the commands for published policies and remote actors."""

from typing import TYPE_CHECKING, Annotated

import typer

from rldeck.commands.datasets import Noise
from rldeck.commands.options import AsJson, Data, command, connect, data_folder
from rldeck.commands.snapshots import SnapshotOrRunId, find_snapshot

if TYPE_CHECKING:
    from rldeck.replies import Policy

app = typer.Typer(help="Publish policies for remote actors.", no_args_is_help=True)
actor_app = typer.Typer()

PolicyName = Annotated[str, typer.Argument(help="Policy name, such as lander/latest.")]


@command(app, "list")
def list_policies(as_json: AsJson = False, data: Data = None) -> None:
    """List published policies."""
    _print_policies(connect(data).policies.all(), as_json)


@command(app)
def publish(
    name: PolicyName,
    id: SnapshotOrRunId,
    best: Annotated[
        bool, typer.Option("--best", help="Best snapshot: keep publishing that run's best as it trains.")
    ] = False,
    dataset: Annotated[
        str | None, typer.Option(help="Dataset for the actors' episodes. Default: the name up to its slash.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Publish a snapshot's policy as the new version of a name."""
    client = connect(data)
    snapshot, run = (None, id) if best else (find_snapshot(client, id), None)
    _print_policies([client.policies.publish(name, snapshot, best_of=run, dataset=dataset)], as_json)


@command(app)
def rollback(
    name: PolicyName,
    version: Annotated[
        int | None, typer.Option(min=1, help="Version number. Default: the previous one.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Roll back to an earlier version."""
    _print_policies([connect(data).policies.roll_back(name, version)], as_json)


@command(app)
def token(
    name: PolicyName,
    actor: Annotated[str, typer.Argument(help="Actor name, which labels its episodes.")],
    data: Data = None,
) -> None:
    """Create an actor's token, which can only download this policy and upload its episodes."""
    print(connect(data).policies.token(name, actor))


@command(app, aliases=["withdraw"])
def delete(name: PolicyName, data: Data = None) -> None:
    """Delete a published policy with its versions and tokens. Its dataset stays."""
    connect(data).policies.delete(name)


def _print_policies(policies: list["Policy"], as_json: bool) -> None:
    from rldeck.commands import output

    if as_json:
        return output.print_json(policies)
    rows = (
        (
            policy.name,
            policy.current and policy.current.version,
            policy.dataset,
            policy.follows,
            policy.current and policy.current.source,
        )
        for policy in policies
    )
    return output.print_table(("POLICY", "VERSION", "DATASET", "FOLLOWS", "FROM"), rows)


@command(actor_app)
def act(
    name: PolicyName,
    env: Annotated[
        str | None, typer.Option(help="Environment id, or module:Name. Default: the policy's.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Override an environment key, as in env_args.port=9000."
        ),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Number of episodes. Default: until it is stopped.")
    ] = None,
    noise: Noise = 0.1,
    evaluate_every: Annotated[
        int, typer.Option(min=1, help="Evaluation interval: one episode in this many has no noise.")
    ] = 10,
    sync_seconds: Annotated[
        float,
        typer.Option(min=0.1, help="Sync interval for uploading episodes and polling for a new version."),
    ] = 10,
    # The older name of --sync-seconds.
    every: Annotated[float | None, typer.Option(min=0.1, hidden=True)] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Random seed. Default: a new one.")] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Trust the policy, and import the code that it names.")
    ] = False,
    data: Data = None,
) -> None:
    """Run a remote actor, which collects episodes with a published policy and uploads them."""
    import torch

    from rldeck.actor.folder import ActorFolder
    from rldeck.actor.loop import ActorOptions, RemoteActor
    from rldeck.actor.runner import PolicyRunner
    from rldeck.actor.sync import ActorSync
    from rldeck.commands import output
    from rldeck.commands.interrupts import stop_on_signals
    from rldeck.connection import Connection
    from rldeck.routes import policy_path
    from rldeck.session import Session

    output.configure_logging("rldeck")
    # A single observation gains nothing from more threads, and the simulator needs the cores.
    torch.set_num_threads(1)
    root = data_folder(data)
    # The next sync is the retry.
    session = Session(Connection(root), retries=0)
    folder = ActorFolder(root.path / "actors", session.connection.url + policy_path(name))
    runner = PolicyRunner(env, overrides or [], trust_code)
    options = ActorOptions(episodes, noise, evaluate_every, every or sync_seconds, seed)
    stop = stop_on_signals("Finishing this episode. Press Ctrl-C again to discard it.")
    RemoteActor(name, folder, ActorSync(session, name, folder), runner, options).run(stop)
