"""Start MLflow's UI on loopback, and print the link that opens on the charts."""

from contextlib import suppress

from mcsx.cli import terminal
from mcsx.errors import McsxError
from mcsx.tracking import runs, server
from mcsx.tracking.store import Store


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("ui", __doc__)
    parser.add_store_options()
    parser.add_argument("--port", type=int, help="by default 5000, or any free one")
    flags = parser.parse_args(arguments)
    store = Store(flags.uri)
    store.check_exists()
    with store.opened() as client:
        experiment = runs.find_experiment(store, client, flags.experiment)
    if store.uri.startswith(("http://", "https://")):
        terminal.say(f"The charts: {server.chart_link(str(store), experiment)}")
        return 0
    port = server.free_port(flags.port)
    terminal.say(f"Starting MLflow on {store} …")
    with suppress(KeyboardInterrupt), server.serving(store, port) as process:
        terminal.say(f"The charts: {server.chart_link(f'http://{server.HOST}:{port}', experiment)}")
        terminal.say("Search the charts for test/error or train/diversity. Press Ctrl-C to stop.")
        if status := process.wait():
            raise McsxError(f"MLflow's server stopped with status {status}. Start it again.")
    return 0
