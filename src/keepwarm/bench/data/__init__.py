"""The benchmarks' data. README.md in this folder says what each file is, and where it came from."""

from importlib.resources import files

FOLDER = files(__name__)
