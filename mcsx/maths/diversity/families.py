"""Find families of near-copies that could outvote better members, without using true labels."""

import numpy as np

from mcsx.predictions.edits import sample_rows
from mcsx.predictions.panel import Panel

# The members of a family have at least this Cohen's κ with one another, on average.
_MIN_KAPPA = 0.65
# Their squared skill is at most this fraction of the other members'. Near-copies that are as good as the others cannot
# be told from accurate members among others that share errors, and to merge those would do much harm.
_MAX_RELATIVE_SKILL = 0.5
# Two members are compared only if both answered at least this many of the same rows.
_MIN_SHARED_ROWS = 50
# The search uses a sample of the rows, and the members with the most answers.
_MAX_ROWS, _MAX_MEMBERS = 3000, 300


def _kappas(panel: Panel, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Cohen's κ for each pair of `members`, and the number of rows that both answered."""
    from scipy.sparse import csc_array

    n_rows, n_members, n_classes = panel.shape

    def by_member(keys: np.ndarray, n_keys: int) -> csc_array:
        return csc_array((np.ones(len(keys)), (keys, panel.members)), shape=(n_keys, n_members))[:, members]

    answered = by_member(panel.rows, n_rows).toarray()
    shared = answered.T @ answered
    cells, cell_of_answer = np.unique(panel.rows * n_classes + panel.codes, return_inverse=True)
    answers = by_member(cell_of_answer, len(cells))
    observed = (answers.T @ answers).toarray() / np.maximum(shared, 1)
    frequencies = by_member(panel.codes, n_classes).toarray() / np.maximum(answered.sum(axis=0), 1)
    by_chance = frequencies.T @ frequencies
    return (observed - by_chance) / np.maximum(1 - by_chance, 1e-6), shared


def _is_weak(group: int, kappas: np.ndarray, shared: np.ndarray) -> bool:
    """Return whether a group is clearly less accurate than the others, so that accuracy cannot explain its agreement.

    `kappas` and `shared` hold the κ and the shared rows of each pair of groups.

    For independent members, each κ is about the product of two skills. Any two other groups i and j therefore give this
    group's squared skill, as κ(group, i) κ(group, j) / κ(i, j). Their own squared skill is about κ(i, j).
    """
    is_witness = shared[group] >= _MIN_SHARED_ROWS
    is_witness[group] = False
    pairs = np.triu(np.outer(is_witness, is_witness) & (shared >= _MIN_SHARED_ROWS), 1)
    # Subtracting three standard errors stops members that answer at random from making accurate ones look like copies.
    among_witnesses = kappas[pairs].sum() - 3 * np.sqrt(np.sum(1 / shared[pairs]))
    if among_witnesses <= 0:
        return False
    squared_skill = np.outer(kappas[group], kappas[group])[pairs].sum() / among_witnesses
    return bool(squared_skill <= _MAX_RELATIVE_SKILL * among_witnesses / pairs.sum())


def families(panel: Panel) -> list[list[int]]:
    """Return the groups of members that nearly always agree, although they are less accurate than the others.

    Each group starts with the member that gave the most answers.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    panel = panel.take_rows(sample_rows(np.arange(len(panel.truth)), _MAX_ROWS))
    n_answers = np.bincount(panel.members, minlength=len(panel.names))
    members = np.argsort(-n_answers, kind="stable")[:_MAX_MEMBERS]
    members = members[n_answers[members] >= _MIN_SHARED_ROWS]
    # The smallest family has two members, and it takes two more to check it.
    if len(members) < 4:
        return []
    kappas, shared = _kappas(panel, members)

    # Members that mostly answer different rows seldom vote together, so they have no vote to share.
    overlap = shared / np.maximum.outer(n_answers[members], n_answers[members])
    distances = np.where((shared >= _MIN_SHARED_ROWS) & (overlap >= 0.5), np.clip(1 - kappas, 0, 1), 1)
    groups = fcluster(linkage(squareform(distances, checks=False), "average"), 1 - _MIN_KAPPA, "distance") - 1
    is_in_group = groups == np.arange(groups.max() + 1)[:, None]
    averaging = is_in_group / is_in_group.sum(axis=1, keepdims=True)
    group_shared = averaging @ shared @ averaging.T
    group_kappas = averaging @ (kappas * shared) @ averaging.T / np.maximum(group_shared, 1e-9)

    candidates = np.flatnonzero(is_in_group.sum(axis=1) > 1).tolist()
    weak = [group for group in candidates if _is_weak(group, group_kappas, group_shared)]
    return sorted(members[is_in_group[group]].tolist() for group in weak)
