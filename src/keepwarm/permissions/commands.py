"""Judge each part of a command line against the rules and the project's bounds."""

import os
import re
import shlex
from collections.abc import Sequence

from msgspec import Struct

from keepwarm.permissions import programs
from keepwarm.permissions.arguments import expand, named_paths, unsafe_below
from keepwarm.permissions.paths import OUTSIDE, SECRET, SETTINGS, Paths, Use, resolve, within
from keepwarm.permissions.patterns import Rule, matches
from keepwarm.permissions.shell import Part, Script, Word
from keepwarm.workspace.secrets import is_secret

_MOST_FOLDERS = 16


class Question(Struct, frozen=True):
    """One reason to ask."""

    reason: str
    rule: str = ""  # would settle it for good
    containable: bool = True  # the sandbox makes it safe; it limits writes, not reads


class Review:
    """What a command line needs: the rule that denies it, or the questions that are open."""

    def __init__(self, command: str, cwd: str, paths: Paths, allow: Sequence[Rule], deny: Sequence[Rule]) -> None:
        self.denial: Rule | None = None
        self.questions: list[Question] = []
        self.read_only = True
        self.matched = False  # some part was named by an allow rule
        self._command, self._paths, self._allow, self._deny = command, paths, allow, deny
        self._allows_all = any(not rule.pattern for rule in allow)
        # A cd may fail or end with its subshell, so later parts are judged in every folder they could run in.
        self._folders = [cwd or paths.root]
        script = Script(command)
        for part in script.parts:
            self._judge(part)
        if not script.understood:
            self._not_understood()

    def _not_understood(self) -> None:
        self.read_only = False
        self._scan(self._command)
        self._check_text([self._command])
        if self._deny or not self._allows_all:
            self.questions.append(Question("its shell syntax is too involved to check", "", not self._deny))

    def _judge(self, part: Part) -> None:
        expanded = [expand(word, self._folders, self._paths.home) for word in part.words]
        argv = [text for word, texts in zip(part.words, expanded, strict=True) for text in texts or [word.text]]
        known = None not in expanded and not (part.words and part.words[0].glob)
        settings = [each for each in part.assignments if not programs.is_harmless(each)]
        reads = known and not settings and (not argv or self._only_reads(argv))
        self.read_only &= reads
        text = " ".join([*settings, *map(_quote, part.words)])
        rules = [rule for rule in self._allow if matches(rule.pattern, text) or rule.pattern == part.source]
        self.matched |= bool(rules)
        exact = f"shell({text})" if known and "*" not in text and "\n" not in text else ""
        before = len(self.questions)
        if argv:
            self._check_denials(part, argv, known)
            if not (reads and argv[0] in programs.TAKES_TEXT) or any(word.glob for word in part.words):
                self._check_arguments(argv, reads, rules, exact)
        if not reads and not rules:
            prefix = programs.routine_prefix(text) if len(self.questions) == before else ""
            reason = f"`{_brief(part.source)}` is not known to be read-only"
            self.questions.append(Question(reason, f"shell({prefix} *)" if prefix else exact))
        for word in part.reads:
            self._check_redirection("read", word)
        for word in part.writes:
            self._check_redirection("edit", word)
        if argv[:1] in (["cd"], ["pushd"]):
            self._enter(argv[-1] if argv[1:] else self._paths.home)

    def _only_reads(self, argv: list[str]) -> bool:
        if not programs.only_reads(argv) or self._is_shadowed(argv[0]):
            return False
        return argv[0] != "git" or not any(map(self._in_other_repository, self._folders_of(argv)))

    def _is_shadowed(self, name: str) -> bool:
        """Whether PATH leads to a program of this name in the project, where the model can write one."""
        places = [os.path.join(folder, entry, name) for entry in os.get_exec_path() for folder in self._folders]
        return any(os.path.isfile(place) and within(resolve(place), self._paths.root) for place in places)

    def _folders_of(self, argv: list[str]) -> list[str]:
        """Where the command's relative paths may start."""
        own = programs.split_git(argv[1:])[0] if argv[0] == "git" else []
        if "-C" not in own[:-1]:
            return self._folders
        return [os.path.join(folder, own[own.index("-C") + 1]) for folder in self._folders]

    def _in_other_repository(self, folder: str) -> bool:
        """A repository's settings can make `git status` run a program, and edits alone can lay one out."""
        folder, root = resolve(folder), self._paths.root
        while folder != root and within(folder, root):
            if os.path.lexists(f"{folder}/.git") or os.path.lexists(f"{folder}/HEAD"):
                return True
            folder = os.path.dirname(folder)
        return folder != root or os.path.lexists(f"{root}/HEAD")

    def _enter(self, target: str) -> None:
        joined = [os.path.join(folder, target) for folder in self._folders]
        reached = [each for path in joined for each in (resolve(path), os.path.normpath(path))]
        folders = list(dict.fromkeys([*self._folders, *filter(os.path.isdir, reached)]))
        if len(folders) > _MOST_FOLDERS:
            self._not_understood()
        self._folders = folders[-_MOST_FOLDERS:]

    def _check_denials(self, part: Part, argv: list[str], known: bool) -> None:
        if not self._deny:
            return
        name = argv[0].rpartition("/")[2]
        forms = [part.source, " ".join(argv), " ".join([name, *argv[1:]])]
        if name == "git":
            forms.append(" ".join([name, *programs.split_git(argv[1:])[1]]))
        self._refuse(next((rule for rule in self._deny if any(matches(rule.pattern, form) for form in forms)), None))
        wraps = programs.runs_others(argv)
        runs_text = wraps and any(each.rpartition("/")[2] in programs.SHELLS - {"."} for each in argv)
        if wraps:
            self._scan(self._command if runs_text else " ".join(argv))  # a shell may be fed by a pipe
        named = any(rule.pattern.startswith((name, "*")) for rule in self._deny)
        vague_name = not part.words[0].known or bool(part.words[0].glob)
        if runs_text or vague_name or name == "xargs" or (not known and (wraps or named)):
            reason = f"`{_brief(part.source)}` cannot be checked against the deny rules"
            self.questions.append(Question(reason, containable=False))

    def _scan(self, text: str) -> None:
        """Look for a denied command anywhere in text whose structure is not known."""
        bare = re.sub(r"\\\n|['\"\\]", "", text)
        pieces = [" " + " ".join(piece.split()) for piece in re.split(r"[;&|()`\n]", bare)]
        for rule in self._deny:
            if any(matches(f"*{edge}{rule.pattern}", piece) for piece in pieces for edge in " /"):
                self._refuse(rule)

    def _refuse(self, rule: Rule | None) -> None:
        self.denial = self.denial or rule

    def _check_arguments(self, argv: list[str], reads: bool, rules: list[Rule], exact: str) -> None:
        name, *arguments = argv
        folders = self._folders_of(argv)
        spelled = [word for rule in rules for word in re.sub("['\"]", "", rule.pattern).split()]
        spelled += [self._paths.home + word[1:] for word in spelled if word.startswith("~")]
        named: list[str] = []
        for argument in arguments:
            plain = not argument.startswith("-") and not re.search(r"\s", argument)
            found = named_paths(argument, folders, plain and name not in programs.TAKES_PATTERNS)
            if name == "git" and plain and is_secret(tracked := argument.partition(":")[2]):
                found.append(os.path.join(folders[-1], tracked))
            named += found
            for path in found:
                self._refuse(self._paths.denial("edit" if name in programs.WRITERS and not reads else "read", path))
                if argument not in spelled and not any(rule.text == exact for rule in rules):
                    self._check_path(path, reads, exact)
        if not reads and not rules:
            self._check_text(arguments)
        if reads and name != "cd":
            self._check_path(self._folders[0], reads, "")
        if reason := unsafe_below(argv, named, self._folders, self._paths):
            self.questions.append(Question(f"{reason} (the search tool leaves such files out)", containable=False))

    def _check_text(self, arguments: list[str]) -> None:
        """Notice a secret that is named inside a script or a nested command."""
        for name in dict.fromkeys(re.findall(r"[\w./~-]+", " ".join(arguments))):
            if is_secret(name) and ("/" in name or any(os.path.lexists(f"{each}/{name}") for each in self._folders)):
                self.questions.append(Question(f"{name} {SECRET}", containable=False))

    def _check_path(self, path: str, reads: bool, exact: str) -> None:
        guard, shown = self._paths.guard(path), self._paths.show(path)
        if not reads and (rule := self._paths.denial("edit", path)):
            self.questions.append(Question(f"it may change {shown}, which {rule.text} denies", containable=False))
        if not guard or self._paths.allows("read" if reads else "edit", path):
            return
        if guard == OUTSIDE and self._allows_all:
            return
        discloses = guard == SECRET or (reads and os.path.lexists(path))
        lasting = guard != SECRET and (reads or guard != SETTINGS)
        self.questions.append(Question(f"{shown} {guard}", exact if lasting else "", not discloses))

    def _check_redirection(self, use: Use, word: Word) -> None:
        if word.text in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            return
        targets = expand(word, self._folders, self._paths.home)
        self.read_only &= use == "read" and targets is not None and not word.text.startswith("/dev/")
        if targets is None:
            self.questions.append(Question(f"it redirects to or from {word.text}", "", not is_secret(word.text)))
        for path in [os.path.join(folder, target) for folder in self._folders for target in targets or ()]:
            self._refuse(self._paths.denial(use, path))
            guard = self._paths.guard(path)
            if self._paths.allows(use, path) or (not guard and (use == "read" or self._allows_all)):
                continue
            shown = self._paths.show(path)
            reason = f"{shown} {guard}" if guard else f"it writes to {shown}"
            discloses = guard == SECRET or (use == "read" and os.path.lexists(path))
            self.questions.append(Question(reason, self._paths.rule_for(use, path), not discloses))


def _quote(word: Word) -> str:
    """One spelling for a word, however it was quoted, so that rules can match it."""
    return word.text if word.glob or word.home or not word.known else shlex.quote(word.text)


def _brief(source: str) -> str:
    line = source.partition("\n")[0][:80]
    return line if line == source else line + "…"
