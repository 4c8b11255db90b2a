"""A program's arguments, sorted into options and operands as getopt would sort them."""

from collections.abc import Sequence

from msgspec import Struct


class CommandOption(Struct, frozen=True):
    name: str  # with its dashes
    value: str
    at: int  # the position of the argument that holds the value


class CommandOptions:
    """`short` and `long` name the options that take a value, as in `CommandOptions(arguments, "ef", "regexp file")`."""

    def __init__(self, arguments: Sequence[str], short: str = "", long: str = "") -> None:
        self.given: list[CommandOption] = []
        self.operands: list[str] = []
        self.positions: list[int] = []  # of the operands
        self.after_dashes: list[str] = []  # the operands that follow --
        self._arguments = arguments
        self._short = short
        self._long = long.split()
        at = 0
        while at < len(arguments):
            at = self._take(at) + 1

    def has(self, *names: str) -> bool:
        """Whether any of these is given. A long option may be abbreviated."""
        for option in self.given:
            if option.name in names:
                return True
            if option.name.startswith("--") and any(name.startswith(option.name) for name in names):
                return True
        return False

    def named(self, *names: str) -> list[CommandOption]:
        return [option for option in self.given if option.name in names]

    def values(self, *names: str) -> list[str]:
        return [option.value for option in self.named(*names)]

    def _take(self, at: int) -> int:
        """Take in one argument. Returns the position of the last one that was used."""
        argument = self._arguments[at]
        if argument == "--":
            self.after_dashes = list(self._arguments[at + 1 :])
            self.operands += self.after_dashes
            self.positions += range(at + 1, len(self._arguments))
            return len(self._arguments)
        if argument.startswith("--"):
            name, equals, value = argument.partition("=")
            if not equals and name[2:] in self._long:
                return self._take_next(name, at)
            self.given.append(CommandOption(name, value, at))
        elif argument.startswith("-") and argument != "-":
            return self._take_cluster(argument, at)
        else:
            self.operands.append(argument)
            self.positions.append(at)
        return at

    def _take_cluster(self, cluster: str, at: int) -> int:
        for index in range(1, len(cluster)):
            name = f"-{cluster[index]}"
            if cluster[index] not in self._short:
                self.given.append(CommandOption(name, "", at))
            elif cluster[index + 1 :]:
                self.given.append(CommandOption(name, cluster[index + 1 :], at))
                break
            else:
                return self._take_next(name, at)
        return at

    def _take_next(self, name: str, at: int) -> int:
        value = "".join(self._arguments[at + 1 : at + 2])
        self.given.append(CommandOption(name, value, at + 1))
        return at + 1
