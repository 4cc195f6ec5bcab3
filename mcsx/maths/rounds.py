"""The ensemble sizes (rounds) at which to compute a measure that is too costly to compute after every member."""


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
