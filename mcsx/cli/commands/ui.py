"""Start MLflow's web interface, reachable only from this machine, and print a link to the runs' charts."""

from contextlib import suppress

from mcsx.cli import terminal
from mcsx.errors import McsxError
from mcsx.results.mlflow import runs, ui
from mcsx.results.mlflow.store import Store


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("ui", __doc__, example="mcsx ui --port 5001")
    parser.add_store_options()
    parser.add_argument(
        "--port", type=int, help="the port to listen on (default: 5000, or any free port if 5000 is in use)"
    )
    flags = parser.parse_args(arguments)
    store = Store(flags.uri)
    store.check_exists()
    with store.opened() as client:
        routes = ui.chart_routes(client, runs.find_experiment(store, client, flags.experiment))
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


def _show_links(address: str, routes: dict[str, str]) -> None:
    for label, route in routes.items():
        terminal.say(f"{label}: {address.rstrip('/')}{route}")
