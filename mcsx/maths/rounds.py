"""The rounds at which a measure is taken when it cannot be updated member by member."""


def log_rounds(size: int) -> list[int]:
    """Return log-spaced rounds from 1 to `size`. Ensembles of all sizes share these rounds, apart from the last.

    Examples
    --------
    >>> toolkit.log_rounds(25)
    [1, 2, 3, 5, 7, 10, 15, 20, 25]
    """
    steps = {tenths * 10**power // 10 for power in range(len(str(size))) for tenths in (10, 15, 20, 30, 50, 70)}
    return sorted({step for step in steps if step < size} | {size})
