"""The rules of the layout in docs/contributing.md."""

import ast
from collections import Counter

from support.locations import ROOT

ORDER = [
    ("errors", "settings", "memo"),
    ("imaging",),
    ("files",),
    ("models",),
    ("regions",),
    ("instant", "diffusion"),
    ("delivery",),
    ("standalone",),
    ("evaluation",),
    ("training",),
    ("cli",),
]
RANK = {name: rank for rank, names in enumerate(ORDER) for name in names}


def imported(file):
    """The top-level parts of `dgpst` that a file imports from."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (module / alias.name for alias in node.names):
                if target.is_relative_to(ROOT / "dgpst"):
                    yield target.relative_to(ROOT / "dgpst").parts[0]


def test_imports_run_one_way_and_neither_engine_uses_the_other():
    for file in (ROOT / "dgpst").glob("*/*.py"):
        folder = file.parent.name
        assert [name for name in imported(file) if name != folder and RANK[name] >= RANK[folder]] == [], file
    for file in (ROOT / "nodes").rglob("*.py"):
        assert [name for name in imported(file) if RANK[name] >= RANK["standalone"]] == [], file


def test_no_two_public_classes_or_constants_share_a_name():
    names = Counter()
    for file in (*(ROOT / "dgpst").rglob("*.py"), *(ROOT / "nodes").rglob("*.py")):
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                names[node.name] += 1
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                names.update(n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    assert [name for name, count in names.items() if count > 1 and name[0].isupper()] == []
