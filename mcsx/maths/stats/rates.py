"""Compare proportions between two samples whose rows may come in dependent groups."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rates:
    """Several proportions that were measured on one sample. Each array has an entry per proportion.

    `design_effects` is how many times larger a proportion's variance is than it would be with independent trials.
    `n_groups` is the number of groups in the sample, or infinity if the rows are independent.
    """

    hits: np.ndarray
    trials: np.ndarray
    design_effects: np.ndarray
    n_groups: float

    @classmethod
    def count(
        cls, hits: np.ndarray, trials: np.ndarray, groups: np.ndarray, columns: np.ndarray, n_columns: int
    ) -> "Rates":
        """Add up some entries' hits and trials. `groups` holds each entry's group, and `columns` its proportion."""
        cells, cell_of_entry = np.unique(groups * n_columns + columns, return_inverse=True)
        cell_hits, cell_trials = (np.bincount(cell_of_entry, values, len(cells)) for values in (hits, trials))
        column = cells % n_columns

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(column, values, n_columns)

        all_hits, all_trials, n_cells = total(cell_hits), total(cell_trials), total(cell_trials > 0)
        rates = all_hits / np.maximum(all_trials, 1e-12)
        # This is the cluster-robust variance of a ratio of sums, over the binomial variance.
        spread = total((cell_hits - rates[column] * cell_trials) ** 2) * n_cells / np.maximum(n_cells - 1, 1)
        design_effects = spread / np.maximum(all_trials * rates * (1 - rates), 1e-12)
        return cls(all_hits, all_trials, np.maximum(design_effects, 1), np.inf)

    @property
    def values(self) -> np.ndarray:
        """The proportions, with NaN where there were no trials."""
        return self.hits / np.where(self.trials > 0, self.trials, np.nan)


@dataclass(frozen=True)
class Shifts:
    """The changes in some proportions, with their standard errors and two-sided p-values.

    A change is measured as Cohen's h, the difference of 2·arcsin √p. Its variance does not depend on p, so changes in
    rare and in common events can be compared.
    """

    before: np.ndarray
    after: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    p_values: np.ndarray


def compare_rates(before: Rates, after: Rates) -> Shifts:
    """Test each proportion for a change, by Fisher's exact test on the effective numbers of trials."""
    from scipy.special import ndtri, stdtr
    from scipy.stats import hypergeom

    # A sample with no hits cannot show its design effect, and new rows may come without their groups.
    design_effects = np.maximum(before.design_effects, after.design_effects)
    n_before, n_after = (np.ceil(rates.trials / design_effects) for rates in (before, after))
    old, new = np.nan_to_num(before.values), np.nan_to_num(after.values)
    hits = np.round(new * n_after)
    population = (np.maximum(n_before + n_after, 1), hits + np.round(old * n_before), n_after)
    tails = np.minimum(hypergeom.cdf(hits, *population), hypergeom.sf(hits - 1, *population)).clip(1e-300, 0.5)
    # A design effect that was estimated from few groups is itself uncertain, as in Student's t-test.
    tails = stdtr(max(min(before.n_groups, after.n_groups) - 1, 1), ndtri(tails))
    sizes = 2 * np.arcsin(np.sqrt(after.values)) - 2 * np.arcsin(np.sqrt(before.values))
    errors = np.sqrt(1 / np.maximum(n_before, 1) + 1 / np.maximum(n_after, 1))
    return Shifts(before.values, after.values, sizes, errors, 2 * tails)
