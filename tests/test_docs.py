"""The snippets of the README and the manual run as they stand, page by page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from skgwo.__main__ import main

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"```python\n(.*?)```|```sh\npython -m skgwo (.*?)```", re.DOTALL)
PAGES = {
    page.name: snippets
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (snippets := SNIPPET.findall(page.read_text("utf-8")))
}


@pytest.mark.parametrize("page", PAGES)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, arguments in PAGES[page]:
        for module in re.findall(r"^import (onnxruntime|shap)$", code, re.MULTILINE):
            pytest.importorskip(module)
        if arguments:
            main(arguments.split())
        exec(compile(code, page, "exec"), namespace)
    plt.close("all")
