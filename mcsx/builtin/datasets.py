"""Define the built-in data sets: scikit-learn's bundled examples, the user's files, and OpenML."""

from dataclasses import dataclass, replace
from pathlib import Path

from mcsx.components import Component, Data, Dataset
from mcsx.components.options import option
from mcsx.errors import McsxError
from mcsx.predictions.limits import check_limit
from mcsx.readers.features import FeatureSettings, read_data
from mcsx.readers.settings import TableSettings


class OptionsAsOverrides(Component):
    """A base class whose error messages write an option as a command-line override, such as dataset.target=class."""

    def spell(self, name: str, value: object) -> str:
        text = f"[{','.join(map(str, value))}]" if isinstance(value, list) else value
        return f"{self.option_prefix()}{name}={text}"


class _Bundled(Dataset):
    def load(self) -> Data:
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{self.name}")(as_frame=True)
        return Data(bunch.data, bunch.target_names[bunch.target])


@dataclass
class BreastCancer(_Bundled):
    """Wisconsin diagnostic breast cancer: 569 rows, 30 features, 2 classes."""

    name = "breast_cancer"


@dataclass
class Iris(_Bundled):
    """Fisher's irises: 150 rows, 4 features, 3 classes."""

    name = "iris"


@dataclass
class Wine(_Bundled):
    """Wine cultivars: 178 rows, 13 features, 3 classes."""

    name = "wine"


@dataclass
class Digits(_Bundled):
    """Handwritten digits: 1,797 rows, 64 features, 10 classes."""

    name = "digits"


@dataclass
class RareDigit(Dataset):
    """An imbalanced task, to tell the handwritten 8s from the other digits: 1,797 rows, of which 174 are 8s."""

    name = "rare_digit"

    def load(self) -> Data:
        digits = Digits().load()
        return Data(digits.features, ["eight" if digit == 8 else "other" for digit in digits.y])


@dataclass(kw_only=True)
class File(OptionsAsOverrides, FeatureSettings, Dataset):
    """A table in a CSV, TSV, Parquet, Excel, JSON Lines or ARFF file.

    If you give several files, they must hold different features (views) of the same rows.
    """

    name = "file"
    label = TableSettings.label

    def load(self) -> Data:
        return read_data(self)

    def load_test(self, paths: list[Path], like: Data) -> Data:
        if len(paths) != len(self.paths):
            raise McsxError(f"Give one test file for each of the {len(self.paths)} training files.")
        return read_data(replace(self, path=paths), like)


@dataclass
class OpenML(Dataset):
    """A data set from OpenML, downloaded once into scikit-learn's cache."""

    name = "openml"
    id: int | str = option(help="The data set's OpenML number or name, such as 31 or credit-g.")
    version: int | None = option(
        None,
        "The data set's version on OpenML, if dataset.id is a name. By default, the oldest active version.",
        minimum=1,
    )
    target: str | None = option(None, "The column of true labels. By default, the target that OpenML lists.")

    def label(self) -> str:
        return f"openml-{self.id}"

    def load(self) -> Data:
        from sklearn.datasets import fetch_openml

        text = str(self.id)
        if text.isdecimal() and self.version:
            raise McsxError(
                f"dataset.id={text} is a number, which already identifies one version of a data set. Leave out "
                "dataset.version, or give the data set's name as dataset.id."
            )
        query = {"data_id": int(text)} if text.isdecimal() else {"name": text, "version": self.version or "active"}
        try:
            bunch = fetch_openml(**query, target_column=self.target or "default-target", as_frame="auto", n_retries=1)
        except OSError as error:
            raise McsxError(
                f"'{text}' could not be downloaded from OpenML ({error}). Check the network, or download the data "
                "yourself and use dataset=file."
            ) from None
        except (ValueError, KeyError) as error:
            raise McsxError(
                f"The OpenML data set '{text}' cannot be used. Check dataset.id and dataset.target. {error}"
            ) from None
        if bunch.target is None or bunch.target.ndim != 1:
            raise McsxError(f"The OpenML data set '{text}' has no single target. Name one with dataset.target=COLUMN.")
        if not hasattr(bunch.data, "toarray"):
            return Data(bunch.data, bunch.target)
        import pandas as pd

        n_cells = bunch.data.shape[0] * bunch.data.shape[1]
        check_limit("file cells", n_cells, "mcsx stores sparse features as a dense table, so use a subset of the data.")
        return Data(pd.DataFrame(bunch.data.toarray(), columns=bunch.feature_names), bunch.target)
