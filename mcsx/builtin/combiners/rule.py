"""What the built-in combiners share: how a tie is broken."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx import Combiner, Predictions, option
from mcsx.toolkit import row_draws, tied_for_best

# Support is computed for this many rows × members × classes, or without probabilities rows × classes, at a time.
_BLOCK_CELLS = 2**23


@dataclass(kw_only=True)
class Rule(Combiner):
    tried_by_default = False
    ties: Literal["first", "random"] = option("first", "A tie goes to the first class in sorted order, or to a draw.")
    seed: int = option(0, "The seed of that draw.", minimum=0)

    def predict(self, p: Predictions) -> np.ndarray:
        step = max(1, _BLOCK_CELLS // (p.n_classes if p.probabilities is None else p.n_members * p.n_classes))
        codes = np.empty(p.n_rows, dtype=np.intp)
        for first in range(0, p.n_rows, step):
            block = p.take_rows(slice(first, first + step)) if step < p.n_rows else p
            codes[first : first + step] = self._break_ties(tied_for_best(self.support(block)), block)
        return codes

    def _break_ties(self, tied: np.ndarray, p: Predictions) -> np.ndarray:
        if self.ties == "first":
            return tied.argmax(axis=1)
        passed_over = row_draws(p, self.seed) * tied.sum(axis=1)
        return (tied.cumsum(axis=1) > passed_over[:, None]).argmax(axis=1)
