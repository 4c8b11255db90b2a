"""`python -m keepwarm`."""

from keepwarm.cli.main import run

run()
