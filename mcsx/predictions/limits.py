"""Limits on input size. mcsx rejects a larger input at once, so that it does not run out of memory later."""

from mcsx.errors import McsxError

LIMITS = {
    "members": 10_000,
    "classes": 4_096,
    "label cells": 4_000_000_000,
    "probability cells": 1_000_000_000,
    "file cells": 200_000_000,
}


def check_limit(what: str, count: int, fix: str) -> None:
    """Raise an error if `count` exceeds `LIMITS[what]`. The sentence `fix` tells the user what to do."""
    if count > LIMITS[what]:
        raise McsxError(f"There are {count:,} {what}, which is more than the limit of {LIMITS[what]:,}. {fix}")


def check_size(rows: int, members: int, classes: int = 0) -> None:
    """Raise an error if predictions of this shape are too large. Pass `classes` only if they hold probabilities."""
    check_limit("members", members, "Use fewer members, and check that rows are examples and columns are members.")
    check_limit("label cells", rows * members, "Use a sample of the rows.")
    advice = "Use a sample of the rows, or give each member's predicted class instead of its probabilities."
    check_limit("probability cells", rows * members * classes, advice)
