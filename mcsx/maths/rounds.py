"""Choose the ensemble sizes at which to compute a metric, when computing it at every size would be too slow."""


def log_rounds(size: int) -> list[int]:
    """Return roughly log-spaced ensemble sizes (rounds) from 1 to `size`.

    All values but the last come from one fixed sequence, so the curves of ensembles of different sizes share their
    points.

    Examples
    --------
    >>> toolkit.log_rounds(25)
    [1, 2, 3, 5, 7, 10, 15, 20, 25]
    """
    steps = {tenths * 10**power // 10 for power in range(len(str(size))) for tenths in (10, 15, 20, 30, 50, 70)}
    return sorted({step for step in steps if step < size} | {size})
