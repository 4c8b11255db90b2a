"""Split a command line into the simple commands that it runs.

The grammar differs from bash in places and does not say so. Only the forms listed here count as understood.
"""

import glob
import re
from functools import cache

import tree_sitter_bash
from msgspec import Struct
from tree_sitter import Language, Node, Parser

_MOST_DEPTH = 100
_GROUPS = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
_JOINERS = {"&&", "||", "|", "|&", ";", "&", "(", ")", "}", "$(", "`", "<("}
_TEXT = {"word", "number", "raw_string", "string_content", '"', "$", "=="}
_COMPOSITE = {"command_name", "concatenation", "string"}
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_BETWEEN = re.compile(rb"(?:[ \t]\\\n|[ \t\n])*+")
_BLANKS = re.compile(rb"(?:(?:\\\n)*[ \t](?:[ \t]|\\\n)*)?")

# Characters that only the grammar takes for blanks; {NAME}>file, which sets a variable; a value on a continued line.
_MISREAD = re.compile(r"[^\S \t\n]|[\0\ufeff\u200b\u2060]|[\w\]]\}[<>]|=\\\n")


class Word(Struct, frozen=True):
    """An argument without its quotes."""

    text: str
    known: bool = True  # false if it takes a variable, a substitution or a brace expansion to tell
    glob: str = ""  # the pattern, if it has an unquoted wildcard
    home: bool = False  # starts with an unquoted ~
    source: str = ""  # as it was written


class Part(Struct):
    """One simple command."""

    source: str
    assignments: list[str] = []
    words: list[Word] = []
    reads: list[Word] = []
    writes: list[Word] = []
    input: str = ""  # a here-document or here-string
    fed_by: str = ""  # a command line that prints its input, such as the start of its pipeline
    comes_first: bool = False  # a cd that runs before all later parts, in their shell
    gates_the_rest: bool = False  # a cd without whose success no later part runs


