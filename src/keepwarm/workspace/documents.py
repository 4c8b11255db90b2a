"""A project's files as the model reads and changes them: plain text as it is, and a notebook as its cells."""

from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace import edits, text
from keepwarm.workspace.text import TextFile


def is_notebook(path: Path | str) -> bool:
    return str(path).lower().endswith(".ipynb")


def is_pdf(path: Path) -> bool:
    """A PDF is read by `pdf.read`, and never changed."""
    return path.suffix.lower() == ".pdf"


def load(path: Path, name: str) -> TextFile:
    """The file, which messages call `name`."""
    if not is_notebook(path):
        return text.load(path, name)
    from keepwarm.workspace import notebook

    with text.opened(path, name) as stream:
        data = stream.read(notebook.MAX_BYTES + 1)
    if len(data) > notebook.MAX_BYTES:
        raise ToolError(
            f"{name} is past the limit for notebooks, {notebook.MAX_BYTES >> 20} MB. "
            "Read a copy without outputs: jupyter nbconvert --clear-output makes one."
        )
    return notebook.view(data, name) if data else text.parse(data, name)


def replace(file: TextFile, name: str, old: str, new: str, every: bool) -> edits.Edited:
    """Replace the one occurrence of `old`, or all of them, in a file from `load`."""
    if file.is_notebook:
        from keepwarm.workspace import notebook

        return notebook.replace(file, name, old, new, every)
    return edits.replace(file, name, old, new, every)


def rewrite(path: Path, before: TextFile | None, name: str, content: str) -> TextFile:
    """The file that holds `content`. A notebook's content is its JSON, and its lines are still its cells."""
    if is_notebook(path):
        from keepwarm.workspace import notebook

        return notebook.rewrite(before, name, content)
    return edits.rewrite(before, name, content)
