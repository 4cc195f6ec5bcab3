"""`python -m benchmarks.comparisons`: how often a comparison claims a difference between methods that are equal."""

import numpy as np

import mcsx

N_COMPARISONS = 1000
N_ROWS = 200
# The numbers of methods, data sets, levels of a factor, folds and repeats, and whether there is a control.
DESIGNS = [
    (2, 1, 1, 2, 10, False),
    (2, 1, 1, 10, 1, False),
    (2, 1, 1, 10, 10, False),
    (4, 1, 1, 5, 2, False),
    (2, 3, 1, 5, 2, False),
    (2, 3, 3, 5, 2, False),
    (4, 3, 1, 5, 2, False),
    (3, 4, 1, 5, 2, False),
    (2, 10, 1, 5, 1, False),
    (4, 14, 1, 5, 1, False),
    (4, 14, 1, 5, 1, True),
]


def equal_errors(rng: np.random.Generator, n_methods: int, folds: int, repeats: int) -> np.ndarray:
    """Cross-validate nearest-mean classifiers, each on its own equally useful features. Return methods × trials."""
    y = np.arange(N_ROWS) % 2 * 2 - 1
    features = rng.normal(size=(n_methods, N_ROWS, 5)) + 0.3 * y[:, None]
    fold_of_row = rng.permuted(np.tile(np.arange(N_ROWS) % folds, (repeats, 1)), axis=1)
    is_test = (fold_of_row[:, None] == np.arange(folds)[:, None]).reshape(-1, N_ROWS)
    directions = (~is_test * y) @ features
    is_wrong = np.sign(directions @ features.transpose(0, 2, 1)) != y
    return (is_wrong * is_test).sum(axis=2) / is_test.sum(axis=1)


def as_run(method: str, data_set: str, level: int, errors: np.ndarray, folds: int) -> mcsx.Result:
    config = {"protocol": {"name": "kfold", "label_noise": level / 10}}
    data = {"name": data_set, "fingerprint": data_set, "splits": "", "test_share": 1 / folds}
    run = mcsx.Result("run", "", method, method, "", config, {}, data)
    run.metrics["test/error"] = float(errors.mean())
    run.trials["test/error"] = errors.tolist()
    run.meanings["test/error"] = mcsx.Meaning("share of rows", "lower")
    return run


def main() -> None:
    print(
        "| methods | data sets | levels | folds × repeats | control | names a better method | claims any difference |"
    )
    print("|---:|---:|---:|---:|---|---:|---:|")
    for n_methods, n_sets, n_levels, folds, repeats, has_control in DESIGNS:
        rng = np.random.default_rng(0)
        n_named = n_claimed = 0
        for _ in range(N_COMPARISONS):
            runs = [
                as_run(f"m{method}", f"d{data_set}", level, errors, folds)
                for level in range(n_levels)
                for data_set in range(n_sets)
                for method, errors in enumerate(equal_errors(rng, n_methods, folds, repeats))
            ]
            comparison = mcsx.compare(runs, control="m0" if has_control else None)
            tables = comparison.levels.values() if isinstance(comparison, mcsx.FactorComparison) else [comparison]
            n_named += any(table.differences for table in tables)
            n_claimed += any(table.differences or (table.tests and table.tests.rejects) for table in tables)
        design = f"{n_methods} | {n_sets} | {n_levels} | {folds} × {repeats} | {'yes' if has_control else 'no'}"
        print(f"| {design} | {n_named / N_COMPARISONS:.1%} | {n_claimed / N_COMPARISONS:.1%} |", flush=True)


if __name__ == "__main__":
    main()
