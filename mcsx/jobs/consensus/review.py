"""Find what a person should check after a consensus: members near chance, doubtful labels and dependent members."""

from typing import Any

import numpy as np

from mcsx.maths.pooling.consensus import MIN_LABELLED_ROWS
from mcsx.maths.stats.significance import exact_interval
from mcsx.predictions.labels import factorize
from mcsx.predictions.panel import Panel, row_ids

# These are fractions of the way from a member's chance level to a perfect score, like Cohen's kappa. A member is near
# chance if its score is below the first, and it has enough answers to rule out the second.
_NEAR_CHANCE, _CLEARLY_USEFUL = 0.25, 0.5
# A correlation needs this many shared rows to be trusted. On fewer, one or two shared mistakes can make it high.
MIN_CLEAR_ROWS = 100


def with_chance_levels(members: list[dict[str, Any]], panel: Panel, probabilities: np.ndarray) -> list[dict[str, Any]]:
    """Add to each member's record its chance level, and whether the member is near that level.

    The chance level is the score that the member would get by giving the same answers to rows picked at random. So a
    member that always gives the most common class is near chance, however accurate it is.
    """
    expected_counts = np.bincount(panel.members, _chance_of_each_answer(panel, probabilities), len(members))
    has_labels = int(np.count_nonzero(panel.truth >= 0)) >= MIN_LABELLED_ROWS
    records = []
    for member, expected in zip(members, expected_counts.tolist(), strict=True):
        chance = expected / member["answers"] if member["answers"] else np.nan
        records.append(member | {"chance": chance, "near_chance": int(_is_near_chance(member, chance, has_labels))})
    return records


def _chance_of_each_answer(panel: Panel, probabilities: np.ndarray) -> np.ndarray:
    """Return how often each given answer is the true one among all the rows."""
    if panel.answers is None:
        return probabilities.mean(axis=0)[panel.codes]
    # The last count is for the cells that hold no text.
    texts = factorize(panel.answers.ravel())[0].reshape(panel.answers.shape)
    counts = np.bincount(texts.ravel() % (texts.max() + 2), probabilities.ravel())
    return counts[texts[panel.rows, panel.codes]] / len(texts)


def _is_near_chance(member: dict[str, Any], chance: float, has_labels: bool) -> bool:
    score, n_answers = member["accuracy"], member["answers"]
    if not n_answers or score >= chance + _NEAR_CHANCE * (1 - chance):
        return False
    _, high = exact_interval(round(score * n_answers), n_answers)
    # With true labels, the score rests on the few labelled rows that the member answered, so it is less certain.
    if has_labels and member["high"] > high:
        high = member["high"]
    return high < chance + _CLEARLY_USEFUL * (1 - chance)


def disputed_labels(panel: Panel, probabilities: np.ndarray) -> list[dict[str, Any]]:
    """Return the labelled rows for which the members' answers favour another class, most doubtful first.

    `probabilities` must come from fits that did not see the row's label. There is no threshold on them, because wrong
    labels also make the fitted consensus less sure, and so would hide one another.
    """
    rows = np.intersect1d(np.flatnonzero(panel.truth >= 0), panel.rows)
    of_known = probabilities[rows, panel.truth[rows]]
    best = panel.decide(probabilities)
    is_disputed = of_known < probabilities[rows, best[rows]]
    ids, known, preferred = row_ids(panel).tolist(), panel.decode(panel.truth).tolist(), panel.decode(best).tolist()
    return [
        {
            "id": ids[row],
            "known": known[row],
            "panel": preferred[row],
            "probability_of_known": float(probability),
        }
        for probability, row in sorted(zip(of_known[is_disputed], rows[is_disputed], strict=True))
    ]


def clear_pairs_first(pairs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Mark the pairs of members whose error correlation is too high to be chance, and move them to the front.

    The correlation of independent members on n rows has a standard error of 1/√n. The highest of many correlations is
    high by chance alone, so the test is corrected for the number of pairs (Bonferroni).
    """
    from scipy.special import ndtri

    critical_z = -ndtri(0.05 / max(len(pairs), 1))

    def is_clear(pair: dict[str, Any]) -> bool:
        n_rows = pair["shared_rows"]
        return n_rows >= MIN_CLEAR_ROWS and pair["error_correlation"] * n_rows**0.5 > critical_z

    marked = [pair | {"clear": int(is_clear(pair))} for pair in pairs]
    return sorted(marked, key=lambda pair: -pair["clear"])
