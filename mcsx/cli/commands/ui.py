"""Start MLflow's web interface, reachable only from this machine, and print a link to the runs' charts."""

import shlex
from contextlib import suppress
from typing import Any

from mcsx.cli import terminal
from mcsx.errors import McsxError
from mcsx.results.mlflow import runs, ui
from mcsx.results.mlflow.store import Store
from mcsx.results.publish import experiment_name


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("ui", __doc__, example="mcsx ui --port 5001")
    parser.add_store_options()
    parser.add_argument(
        "--port", type=int, help="the port to listen on (default: 5000, or any free port if 5000 is in use)"
    )
    flags = parser.parse_args(arguments)
    store = Store(flags.uri)
    store.check_exists()
    name = experiment_name(flags.experiment, flags.uri)
    with store.opened() as client:
        routes = ui.chart_routes(client, _choose_experiment(store, client, name, bool(flags.experiment)))
    if store.uri.startswith(("http://", "https://")):
        _show_links(str(store), routes)
        return 0
    port = ui.free_port(flags.port)
    terminal.say(f"Starting MLflow on {store} …")
    with suppress(KeyboardInterrupt), ui.serving(store, port) as process:
        _show_links(f"http://{ui.HOST}:{port}", routes)
        terminal.say("Press Ctrl-C to stop.")
        if status := process.wait():
            raise McsxError(f"MLflow's server stopped with status {status}. Start it again.")
    return 0


def _choose_experiment(store: Store, client: Any, name: str, given: bool) -> str:
    """Return the id of the experiment to show, and say which it is.

    By default, show the same experiment that runs are logged to and that `mcsx compare` reads. If it does not exist and
    the user gave no `--experiment`, show the experiment with the latest run.
    """
    usual = client.get_experiment_by_name(name)
    latest = None if given else runs.latest_experiment(client)
    if latest and (usual is None or usual.lifecycle_stage != "active"):
        terminal.say(f"Showing the experiment '{latest.name}', because the store has no experiment '{name}'.")
        return latest.experiment_id
    if not given and usual is None:
        return "0"  # The store has no run, so show MLflow's own empty experiment.
    experiment_id = runs.find_experiment(store, client, name)
    terminal.say(f"Showing the experiment '{name}'.")
    if latest and latest.name != name:
        flag = f"--experiment {shlex.quote(latest.name)}"
        terminal.say(f"The latest run is in the experiment '{latest.name}'. To see it, add {flag}")
    return experiment_id


def _show_links(address: str, routes: dict[str, str]) -> None:
    for label, route in routes.items():
        terminal.say(f"{label}: {address.rstrip('/')}{route}")
