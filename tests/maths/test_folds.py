import warnings

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from mcsx.toolkit import stratified_folds


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_class_gives_scikit_learns_group_folds_without_its_warning(seed):
    rng = np.random.default_rng(seed)
    truth = np.append(rng.integers(3, size=99), 4)
    groups = np.arange(100) // 3
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=int(np.random.default_rng(seed).integers(2**31)))
    with pytest.warns(UserWarning, match="least populated"):
        expected = [held_out.tolist() for _, held_out in splitter.split(truth, truth, groups)]

    with warnings.catch_warnings(action="error"):
        folds = stratified_folds(truth, 5, seed, groups)

    assert [held_out.tolist() for _, held_out in folds] == expected
