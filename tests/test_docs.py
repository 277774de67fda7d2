"""The code in the manual runs, as does that of the first release's manual, and links lead somewhere."""

import re

import pytest
from support import ROOT, sample

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
RELEASED = {f"0.1.0 {page.name}": page for page in sorted((ROOT / "tests/data/version1/manual").iterdir())}
TEXTS = {name: page.read_text() for name, page in (PAGES | RELEASED).items()}
SAMPLES = {name: re.findall(r"(?s)```python\n(.*?)```", text) for name, text in TEXTS.items()}


@pytest.mark.parametrize("name", [name for name in SAMPLES if SAMPLES[name]])
def test_samples_run(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    sample().to_parquet("votes.parquet")
    (tmp_path / "incoming").mkdir()
    code, names = "\n".join(SAMPLES[name]), {}
    if "spark." in name:  # The JVM keeps the working folder that it started in.
        names["spark"] = request.getfixturevalue("spark")
        code = re.sub(r'"(votes.parquet|labeled|pipeline|incoming)"', rf'"{tmp_path}/\1"', code)
    exec(compile(code, name, "exec"), names)


@pytest.mark.parametrize("name", [name for name in TEXTS if re.search(r"(README|airflow|dask)\.", name)])
def test_commands_run(name, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample().to_parquet("votes.parquet")
    commands = re.findall(r"(?m)^(?:\./run )?fs-distributed (\w+ [^#\n:]+)$", TEXTS[name])
    assert commands
    for command in commands:
        assert run_cli(*command.split())


def test_links_and_anchors_exist():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)
