"""What a sweep varies, and its jobs once each has only the options that suit it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from mcsx.cli.hydra.schema import choices
from mcsx.jobs.sweep.sweep_options import is_spared, spare_options


def _key(override: str) -> str:
    return override.lstrip("+").partition("=")[0]


@dataclass(frozen=True)
class Grid:
    """`spare` are the options that only some of the swept components have."""

    swept: tuple[str, ...] = ()
    spare: frozenset[str] = frozenset()

    @classmethod
    def of(cls, params: Any, overrides: Sequence[str], loader: Any) -> "Grid":
        """`params` are a study file's swept keys, which the command line overrides."""
        listed = [f"{key}={values}" for key, values in (params or {}).items()]
        parsed = OverridesParser.create(loader).parse_overrides([*listed, *overrides])
        swept = {key: found for key, found in {o.key_or_group: o for o in parsed}.items() if found.is_sweep_override()}
        chosen = {key: list(found.sweep_string_iterator()) for key, found in swept.items() if key in choices()}
        return cls(tuple(swept), spare_options(chosen))

    def loosened(self, overrides: Sequence[str]) -> list[str]:
        """So that Hydra accepts a spare option whichever component it composes first."""
        return [f"++{text.lstrip('+')}" if _key(text) in self.spare else text for text in overrides]

    def suited(self, job: Sequence[str]) -> list[str]:
        chosen = {_key(text): text.partition("=")[2] for text in job}
        kept = (text for text in job if not is_spared(_key(text), chosen.get(_key(text).partition(".")[0]), self.spare))
        return [text.lstrip("+") if _key(text) in self.spare else text for text in kept]

    def distinct(self, jobs: Sequence[Sequence[str]]) -> list[list[str]]:
        """Jobs that differed only in an option that they lack are one."""
        if not self.spare:
            return [list(job) for job in jobs]
        return [list(job) for job in dict.fromkeys(tuple(self.suited(job)) for job in jobs)]
