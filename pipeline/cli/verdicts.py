"""The commands that judge a store: summary, check and report."""

import typer


def register(app: typer.Typer) -> None:
    """Add this module's commands to the program."""
