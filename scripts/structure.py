"""Checks the rules that docs/architecture.md states for the Rust source.

A folder imports only the folders listed before it, no files import each other in a circle, a
type's methods stand in the type's own file, and no two types of a crate share a name.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEST_FILES = {"tests", "testing", "fuzz"}

COMMENT_OR_TEXT = re.compile(r"""//[^\n]*|r#".*?"#|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"\buse\s+([^;<]+);")
PATH = re.compile(r"(?<![\w.:])\w+(?:::\w+)*")
TYPE = re.compile(
    r"^(?:pub(?:\([^)]*\))? )?(?:struct|enum|type|trait) (\w+)|^    ([A-Z]\w+) \{\n +\n",
    re.MULTILINE,
)
INHERENT_IMPL = re.compile(r"^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{", re.MULTILINE)

ModulePath = tuple[str, ...]


class Module:
    """One source file, without its comments, literals and tests."""

    def __init__(self, file: Path) -> None:
        self.name = str(file.relative_to(ROOT))
        code = COMMENT_OR_TEXT.sub("", INLINE_TESTS.sub("", file.read_text()))
        self.imports = dict(pair for tree in USE.findall(code) for pair in imported((), tree))
        self.body = USE.sub("", code)
        self.types = [keyword or choice for keyword, choice in TYPE.findall(self.body)]


def imported(prefix: ModulePath, tree: str) -> Iterator[tuple[str, ModulePath]]:
    """Each name that the tree of a `use` binds, with its path."""
    head, brace, group = tree.partition("{")
    head, _, alias = head.partition(" as ")
    path = (*prefix, *re.findall(r"\w+", head))
    if not brace:
        if path[-1] == "self":
            path = path[:-1]
        yield alias.strip() or path[-1], path
        return
    depth = 0
    item = ""
    for character in group.rstrip().removesuffix("}") + ",":
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character != "," or depth > 0:
            item += character
            continue
        if item.strip():
            yield from imported(path, item)
        item = ""


def read_crate(source: Path) -> dict[ModulePath, Module]:
    """The modules of a crate, by their paths."""
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        path = file.relative_to(source).with_suffix("").parts
        if path[-1] in TEST_FILES or path == ("main",):
            continue
        if path[-1] in ("mod", "lib"):
            path = path[:-1]
        modules[path] = Module(file)
    return modules


def resolve(modules: dict[ModulePath, Module], at: ModulePath, path: ModulePath) -> ModulePath:
    """The module that defines `path` as the module `at` spells it, behind any re-exports."""
    for position, name in enumerate(path):
        rest = path[position + 1 :]
        if name == "crate":
            at = ()
        elif name == "super":
            at = at[:-1]
        elif rest and (*at, name) in modules:
            at = (*at, name)
        elif name in modules[at].imports and modules[at].imports[name] != (name,):
            return resolve(modules, at, modules[at].imports[name] + rest)
        elif name != "self":
            break
    return at


def dependencies(modules: dict[ModulePath, Module]) -> dict[ModulePath, set[ModulePath]]:
    """For each module, those whose items its code names."""
    graph = {}
    for at, module in modules.items():
        paths = {tuple(text.split("::")) for text in PATH.findall(module.body)}
        graph[at] = {resolve(modules, at, path) for path in paths if is_item(modules, at, path)}
        graph[at].discard(at)
    return graph


def is_item(modules: dict[ModulePath, Module], at: ModulePath, path: ModulePath) -> bool:
    """Tells an item from a keyword, and from a variable that is named like an imported module."""
    if len(path) > 1:
        return True
    target = modules[at].imports.get(path[0])
    return target is not None and (*resolve(modules, at, target), target[-1]) not in modules


def layer_problems(graph: dict[ModulePath, set[ModulePath]]) -> Iterator[str]:
    """Imports that run against the order of the table in the architecture page."""
    page = (ROOT / "docs/architecture.md").read_text()
    layers = re.findall(r"^\| `(\w+)(?:/|\.rs)` \|", page, re.MULTILINE)
    for module, used in graph.items():
        if not module:
            continue
        if module[0] not in layers:
            yield f"docs/architecture.md does not list {module[0]}"
            continue
        allowed = layers[: layers.index(module[0]) + 1]
        for other in sorted(used):
            if other and other[0] not in allowed:
                yield f"{'::'.join(module)} imports {'::'.join(other)}, of a later layer"


def circle_problems(
    modules: dict[ModulePath, Module], graph: dict[ModulePath, set[ModulePath]]
) -> Iterator[str]:
    """Circles of imports. Each is cut once it is found, so that the next one shows."""
    graph = {module: set(used) for module, used in graph.items()}
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        yield "a circle of imports: " + " -> ".join(modules[module].name for module in circle)
        graph[circle[0]].discard(circle[1])


def type_problems(modules: dict[ModulePath, Module]) -> Iterator[str]:
    """Names that two types share, and methods that stand away from their type."""
    files = defaultdict(list)
    for module in modules.values():
        for name in module.types:
            files[name].append(module.name)
        for name in sorted(set(INHERENT_IMPL.findall(module.body)) - set(module.types)):
            yield f"{module.name} adds methods to {name}, which it does not define"
    for name, defining in files.items():
        if len(defining) > 1:
            yield f"several types are named {name}: {', '.join(defining)}"


def main() -> int:
    """Prints each problem, and fails if there is one."""
    problems: list[str] = []
    for source in sorted(ROOT.glob("crates/*/src")):
        modules = read_crate(source)
        graph = dependencies(modules)
        if source.parent.name == "chload":
            problems += layer_problems(graph)
        problems += circle_problems(modules, graph)
        problems += type_problems(modules)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
