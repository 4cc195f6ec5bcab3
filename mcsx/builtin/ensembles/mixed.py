"""Generators whose members differ by design: in their learner, or in their view of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mcsx import Data, Ensemble, Learner, McsxError, Member, Training, option
from mcsx.toolkit import build, suggestion, unique_names


@dataclass
class Heterogeneous(Ensemble):
    """One member for each learner in a list."""

    name = "heterogeneous"
    uses_learner = False
    learners: list[Learner | str | dict[str, Any]] = option(
        ["tree", "logistic", "naive_bayes", "knn"],
        "Names, or names with options: [tree,{name:knn,n_neighbors:3}].",
    )

    def n_members(self, data: Data) -> int:
        return len(self.learners)

    def member_learners(self, learner: Learner) -> list[Learner]:
        return [build(Learner, spec) for spec in self.learners]

    def generate(self, training: Training) -> Iterator[Member]:
        learners = self.member_learners(training.learner)
        for index, name in enumerate(unique_names([learner.name for learner in learners])):
            yield training.member(index, learner=learners[index], name=name)


@dataclass
class Multiview(Ensemble):
    """One member for each group of columns, or for each of several row-aligned files."""

    name = "multiview"
    example = {"views": {"left": ["x0", "x1"], "right": "x[234]"}}
    views: dict[str, list[str] | str] = option(
        {},
        "Each view's columns, by name or glob pattern: {size:[mean*],shape:[a,b]}. By default the data's files.",
    )

    def _columns(self, names: Sequence[str], of_data: dict[str, list[str]]) -> dict[str, np.ndarray]:
        if not self.views and len(of_data) < 2:
            raise McsxError(
                "ensemble=multiview needs views. Give several files, as in dataset.path=[a.csv,b.csv], "
                "or groups of columns, as in ensemble.views={left:[a,b],right:[c*]}."
            )
        if not self.views:
            return {title: np.flatnonzero(np.isin(names, columns)) for title, columns in of_data.items()}
        views = {}
        for title, patterns in self.views.items():
            chosen = np.zeros(len(names), dtype=bool)
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                matches = [name == pattern or fnmatchcase(name, pattern) for name in names]
                if not any(matches):
                    raise McsxError(
                        f"No column matches '{pattern}' of the view '{title}'. {suggestion(pattern, names)}"
                    )
                chosen |= matches
            views[title] = np.flatnonzero(chosen)
        return views

    def n_members(self, data: Data) -> int:
        views = self._columns(list(data.features.columns), data.views)
        if empty := [title for title, columns in views.items() if not len(columns)]:
            raise McsxError(f"The view '{empty[0]}' has no feature columns. Give it some, or leave it out.")
        return len(views)

    def generate(self, training: Training) -> Iterator[Member]:
        for index, (title, columns) in enumerate(self._columns(training.columns, training.views).items()):
            yield training.member(index, view=columns, name=title)
