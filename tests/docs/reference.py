"""Writes docs/reference.md from the command line, the Python names and the catalog."""

import inspect
import json
from collections import Counter
from pathlib import Path
from types import NoneType

import typer

import eosin
from eosin.cli import app
from eosin.model import catalog
from eosin.model.model import ROLES

PAGE = Path(__file__).resolve().parents[2] / "docs/reference.md"
OPENING = """\
# Reference

`make reference` writes this page from the code. The [other pages](README.md) explain what it lists:
[commands](#commands), [Python](#python), [recipes](#recipes) and [steps](#steps)."""


def table(header, rows):
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in [header, *rows])
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def first_paragraph(text):
    return " ".join(text.split("\n\n")[0].split())


def argument_row(item):
    if item.param_type_name == "argument":
        shown = (item.metavar or item.name).upper()
    else:
        shown = f"{', '.join([*item.opts, *item.secondary_opts])} {item.metavar or ''}".strip()
    has_default = (
        item.show_default and item.default != "" and type(item.default) not in (bool, NoneType)
    )
    return f"`{shown}`", item.help or "", f"`{item.default}`" if has_default else ""


def commands():
    header, every = ["Argument", "Means", "Default"], typer.main.get_command(app).commands
    counts = Counter(argument_row(item) for command in every.values() for item in command.params)
    shared = [row for row, count in counts.items() if count > 2 and row[0].startswith("`-")]
    yield "## Commands"
    yield "These options mean the same in every command that takes them."
    yield table(header, shared)
    for name, command in every.items():
        rows = [argument_row(item) for item in command.params]
        needed = (row[0] for row, item in zip(rows, command.params, strict=True) if item.required)
        usage = " ".join(["eosin", name, *(shown.strip("`").split(", ")[-1] for shown in needed)])
        yield f"### eosin {name}"
        yield f"`{usage}`. {first_paragraph(command.help)}"
        if own := [row for row in rows if row not in shared]:
            yield table(header, own)
        if common := [row[0].strip("`").split()[0].rstrip(",") for row in rows if row in shared]:
            yield f"It also takes {', '.join(f'`{option}`' for option in common)}."


def python():
    yield "## Python"
    yield "Each is an attribute of `eosin`, and `help` shows its arguments."
    names = sorted(eosin.__all__, key=str.lower)
    summaries = (first_paragraph(inspect.getdoc(getattr(eosin, name)) or "") for name in names)
    yield table(["Name", "Is"], [[f"`{n}`", s] for n, s in zip(names, summaries, strict=True)])


def recipes():
    yield "## Recipes"
    listed = eosin.list_methods("recipe").itertuples()
    yield table(["`--recipe`", "Is"], [[f"`{row.name}`", row.summary] for row in listed])


def steps():
    yield "## Steps"
    yield "Set an option as `--set ROLE.OPTION=VALUE`. One with no value here is unset by default."
    for role in ROLES:
        rows, first_with = [], {}
        for row in (row for row in catalog.rows() if row.role == role):
            options = catalog.make_step(role, row.name).options
            # Steps of one class share their options, so later ones list only what differs.
            name, usual = first_with.setdefault(row.where, (row.name, options))
            shown = [f"As `{name}`"] * (name != row.name) + [
                f"`{key}`" + f" {json.dumps(value)}" * (value not in (None, "", ()))
                for key, value in options.items()
                if name == row.name or value != usual[key]
            ]
            extra = f" (needs `{row.extra}`)" * bool(row.extra)
            rows.append([f"`{row.name}`", row.summary + extra, ", ".join(shown)])
        yield f"### {role}"
        yield table(["Step", "Is", "Options and defaults"], rows)


def reference():
    return "\n\n".join([OPENING, *commands(), *python(), *recipes(), *steps()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
