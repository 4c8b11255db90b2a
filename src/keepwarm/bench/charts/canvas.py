"""What the charts have in common. The same figures always give the same bytes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keepwarm.display import safe
from keepwarm.errors import ConfigError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct for the colour-blind.
BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#999999"
_COLOURS = (BLUE, ORANGE, "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", GREY)
_DASHES = ("-", "--", ":")  # for when the colours have run out
_STYLE = {
    "svg.hashsalt": "keepwarm",
    "svg.fonttype": "none",
    "text.parse_math": False,  # a model's name is text, even with a $ in it
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "legend.fontsize": "small",
}


class Canvas:
    """Draws charts into a folder, each under a caption that says where its figures come from."""

    def __init__(self, folder: Path, prefix: str, caption: str) -> None:
        self.written: list[Path] = []
        self._folder, self._prefix, self._caption = folder, prefix, caption

    @contextmanager
    def chart(self, name: str, title: str, panels: int = 1, height: float = 4) -> Iterator[list["Axes"]]:
        try:
            from matplotlib import style
            from matplotlib.figure import Figure
        except ImportError:
            raise ConfigError('Charts are an extra. In Keepwarm\'s folder, run: pip install ".[charts]"') from None
        with style.context(["default", _STYLE]):
            figure = Figure(figsize=(9, height), layout="constrained")
            figure.suptitle(title, x=0.01, ha="left", weight="bold")
            figure.supxlabel(
                safe(self._caption), x=0.01, ha="left", ma="left", size="small", color="#555555", wrap=True
            )
            yield list(figure.subplots(1, panels, squeeze=False)[0])
            keys: dict[str, Any] = {}  # a label that several panels have is listed once
            for axes in figure.axes:
                handles, labels = axes.get_legend_handles_labels()
                keys |= dict(zip(labels, handles, strict=True))
            if keys:
                figure.legend(keys.values(), map(safe, keys), loc="outside right center")
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder / f"{self._prefix}-{name}.svg"
            figure.savefig(path, metadata={"Date": None, "Creator": None, "Title": title})
        self.written.append(path)


def frame(axes: "Axes", x: str, y: str, ticks: str) -> None:
    """Name the axes of a chart over a count, such as of requests. `ticks` formats the values."""
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params(axis="x", integer=True)
    axes.yaxis.set_major_formatter(ticks)
    axes.grid(axis="y")


def bars(axes: "Axes", values: Mapping[str, float], labels: Sequence[str], unit: str, ours: str = "") -> None:
    """Labelled bars from the top down. With `ours`, the others are grey."""
    colours = [BLUE if ours in ("", name) else GREY for name in values]
    drawn = axes.barh([safe(name) for name in values], list(values.values()), color=colours)
    axes.bar_label(drawn, labels, padding=3, size="small")
    axes.set(xlabel=unit, xticks=[], xlim=(0, max(values.values()) * 1.5 or 1))
    axes.spines["bottom"].set_visible(False)
    axes.invert_yaxis()


def stack(axes: "Axes", prompts: Sequence[int], reads: Sequence[int]) -> None:
    """A step for each request: what it read from the cache, and the rest."""
    edges = [number + 0.5 for number in range(len(prompts) + 1)]
    axes.stairs(prompts, edges, fill=True, color=ORANGE, label="fresh")
    axes.stairs(reads, edges, fill=True, color=BLUE, label="cached")
    frame(axes, "request", "prompt tokens", "{x:,.0f}")


def line(axes: "Axes", index: int, label: str, values: Sequence[float], marker: str = "") -> None:
    """The line of the series at `index`, over a count from 1. The first stays on top."""
    colour = _COLOURS[index % len(_COLOURS)]
    dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
    layer = 3 if index == 0 else 2
    numbers = range(1, len(values) + 1)
    axes.plot(numbers, values, color=colour, linestyle=dashes, marker=marker, label=label, zorder=layer)
