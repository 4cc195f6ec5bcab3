"""For each ordered pair of combiners, scores on which the first is right and the second wrong."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import Spec
from mcsx.errors import McsxError
from mcsx.jobs.stress.attacks import fitted_targets
from mcsx.jobs.stress.densities import CLIP
from mcsx.predictions import Predictions

if TYPE_CHECKING:
    import pandas as pd

POINTS = 4000
_MOST_CELLS = 4_000_000


def _random_rows(like: Predictions, n: int, rng: np.random.Generator) -> Predictions:
    """From near-uniform members to near-certain ones, in one row as well as across rows."""
    shape = (n, like.n_members, like.n_classes)
    concentration = 10 ** (rng.uniform(-1, 1, (n, 1, 1)) + rng.uniform(-0.5, 0.5, (n, like.n_members, 1)))
    draws = rng.gamma(np.broadcast_to(concentration, shape)) + 1e-300
    # Kept off zero, where only the product's floor would tell rules apart, and off exact ties.
    draws = draws / draws.sum(axis=2, keepdims=True) + 100 * CLIP * (1 + rng.random(shape))
    draws /= draws.sum(axis=2, keepdims=True)
    return Predictions(draws.argmax(axis=2), np.full(n, -1), like.classes, like.names, like.weights, draws)


def _witness(p: Predictions, row: int) -> str:
    one = p.take_rows([row])
    return json.dumps((one.labels if one.probabilities is None else one.probabilities)[0].tolist(), default=str)


def _in_words(p: Predictions, row: int, truth: int, mistake: int) -> str:
    parts = []
    for role, code in (("The truth", truth), ("The mistake", mistake)):
        text = f"{role}, {p.classes[code]}, has {np.count_nonzero(p.codes[row] == code)} of {p.n_members} votes"
        if p.probabilities is not None:
            given = p.probabilities[row, :, code]
            text += f", and probabilities from {given.min():.2g} to {given.max():.2g} (mean {given.mean():.2g})"
        parts.append(f"{text}.")
    return " ".join(parts)


def fight(p: Predictions, combiners: dict[str, Combiner], points: int, seed: int) -> list[dict[str, Any]]:
    """A witness is a real row if there is one. On made-up scores, the truth is what the first combiner says."""
    points = max(200, min(points, _MOST_CELLS // (p.n_members * p.n_classes)))
    made_up = _random_rows(p, points, np.random.default_rng(seed))
    if p.probabilities is None:
        made_up = replace(made_up, probabilities=None)
    real = {name: combiner.decide(p) for name, combiner in combiners.items()}
    searched = {name: c.decide(made_up) for name, c in combiners.items() if "features" not in c.needs}
    records = []
    for first, second in permutations(combiners, 2):
        wins = (real[first] == p.known_truth()) & (real[second] != p.truth)
        record = {"right": first, "wrong": second, "share_of_rows": float(wins.mean())}
        searchable = first in searched and second in searched
        if wins.any():
            source, rows, decisions, row = "real row", p, real, int(wins.argmax())
        elif searchable and (differ := searched[first] != searched[second]).any():
            source, rows, decisions, row = "search", made_up, searched, int(differ.argmax())
        else:
            why = (
                f"the rules coincide on {points:,} random scores"
                if searchable
                else "a rule that reads features cannot be searched"
            )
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
                "witness": _witness(rows, row),
                "in_words": _in_words(rows, row, truth, mistake),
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
    """For each ordered pair of combiners, where only the first is right.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    combiners : list of str, dict or Combiner, optional
        By default the fixed rules.
    train : Predictions, optional
        What trained combiners learn from. Without it, half of the rows train them and the rest are used.
    seed : int, default 0
        Decides every draw.

    Returns
    -------
    DataFrame
        A row for each pair: the share of such rows, and one of them as a witness.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> mcsx.duel(p, ["vote", "sum"])[["right", "wrong"]].values.tolist()
    [['vote', 'sum'], ['sum', 'vote']]
    """
    import pandas as pd

    fitted, p, _ = fitted_targets(p, combiners, train, seed)
    if len(fitted) < 2:
        raise McsxError(
            "A duel needs two combiners that suit these predictions. Name them, as in ['vote', 'log_odds']."
        )
    return pd.DataFrame(fight(p, fitted, POINTS, seed))
