"""The names that a source file offers to others, by tree-sitter. Grammars load when they are first needed."""

import importlib
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Language, Node


class Grammar(Struct, frozen=True):
    """Where one language keeps its names. Each string lists types of node, with spaces between them."""

    package: str
    definitions: str  # These have a name.
    containers: str  # These are looked into. Where a file is one class, that includes the class.
    loader: str = "language"


_SCRIPT_DEFINITIONS = (
    "class_declaration abstract_class_declaration function_declaration generator_function_declaration "
    "interface_declaration type_alias_declaration enum_declaration function_signature"
)
_SCRIPT_CONTAINERS = (
    "export_statement lexical_declaration variable_declaration ambient_declaration expression_statement"
)
_C_DEFINITIONS = (
    "function_definition declaration type_definition alias_declaration preproc_function_def "
    "struct_specifier union_specifier enum_specifier class_specifier"
)
_C_CONTAINERS = (
    "preproc_if preproc_ifdef preproc_else preproc_elif linkage_specification declaration_list "
    "namespace_definition template_declaration"
)
_TYPES = "class_declaration interface_declaration enum_declaration record_declaration"

_PYTHON = Grammar(
    "python",
    "class_definition function_definition",
    "decorated_definition if_statement try_statement else_clause block",
)
_JAVASCRIPT = Grammar("javascript", _SCRIPT_DEFINITIONS, _SCRIPT_CONTAINERS)
_TYPESCRIPT = Grammar("typescript", _SCRIPT_DEFINITIONS, _SCRIPT_CONTAINERS, "language_typescript")
_CPP = Grammar("cpp", _C_DEFINITIONS, _C_CONTAINERS)
GRAMMARS = {
    **dict.fromkeys((".py", ".pyi"), _PYTHON),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _JAVASCRIPT),
    **dict.fromkeys((".ts", ".mts", ".cts"), _TYPESCRIPT),
    **dict.fromkeys((".h", ".hh", ".hpp", ".hxx", ".cc", ".cpp", ".cxx"), _CPP),  # A .h file may be C or C++.
    ".tsx": Grammar("typescript", _SCRIPT_DEFINITIONS, _SCRIPT_CONTAINERS, "language_tsx"),
    ".c": Grammar("c", _C_DEFINITIONS, _C_CONTAINERS),
    ".go": Grammar("go", "type_spec type_alias function_declaration method_declaration", "type_declaration"),
    ".rs": Grammar("rust", "struct_item enum_item union_item trait_item type_item function_item macro_definition", ""),
    ".java": Grammar(
        "java",
        f"{_TYPES} annotation_type_declaration method_declaration",
        f"{_TYPES} class_body interface_body",
    ),
    ".cs": Grammar(
        "c_sharp",
        f"{_TYPES} struct_declaration delegate_declaration method_declaration",
        f"{_TYPES} struct_declaration namespace_declaration file_scoped_namespace_declaration declaration_list "
        "preproc_if preproc_else",
    ),
    ".php": Grammar(
        "php",
        f"{_TYPES} trait_declaration function_definition method_declaration",
        f"{_TYPES} trait_declaration namespace_definition declaration_list compound_statement if_statement",
        "language_php",
    ),
    ".rb": Grammar("ruby", "class module method singleton_method", "class module singleton_class body_statement"),
}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "class"}
_EXPORTS = {"export_statement", "ambient_declaration"}
_MODIFIERS = {"modifiers", "modifier", "visibility_modifier"}


def outline(source: bytes, suffix: str) -> list[str]:
    """The public names, in order. A file with syntax errors gives what can be made out."""
    from tree_sitter import Parser

    grammar = GRAMMARS[suffix]
    tree = Parser(language(grammar)).parse(source)
    names = (_text(node) for node in _names(tree.root_node, grammar))
    return list(dict.fromkeys(filter(_is_worth_showing, names)))


@cache
def language(grammar: Grammar) -> "Language":
    from tree_sitter import Language

    package = importlib.import_module(f"tree_sitter_{grammar.package}")
    return Language(getattr(package, grammar.loader)())


def _is_worth_showing(name: str) -> bool:
    bare = name.rstrip("?!").replace("$", "S")  # Ruby and JavaScript allow these signs in a name.
    return bare.isidentifier() and not name.startswith("_") and name != "initialize"


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _names(root: "Node", grammar: Grammar) -> Iterator["Node"]:
    definitions = set(grammar.definitions.split())
    containers = {*grammar.containers.split(), "ERROR"}
    stack = list(reversed(root.named_children))
    while stack:
        node = stack.pop()
        if (node.type in definitions or node.type in containers) and _is_private(node):
            continue
        name = _defined_name(node) if node.type in definitions else _assigned_name(node)
        if name:
            yield name
        if node.type in containers:
            stack += reversed(list(_public_part(node)))


def _public_part(container: "Node") -> Iterator["Node"]:
    """Its children, up to a line that says only `private`, as Ruby has it."""
    for child in container.named_children:
        if child.type == "identifier" and child.text == b"private":
            return
        yield child


def _is_private(node: "Node") -> bool:
    if node.type == "if_statement":
        return _text(node).startswith("if __name__")
    for child in node.named_children:
        if child.type in _MODIFIERS and "private" in _text(child).split():
            return True
        if child.type == "storage_class_specifier" and child.text == b"static":
            return " inline " not in _text(node)[:80]  # Headers offer static inline functions.
    return False


def _defined_name(definition: "Node") -> "Node | None":
    if definition.type.endswith("_specifier") and definition.child_by_field_name("body") is None:
        return None  # `struct a;` defines nothing.
    name = definition.child_by_field_name("name") or _declared_name(definition)
    while name and name.child_by_field_name("name"):  # from `Outer::inner` to `inner`
        name = name.child_by_field_name("name")
    return name


def _declared_name(definition: "Node") -> "Node | None":
    """C wraps a name in declarators, one for each `*` or `()`. Variables are left out."""
    node = definition.child_by_field_name("declarator")
    is_wanted = definition.type == "type_definition"
    while node and node.type.endswith("declarator") and node.named_children:
        is_wanted = is_wanted or node.type == "function_declarator"
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    return node if is_wanted else None


def _assigned_name(node: "Node") -> "Node | None":
    """JavaScript also defines by assigning: `const a = () => …`, `export let b = …`, `exports.c = function …`."""
    if node.type == "variable_declarator":
        value = node.child_by_field_name("value")
        statement = node.parent and node.parent.parent
        is_exported = statement is not None and statement.type in _EXPORTS
        if is_exported or (value and value.type in _FUNCTION_VALUES):
            return node.child_by_field_name("name")
    if node.type == "assignment_expression":
        target = node.child_by_field_name("left")
        value = node.child_by_field_name("right")
        if target and value and value.type in _FUNCTION_VALUES:
            return target.child_by_field_name("property")
    return None
