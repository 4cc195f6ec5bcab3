"""Open mcsx's Hydra application, for the command line and for study files that are read from Python."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra.errors import HydraException
from yaml import YAMLError

from mcsx.cli.hydra.adapter import HydraApp
from mcsx.cli.hydra.messages import explain_hydra_error
from mcsx.cli.hydra.schema import CONF, stored_schema
from mcsx.errors import McsxError


@contextmanager
def opened_app(config_dir: str | Path | None, config_name: str | None = None) -> Iterator[HydraApp]:
    """Yield the application, with the user's files in `config_dir`. Hydra's errors in the block become `McsxError`."""
    user_folder = Path(config_dir).expanduser().resolve() if config_dir else None
    if user_folder and not user_folder.is_dir():
        raise McsxError(f"'{config_dir}' is not a folder. Check --config-dir (in Python, config_dir).")
    with stored_schema(user_folder):
        app = HydraApp(CONF, config_name or "config", user_folder)
        try:
            yield app
        except HydraException as error:
            raise McsxError(explain_hydra_error(error, app.config_loader)) from None
        except RecursionError as error:
            if "defaults_list" not in "".join(traceback.format_tb(error.__traceback__)):
                raise
            raise McsxError(
                "A file's 'defaults' list leads back to the file itself. If the file has the name of the component "
                "that it extends, give the file another name."
            ) from None
        except YAMLError as error:
            raise McsxError(f"A configuration file is not valid YAML: {' '.join(str(error).split())}") from None
