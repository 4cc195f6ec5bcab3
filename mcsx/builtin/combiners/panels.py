"""Combiners that can be trained with few true labels or none."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mcsx import Combiner, McsxError, Plan, Predictions
from mcsx.builtin.combiners.fixed import Rule
from mcsx.toolkit import Panel, build, fit_consensus, fit_dawid_skene, softmax

# The maximum size of the confusion matrices that dawid_skene fits, as members × classes².
_MAX_CONFUSION_CELLS = 50_000_000


@dataclass(kw_only=True)
class _Unsupervised(Rule):
    needs = ("training",)
    needs_truth = False
    listed = False


@dataclass(kw_only=True)
class DawidSkene(_Unsupervised):
    """The Dawid-Skene model, which estimates a confusion matrix for each member without using true labels."""

    name = "dawid_skene"
    learned_attributes = ("table", "offsets")
    one_coin: ClassVar[bool] = False

    def check(self, plan: Plan) -> None:
        if not self.one_coin and plan.n_members * plan.n_classes**2 > _MAX_CONFUSION_CELLS:
            raise McsxError(
                f"The combiner 'dawid_skene' cannot fit confusion matrices for {plan.n_members:,} members and "
                f"{plan.n_classes:,} classes, because they would be too large. Use the combiner 'one_coin' instead."
            )

    def fit(self, p: Predictions) -> None:
        self.table, self.offsets = fit_dawid_skene(Panel.of(p), self.one_coin)

    def support(self, p: Predictions) -> np.ndarray:
        return softmax(Panel.of(p).evidence(self.table) + self.offsets)


@dataclass(kw_only=True)
class OneCoin(DawidSkene):
    """A simpler Dawid-Skene model, which estimates one accuracy for each member without using true labels."""

    name = "one_coin"
    one_coin = True


@dataclass(kw_only=True)
class Consensus(_Unsupervised):
    """Combines answers as `mcsx consensus` does, with a weighted mixture of voting rules and Dawid-Skene models.

    The mixture's weights are learned from the rows that have true labels, if there are enough of them.
    """

    name = "consensus"
    needs_classes = False
    # The plugins' combiners that `mcsx consensus` added to the mixture: (share, fitted combiner, factor, offsets).
    plugins = tuple[tuple[float, Combiner, float, np.ndarray], ...]()

    def fit(self, p: Predictions) -> None:
        self.parts = fit_consensus(Panel.of(p), self.seed)
        self.plugins = ()

    def support(self, p: Predictions) -> np.ndarray:
        return self.panel_support(Panel.of(p))

    def panel_support(self, panel: Panel) -> np.ndarray:
        parts = [share * softmax(panel.logits(table, offsets)) for share, table, offsets in self.parts]
        for share, combiner, factor, offsets in self.plugins:
            log_probabilities = np.log(combiner.probabilities(panel.to_predictions()) + 1e-6)
            parts.append(share * softmax(factor * log_probabilities + offsets))
        return np.sum(parts, axis=0)

    def get_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for index, (share, table, offsets) in enumerate(self.parts):
            state |= {f"{index}.share": share, f"{index}.table": table, f"{index}.offsets": offsets}
        for index, (share, combiner, factor, offsets) in enumerate(self.plugins):
            fields = {"share": share, "combiner": json.dumps(combiner.config()), "factor": factor, "offsets": offsets}
            state |= {f"plugin{index}.{name}": value for name, value in fields.items()}
            state |= {f"plugin{index}.learned.{name}": value for name, value in combiner.get_state().items()}
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        n_parts = sum(not name.startswith("plugin") for name in state) // 3
        self.parts = [(state[f"{n}.share"], state[f"{n}.table"], state[f"{n}.offsets"]) for n in range(n_parts)]
        plugins: list[tuple[float, Combiner, float, np.ndarray]] = []
        while saved := _without_prefix(state, f"plugin{len(plugins)}."):
            config = json.loads(saved["combiner"])
            try:
                combiner = build(Combiner, config)
            except McsxError as error:
                # Keep the cause, but not the advice to choose another combiner: a saved rule cannot use another.
                cause = str(error).partition(". ")[0].rstrip(".")
                raise ImportError(
                    f"{cause}. Install the version of its plugin that this consensus was made with, or run mcsx "
                    "consensus again without the plugin."
                ) from None
            combiner.set_state(_without_prefix(saved, "learned."))
            plugins.append((saved["share"], combiner, saved["factor"], saved["offsets"]))
        self.plugins = tuple(plugins)


def _without_prefix(state: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Return the entries whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