class Script:
    """Every simple command that was found, in the order they start, and whether that is sure to be all."""

    def __init__(self, command: str) -> None:
        self.parts: list[Part] = []
        self.variables: dict[str, list[Word]] = {}  # the values that the command line itself gives them
        self.unparsed: list[str] = []  # text in which commands may have gone unseen
        self._source = command.replace("\0", "\ufffd").encode(errors="replace")  # no path may hold a NUL
        self._has_globstar = "globstar" in command
        tree = _parser().parse(self._source).root_node
        self.understood = not tree.has_error and not _MISREAD.search(command)
        self._check_skipped(0, len(self._source), [tree])
        self._statement(tree, 0)
        if tree.has_error:
            self.unparsed.append(command)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _statement(self, node: Node, depth: int) -> None:
        if depth > _MOST_DEPTH:
            self.understood = False
        elif node.type == "command":
            self._command(node, depth)
        elif node.type == "redirected_statement":
            self._redirected(node, depth)
        elif node.type == "variable_assignment":
            self.parts.append(Part(self._text(node), [self._assignment(node, depth)]))
        elif node.type == "file_redirect":  # $(<file)
            self.understood = False
            self.parts.append(Part(self._text(node)))
            self._redirect(node, self.parts[-1], depth)
        elif node.type == "comment":
            before = self._source[max(node.start_byte - 2, 0) : node.start_byte]
            self.understood &= before[-1:] in b" \t\n;" and not before.startswith(b"\\")
        elif node.type in ("!", "{"):  # keywords only as whole words
            self.understood &= self._source[node.end_byte : node.end_byte + 1] in b" \t\n"
        elif node.type not in _JOINERS:
            self.understood &= node.type in _GROUPS
            self._note_loop_variable(node, depth)
            self._check_skipped(node.start_byte, node.end_byte, node.children)
            for child in node.children:
                self._statement(child, depth + 1)

    def _command(self, node: Node, depth: int) -> None:
        part = Part(self._text(node), fed_by=self._feeding(node))
        if part.source.startswith("cd "):
            self._place_cd(node, part)
        self._check_gaps(node)
        for child in node.children:
            if child.type == "variable_assignment":
                part.assignments.append(self._assignment(child, depth))
            elif child.type.endswith("_redirect"):
                self._redirect(child, part, depth)
            else:
                part.words.append(self._word(child, depth))
        self.parts.append(part)
        if part.source.startswith(("mapfile ", "readarray ")) and part.words:
            self._note_lines_read(part.words[-1].text, part.fed_by)

    def _feeding(self, node: Node) -> str:
        """A command line that prints what this command or loop reads, or nothing."""
        is_redirected = node.parent and node.parent.type == "redirected_statement"
        for redirect in node.parent.children_by_field_name("redirect") if node.parent and is_redirected else ():
            source = redirect.child_by_field_name("destination")
            if source and redirect.children[0].type == "<":
                text = self._text(source)
                return text[2:-1] if source.type == "process_substitution" else f"cat {text}"
        return self._piped_into(node)

    def _piped_into(self, node: Node) -> str:
        """The part of a pipeline that comes before this command or loop."""
        while node.parent and node.parent.type in ("redirected_statement", "list") and not node.prev_sibling:
            node = node.parent
        pipe = node.prev_sibling
        if not (pipe and node.parent and pipe.type in ("|", "|&")):
            return ""
        start = node.parent
        while start.parent and start.parent.type == "pipeline":
            start = start.parent
        return self._source[start.start_byte : pipe.start_byte].decode(errors="replace")

    def _place_cd(self, node: Node, part: Part) -> None:
        """Recognise the two plain ways in which a cd holds for the rest of the line."""
        before = self._source[: node.start_byte].strip()
        after = self._source[node.end_byte :].strip(b" \t")
        if before == b"(" and after.find(b")") == len(after) - 1:  # the whole line is one subshell
            before, after = b"", after[:-1]
        if re.search(rb"(?<![&>])&(?![&>])", after):  # it may be sent to the background
            return
        part.comes_first = not before and after.startswith((b"&&", b";", b"\n"))
        is_one_chain = not re.search(rb"[;\n()`!]|\|\|", before + after)
        part.gates_the_rest = is_one_chain and after.startswith(b"&&") and (not before or before.endswith(b"&&"))

    def _note_loop_variable(self, node: Node, depth: int) -> None:
        variable = node.child_by_field_name("variable")
        if node.type == "for_statement" and variable:
            values = [self._word(value, depth) for value in node.children_by_field_name("value")]
            self.variables.setdefault(self._text(variable), []).extend(values or [Word("$@", False, source="$@")])
        elif node.type == "while_statement":
            reading = re.match(r"while [^;\n]*?\bread (?:-\w+ (?:'' )?)*(\w+)", self._text(node))
            if reading:
                self._note_lines_read(reading[1], self._feeding(node))

    def _note_lines_read(self, variable: str, supplier: str) -> None:
        if supplier:
            self.variables.setdefault(variable, []).append(Word(supplier, False, source=f"$({supplier})"))

    def _redirected(self, node: Node, depth: int) -> None:
        self._check_gaps(node)
        count = len(self.parts)
        body = node.child_by_field_name("body")
        if body:
            self._statement(body, depth + 1)
        if len(self.parts) == count:
            self.parts.append(Part(self._text(node)))
        part = self.parts[-1]
        for child in node.children[1 if body else 0 :]:
            self._redirect(child, part, depth)

    def _redirect(self, node: Node, part: Part, depth: int) -> None:
        if node.type == "heredoc_redirect":
            self._heredoc(node, part, depth)
            return
        self._check_gaps(node)
        self.understood &= not re.match(r"[0-9]*[<>]&(?!(?:[0-9]+|-)(?:\s|$))", self._text(node))
        operator = next((child.type for child in node.children if not child.is_named), "")
        words = [self._word(child, depth) for child in node.named_children if child.type != "file_descriptor"]
        self.understood &= bool(re.match(r"[0-9]*&?[<>]", self._text(node)))
        if operator not in (">&-", "<&-") and words:
            target = words.pop(0)
            copies_descriptor = operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target.text)
            if operator == "<<<":
                self.understood &= target.known
                part.input = target.text
            elif not copies_descriptor:
                targets = part.writes if ">" in operator else part.reads
                targets.append(target)
        part.words += words  # the grammar files arguments that follow a redirection under it

    def _heredoc(self, node: Node, part: Part, depth: int) -> None:
        start = body = ""
        for child in node.children:
            if child.type == "heredoc_start":
                start = self._text(child)
            elif child.type == "heredoc_body":
                body = self._text(child)
            elif child.type.endswith("_redirect"):
                self._redirect(child, part, depth + 1)
            elif child.type not in ("<<", "<<-", "heredoc_end"):
                self._statement(child, depth + 1)
        # Backticks in a body go unseen, and the grammar may end a body on another line than bash does.
        end = start.strip("'\"")
        lines = self._text(node).split("\n")
        if node.children[0].type == "<<-":
            lines = [line.lstrip("\t") for line in lines]
        part.input = body
        inert = start != end or not re.search(r"[$`\\]", body)
        if not inert:
            self.unparsed += re.findall(r"`[^`]*`|\$\([^)]*\)", body)
        ends_once = lines[-1] == end and end not in lines[:-1]
        ends_its_line = self._source[node.end_byte : node.end_byte + 1] in (b"", b"\n")
        has_plain_delimiter = bool(re.fullmatch(r"""(['"]?)\w+\1""", start))
        self.understood &= inert and ends_once and ends_its_line and has_plain_delimiter

    def _assignment(self, node: Node, depth: int) -> str:
        self.understood &= bool(re.match(r"[A-Za-z_][A-Za-z0-9_]*=", self._text(node)))
        if value := node.child_by_field_name("value"):
            name = self._text(node).partition("=")[0]
            self.understood &= value.type != "array"
            values = value.named_children if value.type == "array" else [value]
            self.variables.setdefault(name, []).extend(self._word(each, depth) for each in values)
        return self._text(node)

    def _check_skipped(self, start: int, end: int, children: list[Node]) -> None:
        """Between commands, the grammar skips an escaped blank, which for bash is part of a word."""
        edges = [start, *(edge for child in children for edge in (child.start_byte, child.end_byte)), end]
        for left, right in zip(edges[::2], edges[1::2], strict=True):
            self.understood &= bool(_BETWEEN.fullmatch(self._source[left:right]))

    def _check_gaps(self, node: Node) -> None:
        """The grammar splits a word at a continued line, and can run on over the end of a line."""
        for left, right in zip(node.children, node.children[1:], strict=False):
            gap = self._source[left.end_byte : right.start_byte]
            split_word = not gap and left.is_named and right.is_named and not right.type.endswith("_redirect")
            self.understood &= bool(_BLANKS.fullmatch(gap)) and not split_word

    def _word(self, node: Node, depth: int) -> Word:
        raw = self._text(node)
        if not self._is_literal(node, depth + 1):
            return Word(re.sub("['\"]", "", raw), known=False, source=raw)
        text = pattern = unquoted = ""
        for single, double, escaped, bare in _PIECE.findall(raw):
            quoted = single + escaped.strip("\n") + re.sub(r'\\(?:\n|([$`"\\]))', r"\1", double)
            text += quoted + bare
            pattern += glob.escape(quoted) + bare
            unquoted += bare or "_"
            self.understood &= not re.search(r"[\s`;&|<>()]", bare)
            self.understood &= not re.search(r"`|\$[\w({\[@*$#!-]", re.sub(r"\\.", "_", double) + " " + bare)
        braced = unquoted.partition("{")[2].rpartition("}")[0]
        is_deep_glob = self._has_globstar and "**" in unquoted
        expands = "," in braced or ".." in braced or is_deep_glob or re.search(r"^~[^/]|\[[\^:=.]|\$_", unquoted)
        has_wildcard = re.search(r"[*?\[]", unquoted)
        return Word(text, not expands, pattern if has_wildcard else "", raw.startswith("~"), raw)

    def _is_literal(self, node: Node, depth: int) -> bool:
        """Whether the word can be read off the page. Collects the commands that it runs."""
        text = self._text(node)
        if node.type == "$" and node.parent and node.parent.type != "string":
            self.understood &= self._source[node.start_byte + 1 : node.start_byte + 2] in b" \t\n"
        if node.type in _TEXT or text == "$?":
            self.understood &= node.type != "word" or not re.search(r"[`\n]", text)
            return True
        if node.type in _COMPOSITE and depth <= _MOST_DEPTH:
            return all([self._is_literal(child, depth + 1) for child in node.children])  # noqa: C419 (visit all)
        if node.type in ("command_substitution", "process_substitution"):
            self.understood &= not (text.startswith("`") and ("\\" in text or text.count("`") > 2))
            self._check_skipped(node.start_byte, node.end_byte, node.children)
            for child in node.children:
                self._statement(child, depth + 1)
        elif not re.fullmatch(r"\$\w+|\$\{\w+\}", text):
            self._statement(node, depth)
        return False


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))
