"""A run's options that belong to no component."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcsx.components import Component
from mcsx.components.options import option
from mcsx.errors import McsxError
from mcsx.tracking.recording import TrackingSettings


@dataclass
class RunSettings(Component):
    kind = name = "run"
    seed: int = option(0, "Decides every split and draw.", minimum=0)
    n_jobs: int = option(1, "Trials run at once; -1 for one a core. It changes no number.", minimum=-1)
    out: Path | None = option(None, "The folder for the results; by default a new one under outputs/.")

    @classmethod
    def option_prefix(cls) -> str:
        return ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.out = self.out and self.out.expanduser()
        if not self.n_jobs:
            raise McsxError("n_jobs=0 is not valid: it should be at least 1, or -1 for one a core.")


@dataclass
class CacheSettings(Component):
    kind = name = "cache"
    enabled: bool = option(True, "Keep the members' predictions, so that nothing is fitted twice.")
    dir: Path | None = option(None, "Where; by default in the user's cache folder.")
    max_gb: float = option(5.0, "The size past which the entries least recently used are removed.", above=0)


@dataclass
class ReportSettings(Component):
    kind = name = "report"
    figures: list[Literal["png", "svg", "pdf"]] = option(
        [], "Also save the report's figures as files, in these formats."
    )
    trials: bool = option(False, "Also save each trial's curves and predictions, for mcsx.load_trials.")
    paper: Literal["brown2009", "kuncheva2003"] | None = option(
        None, "Lead a sweep's report with this paper's figures, or its question."
    )
    by: list[str] | str | None = option(
        None, "Compare a sweep's runs within each value of these keys; by default those of label_noise and train_share."
    )
    names: dict[str, str] = option(
        {}, "What a sweep's report calls methods, generators and data sets: {adaboost:SAMME}."
    )


SECTIONS: tuple[type[Component], ...] = (TrackingSettings, CacheSettings, ReportSettings)
SETTINGS: tuple[type[Component], ...] = (RunSettings, *SECTIONS)
