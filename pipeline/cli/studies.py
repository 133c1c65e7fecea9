"""The commands about study files: plan, list and init."""

import typer


def register(app: typer.Typer) -> None:
    """Add this module's commands to the program."""
