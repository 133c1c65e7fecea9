"""Every example in the README and the manual runs, unless it is marked `<!-- not run -->`."""

import contextlib
import re
import shlex
import sys
import tomllib
import types
from pathlib import Path

import matplotlib
import pytest
from sdestudy.pipeline.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(python|toml|console)\n(.*?)^```", re.M | re.S)


def run_command(line):
    words = shlex.split(line, comments=True)
    assert words[0] == "sdestudy", f"Mark this block as not run: {line}"
    with contextlib.ExitStack() as stack:
        if ">" in words:
            *words, _, target = words
            stack.enter_context(
                contextlib.redirect_stdout(stack.enter_context(Path(target).open("w")))
            )
        stop = stack.enter_context(pytest.raises(SystemExit))
        main(words[1:])
    assert stop.value.code in ((0, 1) if words[1] == "check" else (0,)), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for skipped, language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "toml":
            tomllib.loads(text)
        if saved := re.match(r"# ([\w-]+\.(?:toml|py))\n", text):
            Path(saved[1]).write_text(text, "utf-8")
        elif language == "python":
            code = compile(text, page.name, "exec")
            if not skipped:
                exec(code, vars(module))
        elif language == "console" and not skipped:
            for line in re.findall(r"^\$ (.*)", text.replace("\\\n", ""), re.M):
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
