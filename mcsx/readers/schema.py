"""What some files hold: the truth, how their rows line up, the members, and what is left out."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Vocabulary, label_key
from mcsx.predictions.limits import check_size
from mcsx.readers.joining import is_key, join, not_data
from mcsx.readers.long import Long, determines, long_layout, named_like_members
from mcsx.readers.member_columns import Expected, Member
from mcsx.readers.roles import Roles, answered_classes
from mcsx.readers.settings import PredictionSettings, file_titles, stem
from mcsx.readers.sheet import TARGET_NAMES, Column, Sheet, columns_named, target_columns

_TRUTH_FILES = (*TARGET_NAMES, "labels", "solution", "answers")
_TRAINING_FILES = ("train", "training", "train_data")
# In standard errors: a training table is read for members only if every column beats chance by this much.
_LIKE_A_MODEL = 3
_ROLE_WORDS = {"row_weights": "weights"}


class Survey:
    """Unless `labelled`, no truth is read, and the members must be `expected`."""

    def __init__(
        self, sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
    ) -> None:
        self.settings, self.expected, self.sheets = settings, expected, sheets
        self.titles = dict(zip(sheets, file_titles([sheet.path for sheet in sheets]), strict=True))
        self.targets = _truth_among(target_columns(sheets, settings), sheets) if labelled else []
        self.vocabulary = self._classes(labelled)
        named = {settings.member} - {None, "none"}
        for name in (*settings.forced(), *settings.listed("as_confidences"), *map(str, named)):
            columns_named(sheets, name)
        self.describing = {role: columns_named(sheets, name) for role, name in settings.row_columns().items()}
        self.dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
        self.long = {sheet: layout for sheet in sheets if (layout := self._long(sheet))}
        self._survey_all()
        if expected:
            self._keep_expected(expected)

    def _survey_all(self) -> None:
        self._join()
        self.members: list[Member] = []
        self.others: dict[Column, str] = {}
        for sheet in self.sheets:
            self._survey(sheet)
        if self._position_fits_better():
            warn("The saved indices differ in order, but the answers fit the truth by position, which is used.")
            self.settings = replace(self.settings, id="none")
            self._survey_all()
        who = next((column.name for column in self.others if named_like_members(column)), None)
        if who and len(self.members) == 1 and not self.expected and not self.settings.member:
            raise McsxError(
                f"'{self.sheets[0].path}' seems to have a row for each answer by a '{who}', but no column tells the "
                f"items apart. Give one, with one row for each item and '{who}', and name both: "
                f"{self.settings.spell('id', 'COLUMN')} {self.settings.spell('member', who)}. If it is one model's, "
                f"give {self.settings.spell('member', 'none')}."
            )

    def _position_fits_better(self) -> bool:
        """A shuffled frame keeps its index, while predictions made from it are often counted afresh."""
        keys = self.joined.id_columns
        if self.y is None or self.settings.id or not keys or keys[0] is not keys[0].sheet.index:
            return False
        if {sheet.n_rows for sheet in self.sheets} != {self.targets[0].sheet.n_rows} or len(self.sheets) < 2:
            return False
        truth = self.vocabulary.encode(self.targets[0].true_labels(), "The target")
        by_position = Roles(self.vocabulary, truth, self.settings, None, True)
        by_index = (replace(by_position, truth=self._truth_of(member.columns[0].sheet)) for member in self.members)
        leads = [by_position.strength(m) - roles.strength(m) for m, roles in zip(self.members, by_index, strict=True)]
        return max(leads, default=0) > 3 > -min(leads, default=0)

    def _truth_of(self, sheet: Sheet) -> np.ndarray:
        """A code for each of its rows, or -1."""
        rows, truth = self.joined.rows[self.by_row[sheet]], np.full(self.by_row[sheet].n_rows, -1)
        if self.y is not None:
            truth[rows[rows >= 0]] = self.vocabulary.encode(self.y, "The target")[rows >= 0]
        return truth[self.long[sheet].item.positions] if sheet in self.long else truth

    def _classes(self, labelled: bool) -> Vocabulary:
        truths = [column.true_labels() for column in self.targets]
        found = [Vocabulary.of_target(labels, self.settings.allows_gaps).classes for labels in truths]
        known: list[Any] = [
            [*map(label_key, self.settings.listed("classes"))],
            *([self.expected.classes] if self.expected else []),
        ]
        has_gaps = (
            not truths
            or any(None in labels for labels in truths)
            or (self.settings.may_lack_truth and len(self.sheets) > 1)
        )
        if labelled and has_gaps and not any(map(len, known)):
            others = [c for sheet in self.sheets for c in sheet.columns.values() if c not in self.targets]
            found.append(answered_classes(others, Vocabulary(found[0] if found else []), self.settings))
        if self.settings.may_lack_truth and len(known[0]) > 1 and not self.expected:
            return Vocabulary(known[0])
        vocabulary = Vocabulary([label for classes in (*known, *found[:1]) for label in classes])
        for classes in found[1:]:
            vocabulary = Vocabulary([*vocabulary.classes, *(c for c in classes if vocabulary.find(c) is None)])
        if len(vocabulary.keys) < 2 and has_gaps:
            raise McsxError(f"Which are the classes? Name them, as in {self.settings.spell('classes', ['no', 'yes'])}.")
        if len(vocabulary.keys) < 2:
            raise McsxError(f"The target holds only one class ({listing(vocabulary.keys)}). Give at least two.")
        return vocabulary

    def _about_rows(self, sheet: Sheet) -> list[Column]:
        described = (column for columns in self.describing.values() for column in columns)
        return [column for column in dict.fromkeys((*self.targets, *described)) if column.sheet is sheet]

    def _free(self, sheet: Sheet, *taken: Column) -> list[Column]:
        reserved = {*self._about_rows(sheet), *self.dropped, *taken}
        return [column for column in sheet.columns.values() if column not in reserved]

    def _roles(self, columns: list[Column], truth: np.ndarray, own_file: bool) -> Roles:
        return Roles(self.vocabulary, truth, self.settings, self.expected, own_file).assign(columns)

    def _long(self, sheet: Sheet) -> Long | None:
        """Unless it is said to be, only where no other file holds members, and one member's columns are left."""
        settings, others = self.settings, [other for other in self.sheets if other is not sheet]
        truth = next((column for column in self.targets if column.sheet is sheet), None)
        beside_truth = not truth and [column.sheet for column in self.targets] == others
        if not (sheet.find(settings.member) if settings.member else not others or beside_truth):
            return None

        def is_item(column: Column) -> bool:
            return determines(column, truth) if truth else all(other.find(column.name) for other in others)

        layouts = []
        codes = self.vocabulary.encode(truth.true_labels(), "The target") if truth else np.full(sheet.n_rows, -1)
        for layout in long_layout(self._free(sheet), settings, is_item):
            roles = self._roles(self._free(sheet, layout.item, layout.member), codes, True)
            if named_like_members(layout.member):
                roles.leave_out_guessers()
            elif layout.member.is_numeric and not settings.member:
                continue  # As likely the visits of one patient.
            names_members = not self.expected or any(map(self.expected.knows, map(str, layout.member.distinct_labels)))
            if settings.member or (names_members and len(roles.members) == 1):
                layouts.append(layout)
        layouts = [layout for layout in layouts if named_like_members(layout.member)] or layouts
        if settings.member and not layouts:
            mend = settings.spell("id", "COLUMN")
            raise McsxError(f"Which column of '{sheet.path}' names the items, once for each member? Give {mend}.")
        if len({tuple(layout.member.positions) for layout in layouts}) > 1:
            raise McsxError(
                f"'{sheet.path}' has a row for each answer, but which column names who gave it, "
                f"{listing(dict.fromkeys(layout.member.name for layout in layouts))}? Say so, as in "
                f"{settings.spell('member', layouts[0].member.name)}."
            )
        return layouts[0] if layouts else None

    def _join(self) -> None:
        """A long sheet takes part with a row for each item."""
        self.by_row = {sheet: sheet for sheet in self.sheets}
        self.by_row |= {sheet: layout.items(self._about_rows(sheet)) for sheet, layout in self.long.items()}
        id_name = next((layout.item.name for layout in self.long.values()), self.settings.id)
        targets = [*map(self.joined_column, self.targets)]
        self.joined = join(list(self.by_row.values()), self.settings, id_name, targets)
        self.y = self.joined.agreed(targets, "target") if targets else None

    def joined_column(self, column: Column) -> Column:
        return self.by_row[column.sheet].columns[column.name]

    def _survey(self, sheet: Sheet) -> None:
        layout, rows = self.long.get(sheet), self.joined.rows[self.by_row[sheet]]
        columns = self._free(sheet, *self.joined.id_columns, *((layout.item, layout.member) if layout else ()))
        truth, is_alone = self._truth_of(sheet), self._is_alone(sheet)
        if self._holds_features(sheet, columns, truth):
            features = [column for column in columns if column.name not in self.settings.forced()]
            self.others |= dict.fromkeys(features, "is taken for a feature")
            columns = [column for column in columns if column not in self.others]
        repeated = [column for column in columns if self._is_in_every_file(column)]
        if len(repeated) < len(columns) and not self.expected:
            self.others |= dict.fromkeys(repeated, "is the same in every file")
            columns = [column for column in columns if column not in repeated]
        check_size(sheet.n_rows, len(columns) // len(self.vocabulary.keys))
        is_own = bool(layout) or not is_alone or bool(self.expected and self.expected.knows(self.titles[sheet]))
        roles = self._roles(columns, truth, is_own)
        if layout:
            roles.leave_out_guessers()
        self.others |= roles.others
        owners = layout.rows_by_member() if layout else [(self.titles[sheet], np.arange(sheet.n_rows))]
        for title, own_rows in owners:
            for member in roles.members:
                name = _named(member.name, title, len(roles.members) == 1, is_alone and not layout)
                self.members.append(replace(member, name=name, rows=np.append(own_rows, -1)[rows]))

    def _is_alone(self, sheet: Sheet) -> bool:
        """A panel's members keep their names when a file of true labels joins theirs."""
        others = [other for other in self.sheets if other is not sheet]
        return not others or (self.settings.may_lack_truth and all(map(self._holds_only_truth, others)))

    def _holds_only_truth(self, sheet: Sheet) -> bool:
        """It may have remarks too."""
        free = self._free(sheet, *self.joined.id_columns)
        has_truth = any(column.sheet is sheet for column in self.targets)
        return not free or (has_truth and not self._roles(free, self._truth_of(sheet), True).members)

    def _is_in_every_file(self, column: Column) -> bool:
        """Beside each model's own columns, some tools copy the features. Two models may well agree, but not three."""
        twins = [twin for sheet in self.sheets if (twin := sheet.columns.get(column.name))]
        if len(twins) < max(3, len(self.sheets) - 1) or self.long or column.name in self.settings.forced():
            return False
        first, *rest = (twin.cells[self.joined.rows[twin.sheet]] for twin in twins)
        return len(first) >= 30 and all(np.array_equal(first, other) for other in rest)

    def _holds_features(self, sheet: Sheet, columns: list[Column], truth: np.ndarray) -> bool:
        """The table that the models were fitted to, given beside their files for its truth."""
        if [column.sheet for column in self.targets] != [sheet] or len(self.sheets) < 2:
            return False
        if all(other.find(self.targets[0].name) for other in self.sheets):
            return True
        if not _is_named(sheet, _TRAINING_FILES):
            return False
        with suppress(McsxError):
            roles = self._roles(columns, truth, False)
            return bool(roles.others) or any(roles.strength(member) < _LIKE_A_MODEL for member in roles.members)
        return True

    def _keep_expected(self, expected: Expected) -> None:
        if len(self.members) == 1 and not expected.knows(self.members[0].name):
            self.members = [replace(self.members[0], name=self.titles[self.members[0].columns[0].sheet])]
        found = [member.name for member in self.members]
        names = expected.matched(found)
        self.members = [replace(m, name=names[m.name]) for m in self.members if m.name in names] or self.members
        strangers = [name for name in found if name not in names and not expected.knows(name)]
        if self.long and names and strangers:
            warn(f"The answers of {listing(strangers, 4)} are not used: the recommendation was made without them.")
        if self.long and (absent := [name for name in expected.members if name not in names.values()]) and names:
            # In a long table, a member that answered none of these items has no row.
            self.members += [replace(self.members[0], name=name, rows=0 * self.members[0].rows - 1) for name in absent]

    def left_out(self) -> dict[str, list[str]]:
        """The names of the columns that are not read, by the reason."""
        by_reason = defaultdict(list)
        for column, reason in self.others.items():
            by_reason[reason].append(column.name)
        return {reason: list(dict.fromkeys(names)) for reason, names in by_reason.items()}

    def lines(self) -> list[str]:
        """The reading, for its user to check."""
        shown = {"rows": self._rows_text()}
        if self.targets:
            classes = listing(self.vocabulary.keys, 6)
            shown["truth"] = f"{self._called(self.targets[0])}, with {len(self.vocabulary.keys)} classes: {classes}"
            if self.settings.may_lack_truth and self.y is not None:
                shown["truth"] += f"; known for {sum(label is not None for label in self.y):,}"
        elif not self.expected:
            shown["truth"] = f"none; the classes are {listing(self.vocabulary.keys, 12)}"
        kinds = defaultdict(list)
        for member in self.members:
            numbers = "logits" if self.settings.logits else "probabilities"
            of_one = f" of {next(iter(member.probabilities))}" if len(member.probabilities) == 1 else ""
            kinds["labels" if member.labels else numbers + of_one].append(member.name)
        shown |= {
            kind: f"{len(names)} member{'s' * (len(names) > 1)}: {listing(names, 8)}" for kind, names in kinds.items()
        }
        if confident := [member.name for member in self.members if member.confidence]:
            shown["confidences"] = f"of {listing(confident, 8)}"
        shown |= {_ROLE_WORDS.get(role, role): self._called(columns[0]) for role, columns in self.describing.items()}
        unread = [f"{listing(names, 5)}: {reason}" for reason, names in self.left_out().items()]
        entries = [*shown.items(), *(("not read", text) for text in unread[:8])]
        entries += [("not read", f"more, for {len(unread) - 8} other reasons")] * (len(unread) > 8)
        entries += [("", f"{self.settings.spell('use', 'COLUMN')} makes a column a member")] * bool(unread)
        width = max(len(title) for title, _ in entries)
        return [f"{title:<{width}}  {text}" for title, text in entries]

    def _called(self, column: Column) -> str:
        return f"'{column.name}'" + f" of {column.sheet.path.name}" * (len(self.sheets) > 1)

    def _rows_text(self) -> str:
        text, keys = f"{len(next(iter(self.joined.rows.values()))):,}", self.joined.id_columns
        if keys:
            key = "the saved index" if keys[0] is keys[0].sheet.index else f"'{keys[0].name}'"
            text += f", {'joined on' if len(self.sheets) > 1 else 'named by'} {key}"
        elif len(self.sheets) > 1:
            text += ", joined by position"
        return text + "".join(f"; a line for each '{layout.member.name}'" for layout in list(self.long.values())[:1])


def surveyed(sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool) -> Survey:
    """Where a row needs neither an id nor a true label, an empty one may be a row that no member answered."""
    survey = Survey(sheets, settings, expected, labelled)
    is_among_rows = any(min(sheet.cells.empty_lines, default=np.inf) < sheet.cells.lines[-1] for sheet in sheets)
    if not is_among_rows or survey.long or survey.joined.id_columns or (survey.y is not None and None not in survey.y):
        return survey
    warn("Empty rows are kept, as rows that no member answered, so that the others keep their places.")
    return Survey([Sheet(sheet.cells.with_empty_rows(), settings) for sheet in sheets], settings, expected, labelled)


def _named(name: str, title: str, is_lone: bool, in_one_table: bool) -> str:
    """A file of its own names a member."""
    if in_one_table:
        return name or title
    return title if is_lone or not name else f"{title}/{name}"


def _is_named(sheet: Sheet, stems: tuple[str, ...]) -> bool:
    return stem(sheet.path).casefold() in stems


def _truth_among(targets: list[Column], sheets: list[Sheet]) -> list[Column]:
    """Submission files name their prediction as the truth is named; then its content, or a file's name, must tell."""
    if len(targets) < 2:
        return targets
    targets = [column for column in targets if not column.fractions] or targets
    if len(official := [column for column in targets if _is_named(column.sheet, _TRUTH_FILES)]) == 1:
        targets = [column for column in targets if column in official or not _differs(column, official[0])]
    bare = [
        column
        for column in targets
        if sum(not (not_data(other) or is_key(other, sheets)) for other in column.sheet.columns.values()) == 1
    ]
    if len(bare) < 2:
        return targets
    named = [column for column in bare if _is_named(column.sheet, _TRUTH_FILES)]
    named = named or [column for column in targets if _is_named(column.sheet, _TRAINING_FILES)]
    if len(named) != 1:
        settings = sheets[0].settings
        raise McsxError(
            f"Several files hold nothing but a column '{bare[0].name}'. Name the one with the true labels truth.csv, "
            "or give its column a name of its own."
            + f" If each is a member's, give {settings.spell('target', 'none')}."
            * settings.may_lack_truth
        )
    return named


def _differs(column: Column, truth: Column) -> bool:
    """Whether it must be a prediction: its file has no other labels, and it is no copy of the truth in any order."""
    classes = set(truth.distinct_labels)
    others = (other for other in column.sheet.columns.values() if other is not column and not other.fractions)
    if len(column.cells) < len(truth.cells) or any(set(other.distinct_labels) == classes for other in others):
        return False
    return Counter(column.labels()) != Counter(truth.labels())
