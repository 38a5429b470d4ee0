"""The layers are in pyproject.toml. Within them, no modules may import each other in a circle."""

import graphlib

import grimp


def test_there_is_no_circle_of_imports():
    graph = grimp.build_graph("tilery", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
