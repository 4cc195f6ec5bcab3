"""Combiners that learn without the truth, or with little of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mcsx import McsxError, Plan, Predictions
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import Panel, fit_consensus, fit_dawid_skene, softmax

_MOST_CELLS = 50_000_000


@dataclass(kw_only=True)
class _Unsupervised(Rule):
    needs = ("training",)
    needs_truth = False
    listed = False


@dataclass(kw_only=True)
class DawidSkene(_Unsupervised):
    """Dawid and Skene's model: a confusion matrix for each member, learned without the truth."""

    name = "dawid_skene"
    learned_attributes = ("table", "offsets")
    one_coin: ClassVar[bool] = False

    def check(self, plan: Plan) -> None:
        if not self.one_coin and plan.n_members * plan.n_classes**2 > _MOST_CELLS:
            raise McsxError("The combiner 'dawid_skene' has too many members and classes here. Use one_coin.")

    def fit(self, p: Predictions) -> None:
        self.table, self.offsets = fit_dawid_skene(Panel.of(p), self.one_coin)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(Panel.of(p).evidence(self.table) + self.offsets)


@dataclass(kw_only=True)
class OneCoin(DawidSkene):
    """Dawid and Skene's model with one accuracy for each member, in place of a confusion matrix."""

    name = "one_coin"
    one_coin = True


@dataclass(kw_only=True)
class Consensus(_Unsupervised):
    """What mcsx consensus uses: votes and Dawid-Skene models, each trusted as far as any known rows bear it out."""

    name = "consensus"

    def fit(self, p: Predictions) -> None:
        self.parts = fit_consensus(Panel.of(p), self.seed)

    def support(self, p: Predictions) -> np.ndarray:
        return self.panel_support(Panel.of(p))

    def panel_support(self, panel: Panel) -> np.ndarray:
        parts = [share * softmax(panel.evidence(table) + offsets) for share, table, offsets in self.parts]
        return np.sum(parts, axis=0)

    def get_state(self) -> dict[str, Any]:
        names = ("share", "table", "offsets")
        return {
            f"{n}.{name}": value for n, part in enumerate(self.parts) for name, value in zip(names, part, strict=True)
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.parts = [(state[f"{n}.share"], state[f"{n}.table"], state[f"{n}.offsets"]) for n in range(len(state) // 3)]
