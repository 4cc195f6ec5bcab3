"""The package's modules import one another in one direction only."""

from graphlib import TopologicalSorter

import grimp


def test_no_import_cycle_between_files_even_for_type_checking():
    graph = grimp.build_graph("mcsx", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "mcsx.jobs.audit.api" in imports["mcsx"], "imports under TYPE_CHECKING must be counted"
    # A cycle raises CycleError, which lists its modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
