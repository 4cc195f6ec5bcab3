"""Tell the user how files of predictions are read."""

from collections import defaultdict
from collections.abc import Iterator

from mcsx.errors import counted, listing
from mcsx.readers.keys import plainly_names_members
from mcsx.readers.member_columns import MemberColumns
from mcsx.readers.samples import split_samples
from mcsx.readers.schema import Schema
from mcsx.readers.sheet import Column

# `describe` prints at most this many reasons for skipping columns.
_MAX_REASONS = 8
_COST_UNITS = ("dollars", "usd", "euros", "tokens")


def describe(schema: Schema) -> list[str]:
    """Return the lines that tell the user how the files are read, as `mcsx read` prints them."""
    entries = [("rows", _describe_rows(schema))]
    classes = schema.vocabulary.keys
    is_open = schema.settings.is_open
    if schema.targets:
        kinds = "open answers" if is_open else f"{len(classes)} classes: {listing(classes, 6)}"
        text = f"{_describe_column(schema, schema.targets[0])}, with {kinds}"
        if schema.settings.may_lack_truth and schema.y is not None:
            text += f"; known for {counted(sum(label is not None for label in schema.y), 'row')}"
        entries.append(("true labels", text))
    elif not schema.expected:
        entries.append(("true labels", "none" if is_open else f"none; the classes are {listing(classes, 12)}"))
    names_by_kind = defaultdict(list)
    for member in {member.name: member for member in schema.members}.values():
        names_by_kind[_describe_output(schema, member)].append(member.name)
    for kind, names in names_by_kind.items():
        entries.append(("predictions", f"{kind} from {counted(len(names), 'member')}: {listing(names, 8)}"))
    if schema.has_samples:
        counts = [f"{name} {len(samples):,}" for name, samples in split_samples(schema.members).items()]
        entries.append(("samples", f"each model is one member; most samples per row: {listing(counts, 8)}"))
    elif with_confidence := [member.name for member in schema.members if member.confidence]:
        entries.append(("confidences", f"of {listing(with_confidence, 8)}"))
    if costs := dict.fromkeys(member.cost.name for member in schema.members if member.cost):
        entries.append(("costs", f"of each answer, in {listing(costs, 4)}"))
    for role, columns in schema.row_columns.items():
        entries.append((role.removeprefix("row_"), _describe_column(schema, columns[0])))
    skipped = [f"{listing(names, 5)}: {reason}" for reason, names in schema.skipped_by_reason().items()]
    entries += [("not read", text) for text in skipped[:_MAX_REASONS]]
    if len(skipped) > _MAX_REASONS:
        entries.append(("not read", f"more columns, for {counted(len(skipped) - _MAX_REASONS, 'other reason')}"))
    if skipped:
        purpose = "read the answers from another column" if schema.is_sparse else "read a column as a member anyway"
        entries.append(("", f"To {purpose}, give {schema.settings.spell('use', 'COLUMN')}."))
        entries += [("", advice) for advice in _suggest_roles(schema)]
    width = max(len(title) for title, _ in entries)
    return [f"{title:<{width}}  {text}" for title, text in entries]


def _describe_output(schema: Schema, member: MemberColumns) -> str:
    if member.labels:
        return "open answers" if schema.settings.is_open else "labels"
    kind = "logits" if schema.settings.logits else "probabilities"
    if len(member.probabilities) == 1:
        (key,) = member.probabilities
        return f"{kind} of an unknown class" if key is None else f"{kind} of class {key}"
    return kind


def _suggest_roles(schema: Schema) -> Iterator[str]:
    """Suggest the options that would use the columns that are not read, going by their names."""
    settings = schema.settings
    for column in schema.skipped:
        name = column.name
        if settings.may_lack_truth:
            if plainly_names_members(column) and "slices" not in schema.row_columns and not settings.is_open:
                yield f"To compare the values of '{name}', give {settings.spell('slices', name)}."
        elif name.casefold() in _COST_UNITS and not schema.cost_name and schema.long_layouts:
            yield f"To plan with the costs in '{name}', give {settings.spell('cost_column', name)}."


def _describe_column(schema: Schema, column: Column) -> str:
    if len(schema.sheets) > 1:
        return f"column '{column.name}' of {column.sheet.path.name}"
    return f"column '{column.name}'"


def _describe_rows(schema: Schema) -> str:
    text = f"{schema.n_rows:,}"
    if schema.joined.id_columns:
        column = schema.joined.id_columns[0]
        key = "the saved index" if column is column.sheet.index else f"'{column.name}'"
        text += f", joined on {key}" if len(schema.sheets) > 1 else f", identified by {key}"
    elif len(schema.sheets) > 1:
        text += ", joined by position"
    if layout := next(iter(schema.long_layouts.values()), None):
        if (paths := layout.item.sheet.cells.line_paths) is not None:
            text += f"; {len(set(paths))} files are read as one"
        text += "; the file has one line per answer"
        if layout.member.name in layout.item.sheet.columns:
            text += f", and '{layout.member.name}' says who answered"
        columns = dict.fromkeys(f"'{column.name}'" for member in schema.members for column in member.columns)
        text += f"; the answers are in {listing(columns, 4)}" if columns else ""
    return text
