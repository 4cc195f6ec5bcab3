"""Log saved results to MLflow, for example after runs that were made while the tracking server was down."""

from pathlib import Path

from mcsx.cli import terminal
from mcsx.errors import McsxError
from mcsx.results.folders import locked_folder
from mcsx.results.mlflow import runs
from mcsx.results.mlflow.store import Store
from mcsx.results.result import Result, result_folders


def run(arguments: list[str]) -> int:
    description = f"{__doc__} By default, each result goes to the MLflow store and experiment in its configuration."
    parser = terminal.Parser("log", description, example="mcsx log outputs")
    parser.add_argument("folders", nargs="+", type=Path, help="the result folders of runs, audits or sweeps")
    parser.add_store_options()
    flags = parser.parse_args(arguments)
    for root in flags.folders:
        for folder in result_folders(root):
            with locked_folder(folder):
                _log(folder, flags.uri, flags.experiment)
    return 0


def _log(folder: Path, uri: str | None, experiment: str | None) -> None:
    result = Result.load(folder, tables=False)
    tracking = result.config["tracking"]
    if not uri and ":***@" in (tracking["uri"] or ""):
        raise McsxError("mcsx does not save the MLflow password with a run. Give the full tracking URI with --uri.")
    store = Store(uri or tracking["uri"])
    is_new = runs.log_saved(store, experiment or tracking["experiment"], result, folder)
    terminal.say(f"{folder}: logged to {store}" if is_new else f"{folder}: already in {store}")
