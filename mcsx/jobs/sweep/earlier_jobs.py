"""Set aside the jobs that an earlier sweep left in a folder, so that the folder holds one sweep."""

import re
from contextlib import suppress
from pathlib import Path

from mcsx.errors import McsxError, counted, warn
from mcsx.results.files import SUMMARY, read_json
from mcsx.results.folders import locked_folder
from mcsx.results.result import EARLIER_JOBS, FORMAT, Result


def set_aside_earlier_jobs(out: Path, results: list[Result]) -> None:
    """Move each job's folder in `out` whose result is not among `results` to the subfolder for earlier jobs.

    The folders are not deleted, because they may have taken hours to compute and may hold the user's own files.
    """
    current_ids = {result.id for result in results}
    n_moved = 0
    for summary in sorted(out.glob(f"*/{SUMMARY}")):
        folder = summary.parent
        with suppress(McsxError, KeyError, OSError), locked_folder(folder, wait=False) as is_free:
            result_id = str(read_json(summary, "a run's summary", FORMAT)["id"])
            # A job's id is its sweep's token and its number, and its folder's name starts with that number.
            job = re.fullmatch(r"([0-9a-f]{32})-(\d+)", result_id)
            if is_free and job and folder.name.startswith(f"{job[2]}-") and result_id not in current_ids:
                destination = out / EARLIER_JOBS / job[1][:8]
                destination.mkdir(parents=True, exist_ok=True)
                folder.rename(destination / folder.name)
                n_moved += 1
    if n_moved:
        warn(
            f"'{out}' held {counted(n_moved, 'job')} from an earlier sweep, now moved to '{out / EARLIER_JOBS}'. "
            "Delete that folder if you no longer need it."
        )
