"""The commands for observed data: fit and calibrate."""

import typer


def register(app: typer.Typer) -> None:
    """Add this module's commands to the program."""
