"""Turn the names of metrics, parameters and tags, which can hold users' text, into keys that MLflow accepts."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterable

MAX_NAME = 250


def valid_keys(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a different valid key.

    A name gets its ASCII form, under which stored runs have it, unless that form is invalid or another name's too.
    """
    plain = {name: _with_underscores(name, re.ASCII) for name in names}
    uses = Counter(plain.values())
    return {name: key if uses[key] == 1 and _is_valid(key) else _unique_key(name) for name, key in plain.items()}


def _with_underscores(name: str, alphabet: re.RegexFlag) -> str:
    return re.sub(r"[^\w\-./ ]|\.(?=\.)", "_", name, flags=alphabet)[:MAX_NAME]


def _is_valid(key: str) -> bool:
    """Return whether a key is a relative path in its shortest form, as MLflow requires."""
    return key == posixpath.normpath(key) and key != "." and not key.startswith("/")


def _unique_key(name: str) -> str:
    """Return the name itself if MLflow accepts it, or else its valid parts followed by a hash of the whole."""
    key = _with_underscores(name, re.UNICODE)
    if key == name and _is_valid(key):
        return key
    suffix = "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    path = "/".join(part for part in key.split("/") if part not in ("", "."))
    return path[: MAX_NAME - len(suffix)] + suffix
