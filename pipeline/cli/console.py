"""The two consoles that every command prints to.

Markup is off, so that text from a study file is never taken for styling: use `rich.text.Text`.
"""

from rich.console import Console

out = Console(markup=False, emoji=False, highlight=False)
"""For results."""

err = Console(stderr=True, markup=False, emoji=False, highlight=False)
"""For progress and messages."""
