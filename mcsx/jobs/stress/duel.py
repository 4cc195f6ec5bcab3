"""The duel: for each ordered pair of combiners, find a row on which the first is right and the second is wrong."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import Spec
from mcsx.errors import McsxError, counted
from mcsx.jobs.stress.attacks import fit_combiners
from mcsx.jobs.stress.densities import CLIP
from mcsx.predictions import Predictions

if TYPE_CHECKING:
    import pandas as pd

# The default number of random rows to search when no real row separates two combiners.
SEARCH_ROWS = 4000
# The limit on rows × members × classes for those random rows, which bounds their memory.
_MAX_CELLS = 4_000_000
# The start of the reason that is recorded when two combiners agree on every random row.
COINCIDE = "the rules coincide"


def _random_rows(like: Predictions, n: int, rng: np.random.Generator) -> Predictions:
    """Draw `n` rows of random probabilities. Confidence varies widely, both between rows and between members."""
    shape = (n, like.n_members, like.n_classes)
    concentration = 10 ** (rng.uniform(-1, 1, (n, 1, 1)) + rng.uniform(-0.5, 0.5, (n, like.n_members, 1)))
    draws = rng.gamma(np.broadcast_to(concentration, shape)) + 1e-300
    # Add a small random offset. It avoids exact ties, and it avoids zeros, where two combiners could differ only
    # because the product rule clips probabilities.
    draws = draws / draws.sum(axis=2, keepdims=True) + 100 * CLIP * (1 + rng.random(shape))
    draws /= draws.sum(axis=2, keepdims=True)
    return Predictions(draws.argmax(axis=2), np.full(n, -1), like.classes, like.names, like.weights, draws)


def _row_as_json(p: Predictions, row: int) -> str:
    one_row = p.take_rows([row])
    outputs = one_row.labels if one_row.probabilities is None else one_row.probabilities
    return json.dumps(outputs[0].tolist(), default=str)


def _describe_row(p: Predictions, row: int, truth: int, mistake: int) -> str:
    """Describe the support that the members give to the true class and to the wrongly chosen class on one row."""
    answered = p.answered[row]
    weights = p.weights[answered]
    is_weighted = np.ptp(weights) > 0
    parts = []
    for role, code in (("The true class", truth), ("The wrong class", mistake)):
        votes = p.codes[row, answered] == code
        text = f"{role}, {p.classes[code]}, has {votes.sum()} of {counted(len(votes), 'vote')}"
        if is_weighted:
            text += f" ({np.average(votes, weights=weights):.1%} by weight)"
        if p.probabilities is not None:
            given = p.probabilities[row, answered, code]
            mean = f"weighted mean {given @ weights / weights.sum():.3g}" if is_weighted else f"mean {given.mean():.3g}"
            text += f", and probabilities from {given.min():.3g} to {given.max():.3g} ({mean})"
        parts.append(f"{text}.")
    return " ".join(parts)


def duel_records(p: Predictions, combiners: dict[str, Combiner], points: int, seed: int) -> list[dict[str, Any]]:
    """Find, for each ordered pair of combiners, an example row where the first is right and the second is wrong.

    Return one dict per pair. The example comes from `p` if possible. Otherwise about `points` random rows are searched
    for one where the two combiners disagree, and the first combiner's prediction is declared to be its true label.
    """
    points = max(200, min(points, _MAX_CELLS // (p.n_members * p.n_classes)))
    synthetic = _random_rows(p, points, np.random.default_rng(seed))
    if p.probabilities is None:
        synthetic = replace(synthetic, probabilities=None)
    real = {name: combiner.decide(p) for name, combiner in combiners.items()}
    searched = {name: c.decide(synthetic) for name, c in combiners.items() if "features" not in c.needs}
    records = []
    for first, second in permutations(combiners, 2):
        wins = (real[first] == p.known_truth()) & (real[second] != p.truth)
        record = {"right": first, "wrong": second, "share_of_rows": float(wins.mean())}
        searchable = first in searched and second in searched
        if wins.any():
            source, rows, decisions = "real row", p, real
            row = int(wins.argmax())
        elif searchable and (differ := searched[first] != searched[second]).any():
            source, rows, decisions = "search", synthetic, searched
            row = int(differ.argmax())
        else:
            if searchable:
                why = f"{COINCIDE} on {points:,} random scores"
            else:
                why = "a rule that reads features cannot be searched"
            blanks = dict.fromkeys(("truth", "mistaken_for", "witness", "in_words"), "")
            records.append({**record, "found": f"none: {why}", **blanks})
            continue
        truth, mistake = (decisions[name][row] for name in (first, second))
        records.append(
            {
                **record,
                "found": source,
                "truth": str(p.classes[truth]),
                "mistaken_for": str(p.classes[mistake]),
                "witness": _row_as_json(rows, row),
                "in_words": _describe_row(rows, row, truth, mistake),
            }
        )
    return records


def duel(
    p: Predictions,
    combiners: Sequence[Spec] | None = None,
    *,
    train: Predictions | None = None,
    seed: int = 0,
) -> "pd.DataFrame":
    """Find, for each ordered pair of combiners, the rows on which the first is right and the second is wrong.

    Parameters
    ----------
    p : Predictions
        The members' predictions, with the true labels.
    combiners : list of str, dict or Combiner, optional
        The combiners to compare. The default is every combiner that suits `p` and needs no training.
    train : Predictions, optional
        The predictions that trained combiners learn from. If a combiner needs training and `train` is not given, half
        of the rows of `p` are used for training and the other half for the comparison.
    seed : int, default 0
        The seed for all random draws.

    Returns
    -------
    DataFrame
        One row for each ordered pair. `share_of_rows` is the share of rows on which the combiner in `right` is right
        and the combiner in `wrong` is wrong. `witness` holds the members' outputs on one such row.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> mcsx.duel(p, ["vote", "sum"])[["right", "wrong"]].values.tolist()
    [['vote', 'sum'], ['sum', 'vote']]
    """
    import pandas as pd

    fitted, p, _ = fit_combiners(p, combiners, train, seed)
    if len(fitted) < 2:
        raise McsxError(
            "A duel compares combiners in pairs, so it needs two combiners that suit these predictions. Name them, as "
            "in ['vote', 'log_odds']."
        )
    return pd.DataFrame(duel_records(p, fitted, SEARCH_ROWS, seed))
