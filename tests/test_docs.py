"""Every Python and shell example in the manual runs, page by page, in a scratch folder."""

import re
import shlex
import shutil

import pytest
from conftest import DATA, ROOT, skip_unless_ci

from hawkeskit.cli import main

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda _: True)
    if re.search(r"[\"' ]data/", text):
        if not DATA.is_dir():
            skip_unless_ci("the page reads real data, which is absent")
        (tmp_path / "data").symlink_to(DATA)
    names = {}
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("hawkeskit "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
