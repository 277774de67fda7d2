"""The manual's Python runs, page by page, and its links lead somewhere."""

import re

import pytest
from support import ROOT, sample

from fs_distributed._core import options

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
SAMPLES = {name: re.findall(r"(?s)```python\n(.*?)```", page.read_text()) for name, page in PAGES.items()}


@pytest.mark.parametrize("name", [name for name in SAMPLES if SAMPLES[name]])
def test_samples_run(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    sample().to_parquet("votes.parquet")
    (tmp_path / "incoming").mkdir()
    code, names = "\n".join(SAMPLES[name]), {}
    if name == "spark.md":  # The JVM keeps the working folder that it started in.
        names["spark"] = request.getfixturevalue("spark")
        code = re.sub(r'"(votes.parquet|labeled|pipeline|incoming)"', rf'"{tmp_path}/\1"', code)
    exec(compile(code, name, "exec"), names)


@pytest.mark.parametrize("name", ["README.md", "airflow.md", "dask.md"])
def test_commands_run(name, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample().to_parquet("votes.parquet")
    commands = re.findall(r"(?m)^(?:\./run )?fs-distributed (\w+ [^#\n:]+)$", PAGES[name].read_text())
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


def test_every_option_is_documented():
    groups = options.LabelOptions, options.InputOptions, options.PublishOptions, options.WindowOptions
    assert not [name for name in options.described(*groups) if f"`{name}`" not in PAGES["api.md"].read_text()]
