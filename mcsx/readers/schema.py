"""The schema of files of predictions: where the true labels are, how the rows are joined and who the members are."""

import shlex
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Vocabulary, label_key
from mcsx.predictions.limits import check_size
from mcsx.readers import questions
from mcsx.readers.batches import stack_batches
from mcsx.readers.classes import classes_from_answers
from mcsx.readers.cost_columns import cost_column_of, find_cost_columns
from mcsx.readers.joining import add_combined_id, join, metadata_kind
from mcsx.readers.keys import ANSWER_NAME, candidate_keys, plainly_names_members, repeats_often
from mcsx.readers.long import (
    MAX_LABELS_PER_ITEM,
    LongLayout,
    answers_named_like_truth,
    label_positions,
    labels_per_item,
)
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.open_advice import suggesting_open
from mcsx.readers.open_answers import OpenRoles, text_codes
from mcsx.readers.roles import Roles, named_like_confidence
from mcsx.readers.samples import ONLY_MODEL, find_sampled_layout, join_sample_columns
from mcsx.readers.settings import TARGET_NAMES, PredictionSettings, file_titles
from mcsx.readers.sheet import Column, Sheet, columns_named, target_columns
from mcsx.readers.true_labels import TRAINING_FILES, file_is_named, select_true_labels

# A training file's columns are read as members only if every column beats chance by this many standard errors.
_MIN_MODEL_Z = 3


