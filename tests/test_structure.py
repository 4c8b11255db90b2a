"""What import-linter cannot hold: no circle of imports within a package, and no reaching for private parts."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

SOURCE = Path(__file__).parent.parent / "src" / "keepwarm"


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("keepwarm", cache_dir=None)  # imports in functions and for type checkers count too
    # Usage.parse is public, and only hands on to the dialects' reader.
    graph.remove_import(importer="keepwarm.prompt.usage", imported="keepwarm.dialects.usage")
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) > 400
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the circle


def test_nothing_reaches_behind_the_agents_faces():
    outside = [path for path in SOURCE.rglob("*.py") if path.parent != SOURCE / "agent"]
    reaching = defaultdict(list)
    for path in outside:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr == "_parts" and ast.unparse(node.value) != "self":
                reaching[path.name].append(node.lineno)
    assert len(outside) > 100 and reaching == {}


def test_the_scripts_import_only_what_is_there():
    scripts = [path.read_text() for path in (SOURCE.parents[1] / "scripts").iterdir() if path.is_file()]
    trees = [ast.parse(text) for text in scripts if "python" in text.partition("\n")[0] and text.startswith("#!")]
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    ours = [node for node in imports if node.module.startswith("keepwarm")]
    assert ours
    for node in ours:
        exec(ast.unparse(node), {})
