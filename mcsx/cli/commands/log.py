"""Log results on disk to MLflow, such as those of runs made while the server was down."""

from pathlib import Path

from mcsx.cli import terminal
from mcsx.errors import McsxError
from mcsx.results.files import holding
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store
from mcsx.results.result import Result, result_folders


def run(arguments: list[str]) -> int:
    parser = terminal.Parser(
        "log", f"{__doc__} The store and experiment default to each run's own.", example="mcsx log outputs"
    )
    parser.add_argument("folders", nargs="+", type=Path, help="the folders of runs, audits or sweeps")
    parser.add_store_options()
    flags = parser.parse_args(arguments)
    for root in flags.folders:
        for folder in result_folders(root):
            with holding(folder):
                _log(folder, flags.uri, flags.experiment)
    return 0


def _log(folder: Path, uri: str | None, experiment: str | None) -> None:
    result = Result.load(folder, tables=False)
    own = result.config["tracking"]
    if not uri and ":***@" in (own["uri"] or ""):
        raise McsxError("The store's password is not saved with a run. Give the whole URI with --uri.")
    store = Store(uri or own["uri"])
    is_new = runs.log_saved(store, experiment or own["experiment"], result, folder)
    terminal.say(f"{folder}: {'logged to' if is_new else 'already in'} {store}")