class Schema:
    """The role of every column in the input tables, which are wide (a column per member) or long (a line per answer).

    It only describes the columns, and never builds a rows × members array of answers. `labelled=False` is for applying
    a saved rule: no true labels are read, and the members' names come from `expected`.
    """

    def __init__(
        self, sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
    ) -> None:
        if expected:
            settings = _with_saved_layout(settings, sheets, expected)
        id_parts = add_combined_id(sheets, settings.id_name or "")
        sheets = stack_batches(sheets, settings)
        self.sheets = sheets
        self.settings = settings
        self.expected = expected
        self.labelled = labelled
        self.titles = dict(zip(sheets, file_titles([sheet.path for sheet in sheets]), strict=True))
        self.named_like_truth = answers_named_like_truth(sheets, settings)
        self.targets = self._find_targets() if labelled else []
        true_labels = [column.true_labels() for column in self.targets]
        with_classes = [] if settings.is_open else true_labels
        self.true_classes = [Vocabulary.of_target(labels, settings.allows_gaps).classes for labels in with_classes]
        self.may_have_unlabelled_rows = (
            not true_labels
            or any(None in labels for labels in true_labels)
            or (settings.may_lack_truth and len(sheets) > 1)
        )
        # These look-ups raise an error if an option names a column that does not exist.
        for name in (*settings.forced_columns(), *settings.listed("as_confidences")):
            columns_named(sheets, name)
        if settings.member is not None and settings.member != "none":
            columns_named(sheets, settings.member)
        self.row_columns = {role: columns_named(sheets, name) for role, name in settings.row_columns().items()}
        self.dropped = [column for name in settings.listed("drop") for column in columns_named(sheets, name)]
        self.dropped += [column for sheet in sheets for part in id_parts if (column := sheet.find(part.name))]
        self.asked_cost_name: str | None = getattr(settings, "cost_column", None)
        saved_cost_names = expected.layout.get("cost", ()) if expected else ()
        self.cost_name = self.asked_cost_name or next(iter(saved_cost_names), None)
        self.cost_columns = self._find_cost_columns()
        self.dropped += self.cost_columns
        self.long_layouts = {sheet: layout for sheet in sheets if (layout := self._find_long_layout(sheet))}
        self.dropped += [column for layout in self.long_layouts.values() for column in layout.numbering]
        self.vocabulary = self._find_classes(self.long_layouts)
        if not settings.is_open:
            self._check_classes()
        self._find_all_members()
        self._check_layout(self.members)
        if self.infers_classes and not any(map(len, self.true_classes)):
            questions.check_members_share_classes(self.members, self.vocabulary, settings)
        # The members that are in the files, but that a saved rule has never seen.
        self.new_members: list[MemberColumns] = []
        if expected and not self.is_sparse:
            self._keep_expected_members(expected)
        self._check_costs()

    @property
    def is_sparse(self) -> bool:
        """Whether to store only the answers that were given, instead of a full rows × members array.

        This is done when true labels are optional (as in `mcsx consensus`) and a table has one line per answer, because
        such a table may have very many members.
        """
        return self.settings.may_lack_truth and bool(self.long_layouts) and not (self.expected and self.expected.dense)

    @property
    def has_samples(self) -> bool:
        """Whether some model answers an item several times, on several lines or in several columns."""
        if self.settings.has_samples and len({member.name for member in self.members}) < len(self.members):
            return True
        return any(layout.is_sampled and layout.has_repeats for layout in self.long_layouts.values())

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.joined.rows.values())))

    @property
    def has_fixed_classes(self) -> bool:
        """Whether every class is known in advance, so that no answer can add a class."""
        return bool(self.expected) or len(self.settings.listed("classes")) > 1

    @property
    def infers_classes(self) -> bool:
        """Whether classes are also inferred from the answers, because the true labels may not show them all."""
        if self.expected or self.settings.is_open or self.settings.listed("classes"):
            return False
        return self.labelled and self.may_have_unlabelled_rows

    @property
    def layout(self) -> dict[str, list[str]]:
        """The names of the columns that a saved rule remembers, because a few new rows may not show their roles."""
        layout = next(iter(self.long_layouts.values()), None)
        saved = {"cost": [self.cost_name]} if self.cost_name else {}
        if not layout:
            return saved | ({"id": [self.settings.id_name]} if self.settings.id_name and self.joined.id_columns else {})
        columns = (column for member in self.members for column in (*member.columns, member.confidence) if column)
        answers = list(dict.fromkeys(column.name for column in columns))
        samples = {"samples": [column.name for column in layout.numbering]} if self.has_samples else {}
        return saved | {"id": [layout.item.name], "member": [layout.member.name], "answers": answers, **samples}

    def _find_targets(self) -> list[Column]:
        try:
            targets = target_columns(self.sheets, self.settings, self.named_like_truth)
        except McsxError:
            if not self.settings.target and not any(map(self.sheets[0].find, TARGET_NAMES)):
                questions.check_has_no_marks(self.sheets[0], self.settings)
            raise
        return select_true_labels(targets, self.sheets)

    def _find_cost_columns(self) -> dict[Column, str]:
        """Set the columns of costs aside before anything else is guessed, so that none can be taken for a member."""
        known = [*self.true_classes, self.settings.listed("classes"), self.expected.classes if self.expected else ()]
        classes = Vocabulary(label for labels in known for label in labels)
        members = {*self.settings.forced_columns(), *self.settings.listed("as_confidences")}
        if self.expected:
            members.update(self.expected.members)
        found: dict[Column, str] = {}
        for sheet in self.sheets:
            columns = [column for column in self._unassigned_columns(sheet) if column.name not in members]
            found |= find_cost_columns(columns, self.cost_name, classes, self.sheets)
        return found

    def _check_costs(self) -> None:
        """Raise an error if only some members have a column of costs, or if none has the one that the user named."""
        lacking = [member.name for member in self.members if not member.cost]
        if lacking and self.labelled and (self.asked_cost_name or len(lacking) < len(self.members)):
            example = self.cost_name if self.long_layouts or len(self.sheets) > 1 else f"{lacking[0]}:{self.cost_name}"
            raise McsxError(
                f"There is no column of costs for {listing(lacking)}. Add one, named like '{example}', even if the "
                "costs are 0."
            )

    def _cost_column(self, member: MemberColumns, is_alone: bool) -> Column | None:
        if not (self.cost_name and self.labelled):
            return None
        columns = [column for column in self.cost_columns if column.sheet is member.columns[0].sheet]
        return cost_column_of(member, columns, self.cost_name, is_alone)

    def _skip_unread_costs(self) -> None:
        read = {member.cost for member in self.members}
        may_plan = hasattr(self.settings, "cost_column") and not (self.cost_name or self.settings.may_lack_truth)
        for column, name in self.cost_columns.items():
            if column not in read:
                advice = f" (to plan with them, give {self.settings.spell('cost_column', name)})" if may_plan else ""
                self.skipped[column] = f"holds costs{advice}"

    def _check_layout(self, members: list[MemberColumns]) -> None:
        """Raise an error if lists in cells, or a long table that was read as wide, explain the members found."""
        if self.expected:
            return
        for sheet in self.sheets:
            if sheet in self.long_layouts:
                continue
            columns = self._unassigned_columns(sheet)
            if len(members) < (2 if self.settings.may_lack_truth else 1):
                questions.check_has_no_lists(sheet, columns)
            may_be_long = not self.settings.is_open or any(map(plainly_names_members, columns))
            if may_be_long and not self.settings.member:
                questions.check_is_not_long(columns, members, self._target_in(sheet), self.settings)

    def _find_all_members(self) -> None:
        """Join the input tables, and sort their remaining columns into `members` and `skipped`."""
        self._join()
        self.members: list[MemberColumns] = []
        self.skipped: dict[Column, str] = {}
        for sheet in self.sheets:
            self._find_members(sheet)
        self._skip_unread_costs()
        if self.settings.has_samples and not self.long_layouts:
            self.members = join_sample_columns(self.members)
        if self._position_fits_better():
            warn(
                "The files' rows are matched by position, not by the data-frame index saved in each file. The two "
                "ways pair different rows, and by position the answers agree better with the true labels."
            )
            self.settings = replace(self.settings, id="none")
            self._find_all_members()

    def _position_fits_better(self) -> bool:
        """Return whether predictions are much more accurate if files are joined by row order than by pandas index.

        This happens when the true labels come from a shuffled data frame, which keeps its old index, while the
        predictions were saved with a new index 0, 1, 2, and so on.
        """
        id_columns = self.joined.id_columns
        if self.y is None or self.settings.id or not id_columns or id_columns[0] is not id_columns[0].sheet.index:
            return False
        if {sheet.n_rows for sheet in self.sheets} != {self.targets[0].sheet.n_rows} or len(self.sheets) < 2:
            return False
        by_position = self._assign_roles([], self._encode_truth(self.targets[0].true_labels()), is_one_model=True)
        gains = []
        for member in self.members:
            by_index = replace(by_position, truth=self._truth_codes(member.columns[0].sheet))
            gains.append(by_position.z_score(member) - by_index.z_score(member))
        # Some member must gain more than 3 standard errors, and none may lose as many.
        return max(gains, default=0) > 3 and min(gains, default=0) > -3

    def _row_of_each_line(self, sheet: Sheet) -> np.ndarray:
        """Map each row of one input table to its row number after all tables are joined, or to -1 if it is dropped."""
        item_sheet = self.item_sheets[sheet]
        sheet_rows = self.joined.rows[item_sheet]
        rows = np.full(item_sheet.n_rows, -1)
        rows[sheet_rows[sheet_rows >= 0]] = np.flatnonzero(sheet_rows >= 0)
        if sheet in self.long_layouts:
            return rows[self.long_layouts[sheet].item.positions]
        return rows

    def _truth_codes(self, sheet: Sheet) -> np.ndarray:
        """Return the true class of each row of an input table, as an index into the classes, or -1 if unknown."""
        if self.y is None:
            return np.full(sheet.n_rows, -1)
        return np.append(self._encode_truth(self.y), -1)[self._row_of_each_line(sheet)]

    def _encode_truth(self, labels: np.ndarray) -> np.ndarray:
        return text_codes(labels) if self.settings.is_open else self.vocabulary.encode(labels, "The target")

    def _find_classes(self, layouts: dict[Sheet, LongLayout]) -> Vocabulary:
        """Collect the classes from the user's options, the true labels and the members' answers.

        `layouts` gives the item column and the member column of each table that has one line per answer.
        """
        declared = [label_key(label) for label in self.settings.listed("classes")]
        if self.has_fixed_classes and self.settings.may_lack_truth and not self.expected:
            return Vocabulary(declared)
        sources = list(self.true_classes)
        if self.infers_classes:
            columns = [column for sheet in self.sheets for column in self._answer_columns(sheet, layouts.get(sheet))]
            known = Vocabulary(sources[0] if sources else [])
            sources.append(classes_from_answers(columns, known, self.settings, layouts))
        labels: list[Any] = list(declared)
        if self.expected:
            labels.extend(self.expected.classes)
        vocabulary = Vocabulary(labels)
        # A source adds a class only if it is not another spelling of a known class.
        for classes in sources:
            vocabulary = Vocabulary([*vocabulary.classes, *(c for c in classes if vocabulary.find(c) is None)])
        return vocabulary

    def _check_classes(self) -> None:
        keys = self.vocabulary.keys
        if len(keys) < 2 and self.may_have_unlabelled_rows:
            self._check_layout(members=[])
            raise McsxError(
                "Fewer than two classes could be found in the files. List the classes, as in "
                f"{self.settings.spell('classes', ['no', 'yes'])}."
            )
        if len(keys) < 2:
            raise McsxError(
                f"The true labels hold only one class ({listing(keys)}). Give rows of at least two classes."
            )

    def _answer_columns(self, sheet: Sheet, layout: LongLayout | None) -> list[Column]:
        """Return the columns of an input table that may hold the members' predictions.

        `mcsx consensus` may have no true labels to compare a column with. So, in a table with one line per answer, it
        prefers columns with names such as "answer", and then those in which an item's lines tend to agree.
        """
        if not layout:
            return self._unassigned_columns(sheet)
        columns = self._unassigned_columns(sheet, layout.item, layout.member)
        saved = self.expected.layout.get("answers") if self.expected else None
        if saved and all(map(sheet.find, saved)) and not self.settings.forced_columns():
            return [column for column in columns if column in map(sheet.find, saved)]
        if not (self.settings.may_lack_truth or self.settings.is_open):
            return columns
        discrete = [column for column in columns if self.settings.is_open or not column.fractions]
        forced = [column for column in discrete if column.name in self.settings.forced_columns()]
        named = [column for column in discrete if column in self.named_like_truth or _named_like_answers(column)]
        if forced or named:
            return [*(forced or named), *(filter(named_like_confidence, columns) if self.settings.is_open else ())]
        known = Vocabulary([*self.settings.listed("classes"), *(label for c in self.true_classes for label in c)])
        if self.settings.is_open:
            return [column for column in columns if not layout.describes_items(column)] or columns
        if len(known.keys) > 1:
            discrete = [c for c in discrete if len(known.unknown_places(c.distinct_labels)) < len(c.distinct)]
        return layout.likely_answers(discrete) or columns

    def _target_in(self, sheet: Sheet) -> Column | None:
        return next((column for column in self.targets if column.sheet is sheet), None)

    def _item_columns(self, sheet: Sheet) -> list[Column]:
        """Return the columns of an input table that describe the items, such as true labels, groups and weights."""
        row_columns = (column for columns in self.row_columns.values() for column in columns)
        return [column for column in dict.fromkeys((*self.targets, *row_columns)) if column.sheet is sheet]

    def _unassigned_columns(self, sheet: Sheet, *excluded: Column) -> list[Column]:
        """Return a table's columns, except those in `_item_columns`, in the option `drop` or in `excluded`."""
        reserved = {*self._item_columns(sheet), *self.dropped, *excluded}
        return [column for column in sheet.columns.values() if column not in reserved]

    def _assign_roles(self, columns: list[Column], truth: np.ndarray, is_one_model: bool) -> Roles:
        roles = OpenRoles if self.settings.is_open else Roles
        return roles(self.vocabulary, truth, self.settings, self.expected, is_one_model).assign(columns)

    def _find_long_layout(self, sheet: Sheet) -> LongLayout | None:
        """Return the item column and the member column if a table has one line per answer, and otherwise None.

        Unless the user names the member column (the option `member`), this format is considered only if the table is
        the only input apart from files of true labels. `_fits_layout` checks each candidate pair of columns.
        """
        settings = self.settings
        other_sheets = [other for other in self.sheets if other is not sheet]
        truth = self._target_in(sheet)
        if settings.member:
            may_be_long = sheet.find(settings.member) is not None
        else:
            others_hold_truth = not truth and [column.sheet for column in self.targets] == other_sheets
            may_be_long = not other_sheets or others_hold_truth
        if not (may_be_long or settings.has_samples):
            return None

        labels = label_positions(truth) if truth else None

        def is_item(column: Column) -> bool:
            if labels is None:
                return all(other.find(column.name) for other in other_sheets)
            return labels_per_item(column, labels) <= MAX_LABELS_PER_ITEM

        columns = self._unassigned_columns(sheet)
        title = self.titles[sheet] if other_sheets else ONLY_MODEL
        sampled = find_sampled_layout(columns, is_item, title, settings, self.expected)
        if sampled or not may_be_long:
            return sampled
        # Keep the likeliest item column for each member column.
        candidates: dict[Column, LongLayout] = {}
        for item, member in candidate_keys(columns, settings, is_item):
            candidates.setdefault(member, LongLayout(item, member))
        named = [layout for layout in candidates.values() if layout.is_named(settings)]
        layouts = [layout for layout in named if self._fits_layout(layout, truth)]
        layouts = layouts or [c for c in candidates.values() if c not in named and self._fits_layout(c, truth)]
        if settings.member and not layouts:
            (member,) = columns_named([sheet], settings.member)
            advice = questions.advise_item_key(member, truth, settings)
            raise McsxError(
                f"Which columns of '{sheet.path}' identify the item that each line is about? An item may appear only "
                f"once for each member.{advice or ' Name them with ' + settings.spell('id', ['A', 'B']) + '.'}"
                f"{questions.advise_samples(settings)}"
            )
        if len({layout.member.positions.tobytes() for layout in layouts}) > 1:
            raise McsxError(
                f"'{sheet.path}' has one line per answer, but several columns could say who answered: "
                f"{listing(layout.member.name for layout in layouts)}. Choose one, as in "
                f"{settings.spell('member', layouts[0].member.name)}."
            )
        if not layouts:
            return None
        self._check_item(layouts[0], truth)
        return layouts[0]

    def _check_item(self, layout: LongLayout, truth: Column | None) -> None:
        """Raise an error if a member answers an item twice, or if other columns make far more plausible items."""
        layout.check_no_gaps()
        has_repeats = layout.has_repeats
        if not has_repeats and (self.settings.id or repeats_often(layout.item)):
            return
        advice = questions.advise_item_key(layout.member, truth, self.settings)
        if has_repeats:
            raise McsxError(
                f"{layout.describe_repeat()} A member may answer each item only once. Keep one of the answers, or put "
                f"each answer under a different member name.{advice}{questions.advise_samples(self.settings)}"
            )
        if advice and not self.expected:
            raise McsxError(
                f"Does '{layout.item.name}' identify the items of '{layout.item.sheet.path}'? Few of its values "
                f"repeat. If it does, give {self.settings.spell('id', layout.item.name)}.{advice}"
            )

    def _fits_layout(self, layout: LongLayout, truth: Column | None) -> bool:
        """Return whether a table should be read as having one line per (item, member) pair.

        `layout` proposes which column identifies the item and which identifies the member. If neither the user's
        options nor the column names decide the matter, return True only if the other columns look like one model's
        predictions.
        """
        settings, sheet = self.settings, layout.item.sheet
        if self.expected and not settings.member and all(map(sheet.find, self.expected.members)):
            return False  # Each member has its own column, so a column such as "system" only describes the rows.
        if settings.is_open:
            return bool(settings.member) or plainly_names_members(layout.member)
        if settings.member or (settings.may_lack_truth and layout.is_named(settings)):
            return True
        if layout.member.is_numeric and not layout.is_named(settings):
            return False  # Repeated numbers could just as well count each patient's visits.
        if self.expected and not any(self.expected.knows(str(name)) for name in layout.member.distinct_labels):
            return False
        vocabulary = self._find_classes({sheet: layout})
        if len(vocabulary.keys) < 2:
            return False
        codes = vocabulary.encode(truth.true_labels(), "The target") if truth else np.full(sheet.n_rows, -1)
        roles = Roles(vocabulary, codes, settings, self.expected, is_one_model=True)
        roles.assign(self._unassigned_columns(sheet, layout.item, layout.member))
        if layout.is_named(settings):
            roles.skip_chance_level_members()
        has_only_marks = not roles.members and any(map(roles.holds_marks, roles.skipped))
        return len(roles.members) == 1 or has_only_marks

    def _join(self) -> None:
        """Join the tables and merge their true labels. A table with a line per answer first gets one row per item."""
        self.item_sheets = {sheet: sheet for sheet in self.sheets}
        for sheet, layout in self.long_layouts.items():
            self.item_sheets[sheet] = layout.item_sheet(self._item_columns(sheet), self._target_in(sheet))
        id_name = next((layout.item.name for layout in self.long_layouts.values()), self.settings.id_name)
        if self.is_sparse and id_name:
            self._merge_repeated_true_labels(id_name)
        targets = [self.joined_column(column) for column in self.targets]
        leading = None
        if self.is_sparse and len(self.long_layouts) == 1:
            leading = [self.item_sheets[sheet] for sheet in self.long_layouts]
        self.joined = join(list(self.item_sheets.values()), self.settings, id_name, targets, leading)
        self.y = self.joined.merge_labels(targets, "target") if targets else None

    def _merge_repeated_true_labels(self, id_name: str) -> None:
        """Keep one row per item in each table of true labels that repeats its item ids.

        Ids repeat when the user has copied the labels from a table with one row per (item, member) pair.
        """
        for truth in self.targets:
            sheet = truth.sheet
            item = sheet.find(id_name)
            if item and sheet not in self.long_layouts and len(item.distinct) < sheet.n_rows:
                self.item_sheets[sheet] = LongLayout(item, item).item_sheet(self._item_columns(sheet), truth)
                self.dropped += self._unassigned_columns(sheet)

    def joined_column(self, column: Column) -> Column:
        """Return `column` with one value per item, as it was when the input tables were joined.

        This differs from `column` only if its table has one line per answer, and so several lines per item.
        """
        return self.item_sheets[column.sheet].columns[column.name]

    def _find_members(self, sheet: Sheet) -> None:
        """Find the members whose predictions are in one input table, and add them to `self.members`.

        The table's unused columns are added to `self.skipped`.
        """
        layout = self.long_layouts.get(sheet)
        columns = self._unassigned_columns(sheet, *self.joined.id_columns)
        if layout:
            answers = self._answer_columns(sheet, layout)
            others = [column for column in columns if column not in (layout.item, layout.member, *answers)]
            self.skipped |= dict.fromkeys(others, "does not seem to hold the answers")
            columns = answers
        truth = self._truth_codes(sheet)
        is_only_source = self._is_only_source_of_members(sheet)
        if self._holds_features(sheet, columns, truth):
            features = [column for column in columns if column.name not in self.settings.forced_columns()]
            self.skipped |= dict.fromkeys(features, "seems to be a feature and not a prediction")
            columns = [column for column in columns if column not in self.skipped]
        copied = [column for column in columns if self._is_copied_across_files(column)]
        if len(copied) < len(columns) and not self.expected:
            self.skipped |= dict.fromkeys(copied, "is the same in every file")
            columns = [column for column in columns if column not in copied]
        check_size(sheet.n_rows, len(columns) // max(1, len(self.vocabulary.keys)))
        is_named_after_member = bool(self.expected and self.expected.knows(self.titles[sheet]))
        is_one_model = bool(layout) or not is_only_source or is_named_after_member
        roles = self._assign_roles(columns, truth, is_one_model)
        if layout:
            roles.skip_chance_level_members()
        self.skipped |= roles.skipped
        if layout and self.is_sparse and len(roles.members) > 1 and any(member.labels for member in roles.members):
            raise McsxError(
                f"'{sheet.path}' has one line per answer, with column '{layout.member.name}' saying who answered, but "
                f"several columns could hold the answers: {listing(m.columns[0].name for m in roles.members)}. Choose "
                f"one with {self.settings.spell('as_labels', ['COLUMN'])}. If each of these columns is a member, give "
                f"{self.settings.spell('member', 'none')}.{layout.advise_slices()}"
            )
        if not roles.members:
            return
        for member in roles.members:
            member.cost = self._cost_column(member, is_alone=len(roles.members) == 1)
        row_of_line = self._row_of_each_line(sheet)
        sources = layout.lines_by_member() if layout else [(self.titles[sheet], np.arange(sheet.n_rows))]
        for title, all_lines in sources:
            lines = all_lines[row_of_line[all_lines] >= 0]
            rows = row_of_line[lines]
            for member in roles.members:
                # In a single wide table, the column names the member. Otherwise the file or the member column does.
                if is_only_source and not layout:
                    name = member.name or title
                elif len(roles.members) == 1 or not member.name:
                    name = title
                else:
                    name = f"{title}/{member.name}"
                self.members.append(replace(member, name=name, lines=lines, rows=rows))

    def _is_only_source_of_members(self, sheet: Sheet) -> bool:
        """Return whether no other input file can hold predictions. If one can, members are named after their files.

        Normally, the result is False whenever there is a second file. `mcsx consensus` ignores files that hold only
        true labels, so that the members keep their names when the user adds such a file.
        """
        others = [other for other in self.sheets if other is not sheet]
        return not others or (self.settings.may_lack_truth and all(map(self._holds_only_truth, others)))

    def _holds_only_truth(self, sheet: Sheet) -> bool:
        """Return whether an input table has no predictions, but only true labels and columns such as ids or remarks."""
        columns = self._unassigned_columns(sheet, *self.joined.id_columns)
        if not columns:
            return True
        if self._target_in(sheet) is None:
            return False
        return not self._assign_roles(columns, self._truth_codes(sheet), is_one_model=True).members

    def _is_copied_across_files(self, column: Column) -> bool:
        """Return whether a column seems to be a feature that was copied into every model's file of predictions.

        The column must have at least 30 rows, be identical in at least three files, and be missing from at most one
        file. Two identical copies are not enough, because two models may really give the same answers.
        """
        copies = [copy for sheet in self.sheets if (copy := sheet.columns.get(column.name))]
        if len(copies) < max(3, len(self.sheets) - 1):
            return False
        if self.long_layouts or column.name in self.settings.forced_columns():
            return False
        first, *rest = (copy.cells[self.joined.rows[copy.sheet]] for copy in copies)
        return len(first) >= 30 and all(np.array_equal(first, other) for other in rest)

    def _holds_features(self, sheet: Sheet, columns: list[Column], truth: np.ndarray) -> bool:
        """Return whether an input table holds features and true labels, rather than models' predictions.

        This happens when the user passes the original data set only to supply the true labels.
        """
        if [column.sheet for column in self.targets] != [sheet] or len(self.sheets) < 2:
            return False
        if all(other.find(self.targets[0].name) for other in self.sheets):
            return True
        if not file_is_named(sheet, TRAINING_FILES):
            return False
        try:
            roles = self._assign_roles(columns, truth, is_one_model=False)
            return bool(roles.skipped) or any(roles.z_score(member) < _MIN_MODEL_Z for member in roles.members)
        except McsxError:
            return True

    def _keep_expected_members(self, expected: Expected) -> None:
        """Keep only the members that the saved rule (`expected`) uses, and give them the names they have in that rule.

        For example, "test_rf" becomes "oof_rf". If no member matches the rule, all are kept.
        """
        if len(self.members) == 1 and not expected.knows(self.members[0].name):
            self.members = [replace(self.members[0], name=self.titles[self.members[0].columns[0].sheet])]
        names = list(dict.fromkeys(member.name for member in self.members))
        matches = expected.match_names(names)
        if not matches:
            return
        self.new_members = [m for m in self.members if m.name not in matches and not expected.knows(m.name)]
        self.members = [replace(member, name=matches[member.name]) for member in self.members if member.name in matches]
        if not self.long_layouts:
            return
        if unknown := [member.name for member in self.new_members]:
            warn(
                f"The answers of {listing(unknown, 4)} are not used, because the saved rule was fitted without these "
                "members."
            )
        # In a long table, a member that answered none of these items has no lines. Add it with no answers.
        no_lines = np.zeros(0, int)
        absent = [name for name in expected.members if name not in matches.values()]
        self.members += [replace(self.members[0], name=name, lines=no_lines, rows=no_lines) for name in absent]

    def advise_on_features(self) -> str:
        """Return a sentence on how to use a table of features, or "" if the input cannot be one."""
        if self.expected or self.long_layouts or len(self.sheets) > 1 or not self.targets:
            return ""
        if not self._unassigned_columns(self.sheets[0], *self.joined.id_columns):
            return ""
        path = shlex.quote(f"dataset.path={self.sheets[0].path}")
        target = shlex.quote(f"dataset.target={self.targets[0].name}")
        return (
            "\nIf the columns are features and not predictions, there are no models to examine yet. To fit an ensemble "
            f"to the features, run: mcsx dataset=file {path} {target}"
        )

    def skipped_by_reason(self) -> dict[str, list[str]]:
        """Return the names of the columns that are not read, grouped by the reason."""
        by_reason = defaultdict(list)
        for column, reason in self.skipped.items():
            by_reason[reason].append(column.name)
        return {reason: list(dict.fromkeys(names)) for reason, names in by_reason.items()}


def infer_schema(
    sheets: list[Sheet], settings: PredictionSettings, expected: Expected | None, labelled: bool
) -> Schema:
    """Work out what each column of the input tables holds, and decide whether to keep empty rows.

    Empty rows are normally dropped. They are kept if the rows have no ids and some lack a true label. An empty row
    may then be an item that no member answered, and dropping it would change the numbers of the later rows.
    """
    with suggesting_open(sheets, settings, expected):
        schema = Schema(sheets, settings, expected, labelled)
    has_inner_empty_row = any(min(sheet.cells.empty_lines, default=np.inf) < sheet.cells.lines[-1] for sheet in sheets)
    if not has_inner_empty_row or schema.long_layouts or schema.joined.id_columns:
        return schema
    if schema.y is not None and None not in schema.y:
        return schema
    warn("Empty rows are kept as rows that no member answered, so that the other rows keep their positions.")
    sheets = [Sheet(sheet.cells.with_empty_rows(), sheet.settings) for sheet in sheets]
    return Schema(sheets, settings, expected, labelled)


def _with_saved_layout(settings: PredictionSettings, sheets: list[Sheet], expected: Expected) -> PredictionSettings:
    """Fill in the options `id` and `member` from what a saved rule knows, where the new files have those columns."""
    for name in expected.layout.get("id", ()):
        if not settings.id and all(sheet.find(name) or all(map(sheet.find, name.split(","))) for sheet in sheets):
            settings = replace(settings, id=name)
    columns = [column for sheet in sheets for column in sheet.columns.values()]
    if settings.member or any(column.name in expected.members for column in columns):
        return settings
    names = {*expected.members, *expected.left_out}
    for column in columns:
        is_saved = column.name in expected.layout.get("member", ())
        if is_saved or (not column.is_numeric and len(names.intersection(column.distinct.tolist())) > 1):
            return replace(settings, member=column.name)
    return settings


def _named_like_answers(column: Column) -> bool:
    if not ANSWER_NAME.fullmatch(column.name) or column.name.casefold() in TARGET_NAMES:
        return False
    return not metadata_kind(column)
