"""NumPy files of predictions, as the columns that a table of the same predictions would have."""

import zipfile
from pathlib import Path

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.labels import Vocabulary
from mcsx.predictions.limits import check_limit
from mcsx.readers.formats import reading
from mcsx.readers.layout import Cells
from mcsx.readers.settings import TableSettings, stem
from mcsx.readers.sheet import TARGET_NAMES

SUFFIXES = (".npy", ".npz")
_WHOLE_POOL = ("labels", "predictions", "probabilities", "proba", "preds")


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path, "NumPy arrays without pickled objects", zipfile.BadZipFile):
        content = np.load(path, allow_pickle=False, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return {stem(path): content}
        with content:
            return dict(content)


def array_cells(
    files: dict[Path, dict[str, np.ndarray]], settings: TableSettings, classes: np.ndarray | None
) -> dict[Path, Cells]:
    arrays = {name: array for content in files.values() for name, array in content.items()}
    target = next((arrays[name] for name in (settings.target, *TARGET_NAMES) if name in arrays), None)
    classes = arrays.get("classes", classes)
    if classes is None and target is not None and target.ndim == 1:
        Vocabulary.of_target(np.asarray(target))
        classes = np.unique(target)
    return {path: _cells(path, content, classes) for path, content in files.items()}


def _cells(path: Path, content: dict[str, np.ndarray], classes: np.ndarray | None) -> Cells:
    content = {name: array for name, array in content.items() if name != "classes"}
    given_names = content.pop("names", None)
    check_limit("file cells", sum(array.size for array in content.values()), "Use a sample of the rows.")
    columns: dict[str, np.ndarray] = {}
    for key, array in content.items():
        array = array.astype(str) if array.dtype.kind == "S" else np.asarray(array)
        if not 1 <= array.ndim <= 3:
            raise McsxError(
                f"'{key}' in '{path}' has shape {array.shape}. Give rows, rows × members or rows × members × classes."
            )
        if array.ndim == 1 or array.shape[1:] == (1,):
            columns[key] = array.ravel()
            continue
        one_model = array.ndim == 2 and key not in _WHOLE_POOL[:2] and _sums_to_one(array)
        array, names = (array[:, None], [key]) if one_model else (array, _names(key, array, given_names, content))
        if array.ndim == 2:
            columns.update(zip(names, array.T, strict=True))
            continue
        titles = np.arange(array.shape[2]) if classes is None else classes
        if len(titles) != array.shape[2]:
            raise McsxError(
                f"'{key}' in '{path}' has {array.shape[2]} probabilities a member, but the classes are "
                f"{listing(titles)}. Save rows × members × classes, with an array 'classes' that names the last axis."
            )
        for member, name in enumerate(names):
            columns.update({f"{name}:{title}": array[:, member, place] for place, title in enumerate(titles)})
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        shapes = listing(f"{key} {array.shape}" for key, array in content.items())
        raise McsxError(f"The arrays in '{path}' differ in length ({shapes}). The first axis of each must be the rows.")
    lone_matrix = path.suffix.lower() == ".npy" and next(iter(columns)) == "1"
    rows = np.arange(1, lengths.pop() + 1)
    return Cells(path, list(columns), list(columns.values()), rows, row_word="row", has_header=not lone_matrix)


def _sums_to_one(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and bool(np.allclose(array[~np.isnan(array).all(axis=1)].sum(axis=1), 1, atol=0.03))


def _names(key: str, array: np.ndarray, given: np.ndarray | None, content: dict[str, np.ndarray]) -> list[str]:
    check_limit("members", array.shape[1], "Check that the first axis is the rows.")
    if given is not None:
        if len(given) != array.shape[1]:
            raise McsxError(f"There are {len(given)} names for the {array.shape[1]} members in '{key}'.")
        return given.astype(str).tolist()
    several = sum(other.ndim > 1 for other in content.values()) > 1
    return [f"{key}-m{member + 1}" if several else str(member + 1) for member in range(array.shape[1])]
