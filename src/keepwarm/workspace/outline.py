"""The names that a source file offers to others, by tree-sitter. Grammars load when they are first needed."""

import importlib
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

GRAMMARS = {
    **dict.fromkeys((".py", ".pyi"), ("python", "language")),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("typescript", "language_typescript")),
    ".tsx": ("typescript", "language_tsx"),
    ".go": ("go", "language"),
    ".rs": ("rust", "language"),
}
_DEFINITIONS = {
    *("class_definition", "function_definition"),
    *("class_declaration", "abstract_class_declaration", "function_declaration", "generator_function_declaration"),
    *("interface_declaration", "type_alias_declaration", "enum_declaration", "function_signature"),
    *("type_spec", "type_alias", "method_declaration"),
    *("struct_item", "enum_item", "union_item", "trait_item", "type_item", "function_item", "macro_definition"),
}
# Nodes that hold definitions without putting them in a scope of their own.
_WRAPPERS = {
    *("decorated_definition", "if_statement", "try_statement", "else_clause", "block", "expression_statement"),
    *("export_statement", "lexical_declaration", "variable_declaration", "ambient_declaration", "type_declaration"),
    "ERROR",
}
_FUNCTIONS = {"arrow_function", "function_expression", "class"}


def outline(source: bytes, suffix: str) -> list[str]:
    """The public top-level names, in order. A file with syntax errors gives what can be made out."""
    from tree_sitter import Parser

    tree = Parser(_language(*GRAMMARS[suffix])).parse(source)
    names = ((node.text or b"").decode(errors="replace") for node in _names(tree.root_node))
    return list(dict.fromkeys(name for name in names if name.replace("$", "S").isidentifier() and name[0] != "_"))


@cache
def _language(package: str, function: str) -> "Language":
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())


def _names(root: "Node") -> Iterator["Node"]:
    stack = [(node, False) for node in reversed(root.named_children)]
    while stack:
        node, exported = stack.pop()
        if node.type in _WRAPPERS and not (node.text or b"").startswith(b"if __name__"):
            stack += [(child, exported or node.type == "export_statement") for child in reversed(node.named_children)]
        elif name := _name(node, exported):
            yield name


def _name(node: "Node", exported: bool) -> "Node | None":
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    is_function = value is not None and value.type in _FUNCTIONS
    if node.type in _DEFINITIONS or (node.type == "variable_declarator" and (exported or is_function)):
        return node.child_by_field_name("name")
    if node.type == "assignment_expression" and is_function and (target := node.child_by_field_name("left")):
        return target.child_by_field_name("property")  # exports.name = function ...
    return None
