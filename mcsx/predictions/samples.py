"""Count the votes of repeated samples, where a member has answered the same row several times.

An array of samples has the samples on its last axis. It holds codes, then `NOT_DRAWN` where a row has fewer samples.
"""

from collections.abc import Iterator

import numpy as np

from mcsx.predictions.labels import ABSTAIN

NOT_DRAWN = -2


def running_votes(samples: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each row's leading code, its votes and the runner-up's votes, after each of the rows × samples.

    A tie goes to the answer that reached that number of votes first, so it favours no class.
    """
    rows = np.arange(len(samples))
    counts = np.zeros((len(samples), samples.max(initial=0) + 1), np.int32)
    leader, first, second = np.full(len(rows), ABSTAIN), np.zeros(len(rows), int), np.zeros(len(rows), int)
    for codes in samples.T:
        cells = rows, np.maximum(codes, 0)
        counts[cells] += codes >= 0
        votes = counts[cells] * (codes >= 0)
        second = np.where(codes == leader, second, np.maximum(second, np.minimum(votes, first)))
        leader, first = np.where(votes > first, codes, leader), np.maximum(votes, first)
        yield leader, first, second


def commonest(samples: np.ndarray) -> np.ndarray:
    """Return the rows × members codes that win the vote of each member's samples."""
    codes = np.empty(samples.shape[:2], int)
    for member in range(samples.shape[1]):
        for leader, _, _ in running_votes(samples[:, member]):
            codes[:, member] = leader
    return codes


def count_drawn(samples: np.ndarray) -> np.ndarray:
    return np.count_nonzero(samples != NOT_DRAWN, axis=-1)


def count_range(counts: np.ndarray) -> np.ndarray:
    """Return each member's fewest and most samples, given rows × members `counts`. Rows without any are ignored."""
    return np.column_stack([counts.min(axis=0, where=counts > 0, initial=counts.max()), counts.max(axis=0)])


def vote_shares(samples: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the share of each row's samples that gave each code, as classes × rows. `samples` is rows × samples."""
    rows, places = np.nonzero(samples >= 0)
    cells = samples[rows, places].astype(np.intp) * len(samples) + rows
    counts = np.bincount(cells, minlength=n_classes * len(samples)).reshape(n_classes, len(samples))
    return counts / np.maximum(count_drawn(samples), 1)


def shuffled(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put the samples that were drawn in a random order."""
    order = np.argsort(rng.random(samples.shape, np.float32) + 2 * (samples == NOT_DRAWN), axis=-1)
    return np.take_along_axis(samples, order, axis=-1)
