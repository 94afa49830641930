"""The manual's pages, and the examples in them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    language: str
    is_run: bool
    """False if its fence says `parsed`: it needs a download, a GPU, a cluster or minutes."""
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def examples(page):
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [
        Example(info.removesuffix(" parsed"), "parsed" not in info, text) for info, text in found
    ]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))
