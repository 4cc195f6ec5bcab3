"""What the built-in combiners share: how a tie is broken."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx import Combiner, Predictions, option
from mcsx.toolkit import tied_for_best

# Support is computed for this many rows × classes at a time.
_BLOCK_CELLS = 2**23


@dataclass(kw_only=True)
class Rule(Combiner):
    ties: Literal["first", "random"] = option("first", "A tie goes to the first class in sorted order, or to a draw.")
    seed: int = option(0, "The seed of that draw.", minimum=0)

    def predict(self, p: Predictions) -> np.ndarray:
        rng, step = np.random.default_rng(self.seed), max(1, _BLOCK_CELLS // p.n_classes)
        codes = np.empty(p.n_rows, dtype=np.intp)
        for first in range(0, p.n_rows, step):
            block = p.take_rows(slice(first, first + step)) if step < p.n_rows else p
            tied = tied_for_best(self.support(block))
            preference = tied if self.ties == "first" else tied * (1 + rng.random(tied.shape))
            codes[first : first + step] = preference.argmax(axis=1)
        return codes
