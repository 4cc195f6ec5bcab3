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
from mcsx.readers.long import (
    ANSWER,
    MOST_LABELS_PER_ITEM,
    LongLayout,
    answers_named_like_truth,
    candidate_layouts,
    label_positions,
    labels_per_item,
    named_like_members,
)
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.roles import Roles, answered_classes
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings, file_titles, stem
from mcsx.readers.sheet import Column, Sheet, columns_named, target_columns

_TRUTH_FILES = (*TARGET_NAMES, "labels", "solution", "answers")
_TRAINING_FILES = ("train", "training", "train_data")
# In standard errors: a training table is read for members only if every column beats chance by this much.
_LIKE_A_MODEL = 3
# In fewer lines, two members' answers may tell the rows apart by chance.
_FEWEST_LINES = 30


class Schema:
    """The role of every column in some sheets, wide or long. It never builds an array of rows × members.

    Unless `labelled`, no truth is read, and the members must be `expected`.
    """

    def __init__(
        self, sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
    ) -> None:
        self.settings, self.expected, self.sheets = settings, expected, sheets
        self.titles = dict(zip(sheets, file_titles([sheet.path for sheet in sheets]), strict=True))
        self.labelled = labelled
        self.named_like_truth = answers_named_like_truth(sheets, settings)
        self.targets = _truth_among(target_columns(sheets, settings, self.named_like_truth), sheets) if labelled else []
        truths = [column.true_labels() for column in self.targets]
        self.true_classes = [Vocabulary.of_target(labels, settings.allows_gaps).classes for labels in truths]
        self.has_gaps = (
            not truths or any(None in labels for labels in truths) or (settings.may_lack_truth and len(sheets) > 1)
        )
        for name in (*settings.forced(), *settings.listed("as_confidences")):
            columns_named(sheets, name)
        if settings.member is not None and settings.member != "none":
            columns_named(sheets, settings.member)
        self.describing = {role: columns_named(sheets, name) for role, name in settings.row_columns().items()}
        self.dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
        self.long = {sheet: layout for sheet in sheets if (layout := self._long(sheet))}
        self.vocabulary = self._classes(self.long)
        self._check_classes()
        self._find_all_members()
        if expected and not self.is_sparse:
            self._keep_expected(expected)

    @property
    def is_sparse(self) -> bool:
        """Whether the answers are for a consensus and come from a long table, so that there may be a huge crowd."""
        return self.settings.may_lack_truth and bool(self.long)

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.joined.rows.values())))

    @property
    def has_fixed_classes(self) -> bool:
        """Whether every class is known in advance, so that no answer can add one."""
        return bool(self.expected) or (self.settings.may_lack_truth and len(self.settings.listed("classes")) > 1)

    @property
    def infers_classes(self) -> bool:
        """Whether the classes come from the answers too, because the true labels may not show them all."""
        return self.labelled and self.has_gaps and not self.expected and not self.settings.listed("classes")

    def _find_all_members(self) -> None:
        self._join()
        self.members: list[MemberColumns] = []
        self.others: dict[Column, str] = {}
        for sheet in self.sheets:
            self._find_members(sheet)
        if self._position_fits_better():
            warn("The saved indices differ in order, but the answers fit the truth by position, which is used.")
            self.settings = replace(self.settings, id="none")
            self._find_all_members()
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

    def _row_of_each_line(self, sheet: Sheet) -> np.ndarray:
        """Return the joined row that each line of the sheet is about, or -1 if that row is left out."""
        own_rows = self.joined.rows[self.by_row[sheet]]
        rows = np.full(self.by_row[sheet].n_rows, -1)
        rows[own_rows[own_rows >= 0]] = np.flatnonzero(own_rows >= 0)
        return rows[self.long[sheet].item.positions] if sheet in self.long else rows

    def _truth_of(self, sheet: Sheet) -> np.ndarray:
        """A code for each of its rows, or -1."""
        if self.y is None:
            return np.full(sheet.n_rows, -1)
        return np.append(self.vocabulary.encode(self.y, "The target"), -1)[self._row_of_each_line(sheet)]

    def _classes(self, layouts: dict[Sheet, LongLayout]) -> Vocabulary:
        """Return the classes, given which sheets are long."""
        declared = [*map(label_key, self.settings.listed("classes"))]
        if self.has_fixed_classes and not self.expected:
            return Vocabulary(declared)
        found = list(self.true_classes)
        if self.infers_classes:
            columns = [column for sheet in self.sheets for column in self._answer_columns(sheet, layouts.get(sheet))]
            found.append(answered_classes(columns, Vocabulary(found[0] if found else []), self.settings, layouts))
        known: list[Any] = [declared, self.expected.classes if self.expected else [], *found[:1]]
        vocabulary = Vocabulary([label for classes in known for label in classes])
        for classes in found[1:]:
            vocabulary = Vocabulary([*vocabulary.classes, *(c for c in classes if vocabulary.find(c) is None)])
        return vocabulary

    def _check_classes(self) -> None:
        keys = self.vocabulary.keys
        if len(keys) < 2 and self.has_gaps:
            raise McsxError(f"Which are the classes? Name them, as in {self.settings.spell('classes', ['no', 'yes'])}.")
        if len(keys) < 2:
            raise McsxError(f"The target holds only one class ({listing(keys)}). Give at least two.")

    def _answer_columns(self, sheet: Sheet, layout: LongLayout | None) -> list[Column]:
        """Return the columns that may hold answers.

        A consensus may have no true labels to tell a long table's answers from its other columns, so names decide.
        """
        if not layout:
            return self._free(sheet)
        columns = self._free(sheet, layout.item, layout.member)
        if not self.settings.may_lack_truth:
            return columns
        labels = [column for column in columns if not column.fractions]
        forced = [column for column in labels if column.name in self.settings.forced()]
        named = [
            column
            for column in labels
            if column in self.named_like_truth
            or (ANSWER.fullmatch(column.name) and column.name.casefold() not in TARGET_NAMES and not not_data(column))
        ]
        return forced or named or columns

    def _target_in(self, sheet: Sheet) -> Column | None:
        return next((column for column in self.targets if column.sheet is sheet), None)

    def _about_rows(self, sheet: Sheet) -> list[Column]:
        described = (column for columns in self.describing.values() for column in columns)
        return [column for column in dict.fromkeys((*self.targets, *described)) if column.sheet is sheet]

    def _free(self, sheet: Sheet, *taken: Column) -> list[Column]:
        reserved = {*self._about_rows(sheet), *self.dropped, *taken}
        return [column for column in sheet.columns.values() if column not in reserved]

    def _roles(self, columns: list[Column], truth: np.ndarray, own_file: bool) -> Roles:
        return Roles(self.vocabulary, truth, self.settings, self.expected, own_file).assign(columns)

    def _long(self, sheet: Sheet) -> LongLayout | None:
        """Unless it is said to be, only where no other file holds members, and one member's columns are left."""
        settings, others = self.settings, [other for other in self.sheets if other is not sheet]
        truth = self._target_in(sheet)
        beside_truth = not truth and [column.sheet for column in self.targets] == others
        if not (sheet.find(settings.member) if settings.member else not others or beside_truth):
            return None

        labels = label_positions(truth) if truth else None

        def is_item(column: Column) -> bool:
            if labels is None:
                return all(other.find(column.name) for other in others)
            return labels_per_item(column, labels) <= MOST_LABELS_PER_ITEM

        candidates = candidate_layouts(self._free(sheet), settings, is_item)
        layouts = [layout for layout in candidates if self._fits(layout, truth)]
        layouts = [layout for layout in layouts if named_like_members(layout.member)] or layouts
        if settings.member and not layouts:
            mend = settings.spell("id", "COLUMN")
            raise McsxError(f"Which column of '{sheet.path}' names the items, once for each member? Give {mend}.")
        if settings.may_lack_truth and not layouts:
            self._check_is_not_long(sheet)
        if len({layout.member.positions.tobytes() for layout in layouts}) > 1:
            raise McsxError(
                f"'{sheet.path}' has a row for each answer, but which column names who gave it, "
                f"{listing(dict.fromkeys(layout.member.name for layout in layouts))}? Say so, as in "
                f"{settings.spell('member', layouts[0].member.name)}."
            )
        return layouts[0] if layouts else None

    def _check_is_not_long(self, sheet: Sheet) -> None:
        """Refuse a narrow table that looks long. With few true labels or none, its keys could pass for members."""
        if len(sheet.columns) > 4 or sheet.n_rows < _FEWEST_LINES:
            return
        if layout := next(candidate_layouts(self._free(sheet), self.settings, lambda item: True), None):
            one, other, spell = layout.item.name, layout.member.name, self.settings.spell
            raise McsxError(
                f"'{sheet.path}' seems to have a line for each answer, but does '{one}' or '{other}' name who gave it? "
                f"Say so, as in {spell('member', other)}; or give {spell('member', 'none')}."
            )

    def _fits(self, layout: LongLayout, truth: Column | None) -> bool:
        """Return whether a sheet is best read as a long table with this layout."""
        settings, sheet = self.settings, layout.item.sheet
        if settings.member or (settings.may_lack_truth and layout.is_named(settings)):
            return True
        if layout.member.is_numeric and not layout.is_named(settings):
            return False  # As likely the visits of one patient.
        if self.expected and not any(map(self.expected.knows, map(str, layout.member.distinct_labels))):
            return False
        vocabulary = self._classes({sheet: layout})
        if len(vocabulary.keys) < 2:
            return False
        codes = vocabulary.encode(truth.true_labels(), "The target") if truth else np.full(sheet.n_rows, -1)
        roles = Roles(vocabulary, codes, settings, self.expected, True)
        roles.assign(self._free(sheet, layout.item, layout.member))
        if layout.is_named(settings):
            roles.leave_out_guessers()
        return len(roles.members) == 1

    def _join(self) -> None:
        """A long sheet takes part with a row for each item."""
        self.by_row = {sheet: sheet for sheet in self.sheets}
        for sheet, layout in self.long.items():
            self.by_row[sheet] = layout.items(self._about_rows(sheet), self._target_in(sheet))
        id_name = next((layout.item.name for layout in self.long.values()), self.settings.id)
        targets = [*map(self.joined_column, self.targets)]
        leading = [self.by_row[sheet] for sheet in self.long] if self.is_sparse and len(self.long) == 1 else None
        self.joined = join(list(self.by_row.values()), self.settings, id_name, targets, leading)
        self.y = self.joined.agreed(targets, "target") if targets else None

    def joined_column(self, column: Column) -> Column:
        return self.by_row[column.sheet].columns[column.name]

    def _find_members(self, sheet: Sheet) -> None:
        layout = self.long.get(sheet)
        columns = self._free(sheet, *self.joined.id_columns, *((layout.item, layout.member) if layout else ()))
        if layout:
            answers = self._answer_columns(sheet, layout)
            self.others |= {column: "is not named like the answers" for column in columns if column not in answers}
            columns = answers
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
        if layout and self.is_sparse and len(roles.members) > 1 and any(member.labels for member in roles.members):
            raise McsxError(
                f"'{sheet.path}' has a line for each '{layout.member.name}', but which of "
                f"{listing(member.columns[0].name for member in roles.members)} holds the answers? Give "
                f"{self.settings.spell('as_labels', ['COLUMN'])}; if each is a member, "
                f"{self.settings.spell('member', 'none')}."
            )
        row_of_line = self._row_of_each_line(sheet)
        owners = layout.lines_by_member() if layout else [(self.titles[sheet], np.arange(sheet.n_rows))]
        for title, own_lines in owners:
            lines = own_lines[row_of_line[own_lines] >= 0]
            rows = row_of_line[lines]
            for member in roles.members:
                name = _named(member.name, title, len(roles.members) == 1, is_alone and not layout)
                self.members.append(replace(member, name=name, lines=lines, rows=rows))

    def _is_alone(self, sheet: Sheet) -> bool:
        """A panel's members keep their names when a file of true labels joins theirs."""
        others = [other for other in self.sheets if other is not sheet]
        return not others or (self.settings.may_lack_truth and all(map(self._holds_only_truth, others)))

    def _holds_only_truth(self, sheet: Sheet) -> bool:
        """It may have remarks too."""
        free = self._free(sheet, *self.joined.id_columns)
        has_truth = self._target_in(sheet) is not None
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
            nothing = np.zeros(0, int)
            self.members += [replace(self.members[0], name=name, lines=nothing, rows=nothing) for name in absent]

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
        shown |= {role.removeprefix("row_"): self._called(columns[0]) for role, columns in self.describing.items()}
        unread = [f"{listing(names, 5)}: {reason}" for reason, names in self.left_out().items()]
        entries = [*shown.items(), *(("not read", text) for text in unread[:8])]
        entries += [("not read", f"more, for {len(unread) - 8} other reasons")] * (len(unread) > 8)
        entries += [("", f"{self.settings.spell('use', 'COLUMN')} makes a column a member")] * bool(unread)
        width = max(len(title) for title, _ in entries)
        return [f"{title:<{width}}  {text}" for title, text in entries]

    def _called(self, column: Column) -> str:
        return f"'{column.name}'" + f" of {column.sheet.path.name}" * (len(self.sheets) > 1)

    def _rows_text(self) -> str:
        text, keys = f"{self.n_rows:,}", self.joined.id_columns
        if keys:
            key = "the saved index" if keys[0] is keys[0].sheet.index else f"'{keys[0].name}'"
            text += f", {'joined on' if len(self.sheets) > 1 else 'named by'} {key}"
        elif len(self.sheets) > 1:
            text += ", joined by position"
        return text + "".join(f"; a line for each '{layout.member.name}'" for layout in list(self.long.values())[:1])


def infer_schema(
    sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
) -> Schema:
    """Where a row needs neither an id nor a true label, an empty one may be a row that no member answered."""
    schema = Schema(sheets, settings, expected, labelled)
    is_among_rows = any(min(sheet.cells.empty_lines, default=np.inf) < sheet.cells.lines[-1] for sheet in sheets)
    if not is_among_rows or schema.long or schema.joined.id_columns or (schema.y is not None and None not in schema.y):
        return schema
    warn("Empty rows are kept, as rows that no member answered, so that the others keep their places.")
    return Schema([Sheet(sheet.cells.with_empty_rows(), settings) for sheet in sheets], settings, expected, labelled)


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
