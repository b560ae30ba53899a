"""Every example in the README, in docs/ and in docstrings runs."""

import doctest
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from click.testing import CliRunner

from rootward.cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_command(line):
    """Run in this process, which saves importing PyTorch again, unless the line needs a shell."""
    words = shlex.split(line, comments=True)
    if {"|", "<", ">", "&&"} & set(words):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True, env=os.environ | {"PATH": path})
        return
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"$ {line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")  # a real module, so that classes defined in a page can be pickled
    monkeypatch.setitem(sys.modules, "page", module)
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            blank_lines = "\n" * text.count("\n", 0, block.start(2))  # so that tracebacks give the page's own lines
            exec(compile(blank_lines + code, str(page), "exec"), vars(module))
        elif language == "console":
            for line in re.findall(r"^\$ (rootward\b.*)", code.replace("\\\n", " "), re.MULTILINE):
                run_command(line)
    for link in re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", re.sub(r"`[^`]*`", "", BLOCK.sub("", text))):
        assert (page.parent / link).exists(), f"{page.name} links to {link}, which does not exist"


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=options)
    assert attempted and not failed
