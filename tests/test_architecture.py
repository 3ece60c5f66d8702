"""The structure of the package: imports point one way, and names are unique."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skgwo

ROOT = Path(skgwo.__file__).parent
# Each may import only those before it.
LAYERS = [
    "_checks",
    "datasets",
    "optimizers",
    "functions",
    "_parsing",
    "_features",
    "_model",
    "_training",
    "_diagnostics",
    "strategies",
    "_estimators",
    "preprocessing",
    "_wrappers",
    "export",
    "_persistence",
    "model_selection",
    "inspection",
    "comparison",
    "plotting",
    "__main__",
]
PATHS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def parse_module(module):
    return ast.parse(PATHS[module].read_text(encoding="utf-8"))


def find_imports(module):
    package = module if PATHS[module].stem == "__init__" else module.rpartition(".")[0]
    imported = set()
    for node in ast.walk(parse_module(module)):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{base}.{alias.name}" for alias in node.names)
            imported |= {name if name in PATHS else base for name in names}
    return imported & PATHS.keys()


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_lower_layers(layer):
    modules = [module for module in PATHS if module.split(".")[1:2] == [layer]]
    imported = {name.split(".")[1] for module in modules for name in find_imports(module)}
    assert modules and imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_every_module_belongs_to_a_layer():
    assert {module.split(".")[1] for module in PATHS if module != "skgwo"} == set(LAYERS)


def test_imports_have_no_cycle():
    graph = {module: find_imports(module) for module in PATHS}
    assert len(list(TopologicalSorter(graph).static_order())) == len(PATHS)


def test_module_and_class_names_are_unique():
    names = Counter(path.stem for path in PATHS.values() if path.stem not in ("__init__", "_base"))
    for module in PATHS:
        names.update(n.name for n in parse_module(module).body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
