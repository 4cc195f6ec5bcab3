"""Sizes past which mcsx refuses at once, rather than run out of memory later."""

from mcsx.errors import McsxError

LIMITS = {
    "members": 10_000,
    "classes": 4_096,
    "label cells": 4_000_000_000,
    "probability cells": 1_000_000_000,
    "file cells": 200_000_000,
}


def check_limit(what: str, count: int, mend: str) -> None:
    if count > LIMITS[what]:
        raise McsxError(f"{count:,} {what} are past the limit of {LIMITS[what]:,}. {mend}")


def check_size(rows: int, members: int, classes: int = 0) -> None:
    """Give `classes` only where probabilities are held."""
    check_limit("members", members, "Use fewer, and check that rows are examples and columns are members.")
    check_limit("label cells", rows * members, "Use a sample of the rows.")
    check_limit("probability cells", rows * members * classes, "Use a sample of the rows, or labels alone.")
