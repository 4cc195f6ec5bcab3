"""Why an audit kept or left out each member, taken from the search that made the decision."""

from dataclasses import replace

from mcsx.fitting.combination import Combination
from mcsx.jobs.audit.candidates import DEFAULT_SELECTOR
from mcsx.jobs.audit.search import Search


def selection_reasons(search: Search, recommended: Combination) -> dict[int, str]:
    """Map each member to the step of the search that decided whether it is in `recommended`."""
    method = search.method
    keep = search.candidates.selectors[method.selector].keep
    distinct = set(search.eligible(replace(method, allows_chance_level=True)))
    eligible = set(search.eligible(method))
    selection = search.full_selection(method)
    order = list(selection.members)
    size = search.max_size if method.selector == DEFAULT_SELECTOR else keep
    shortlist = set(search.shortlist(method, size or keep))
    stated = selection.reasons or {}
    best_single = search.best_single.selection.members[0]
    is_single = recommended is search.best_single
    names = search.training.names
    score = search.objective.heading()

    def reason(member: int) -> str:
        if is_single and member == best_single:
            return f"the best single member by tuned {score}"
        if member not in distinct:
            return "gives the same answers as another member on the rows that the selection used"
        if member not in eligible:
            return "no better than chance"
        if keep == 1:
            return f"--keep 1 allows only the best single member, {names[best_single]}"
        if member not in shortlist:
            return f"not among the {len(shortlist)} most informative members, from which the selector chose"
        if member not in order:
            return stated.get(names[member], f"not chosen by the selector '{method.selector}'")
        position = order.index(member) + 1
        if position > keep:
            return f"choice {position}, which is beyond the limit of {keep} members"
        if is_single and len(order) == 1:
            return f"the selector's only choice, but a single member is chosen by tuned {score}"
        if is_single:
            return f"choice {position} for an ensemble that did not beat {names[best_single]} clearly enough"
        if names[member] in stated:
            return f"choice {position}: {stated[names[member]]}"
        return f"choice {position} of the selector '{method.selector}'"

    return {member: reason(member) for member in range(len(names))}
