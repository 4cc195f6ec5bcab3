"""Compare nested values with a recording of them."""

import math

# Linear algebra libraries round differently from one machine to the next. Pools are fitted in single precision:
# between OpenBLAS's kernels, an audit's numbers moved by up to 3e-7, and the pools' own weights by up to 9e-6.
DOUBLE_PRECISION, SINGLE_PRECISION, POOL_WEIGHTS = 1e-9, 5e-6, 1e-4


def differences(then, now, tolerance=DOUBLE_PRECISION, place=""):
    """List where `now` departs from `then`. Floats may differ by the tolerance, and a dict may gain keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        found = [f"{place}/{key} is missing" for key in then if key not in now]
        parts = [(then[key], now[key], f"{place}/{key}") for key in then if key in now]
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            return [f"{place} had {len(then)} items, and has {len(now)}"]
        found, parts = [], [(part, now[at], f"{place}[{at}]") for at, part in enumerate(then)]
    else:
        return [] if is_same(then, now, tolerance) else [f"{place} was {then!r}, and is {now!r}"]
    for before, after, inner in parts:
        found += differences(before, after, tolerance, inner)
    return found


def is_same(then, now, tolerance):
    if {type(then), type(now)} in ({float}, {float, int}):
        return math.isclose(then, now, rel_tol=tolerance, abs_tol=tolerance) or (math.isnan(then) and math.isnan(now))
    return type(then) is type(now) and then == now
