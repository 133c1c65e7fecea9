"""Progress on stderr: a bar on a terminal or in a notebook, and plain lines anywhere else."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console


class Progress:
    def __init__(self, console: Console, draw: Callable[[float, str], None], lines: bool) -> None:
        self.console = console
        self.draw = draw
        self.lines = lines
        self.began = time.monotonic()
        self.due = 0.0
        self.shown = ""

    def say(self, message: str) -> None:
        """Something that the user should know even if progress is off."""
        self.console.print(message, soft_wrap=True)

    def stage(self, text: str) -> None:
        self._show(0.0, text)

    def update(self, done: int, total: int, seconds_left: float | None) -> None:
        """`seconds_left` is infinite without workers, and None until it can be forecast."""
        now = time.monotonic()
        text = f"{done:,} of {total:,} replications"
        if done < total:
            if now < self.due:
                return
            if seconds_left == math.inf:
                text += ", waiting for workers"
            elif seconds_left is not None:
                text += f", {timedelta(seconds=math.ceil(seconds_left))} left"
        # A log of a run that takes days stays short.
        self.due = now + (min(max(5, (now - self.began) / 5), 600) if self.lines else 0.25)
        if total:
            self._show(done / total, text)

    def _show(self, fraction: float, text: str) -> None:
        if text != self.shown:
            self.shown = text
            self.draw(fraction, text)


@contextlib.contextmanager
def show_progress(name: str, enabled: bool) -> Iterator[Progress]:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    if not enabled:
        yield Progress(console, lambda *_: None, lines=True)
    elif console.is_jupyter:
        yield Progress(console, _notebook_bar(name), lines=False)
    elif console.is_terminal:
        from rich import progress

        label = progress.TextColumn("{task.description}", markup=False)
        detail = progress.TextColumn("{task.fields[text]}", markup=False)
        columns = (label, progress.BarColumn(), progress.TaskProgressColumn(), detail)
        with progress.Progress(
            *columns, console=console, refresh_per_second=4, redirect_stdout=False
        ) as bar:
            task = bar.add_task(name, total=1, text="")
            yield Progress(
                console, lambda part, text: bar.update(task, completed=part, text=text), lines=False
            )
    else:
        yield Progress(
            console, lambda _, text: console.print(f"{name}: {text}", soft_wrap=True), lines=True
        )


def _notebook_bar(name: str) -> Callable[[float, str], None]:
    """An output that is updated in place, which needs no widget extension."""
    import html

    from IPython.display import display  # pyright: ignore[reportMissingImports]

    handle = display({"text/plain": name}, raw=True, display_id=True)

    def draw(fraction: float, text: str) -> None:
        line = f"{name}: {text}"
        bar = f'<progress value="{fraction:.4f}"></progress> {html.escape(line)}'
        if handle:
            handle.update({"text/plain": line, "text/html": bar}, raw=True)

    return draw
