"""Sections of the training report: the features that matter, and results by group."""

from collections.abc import Mapping
from typing import Any

from eosin.core.errors import some
from eosin.report.page import render
from eosin.report.wording import metric_name, p_value

SHOWN = 15
SENTENCES = 10


def extra_sections(summary: Mapping[str, Any]) -> tuple[str, ...]:
    """For whichever of `by` and `features` the summary has."""
    sections = []
    if summary.get("by"):
        sections.append(render("groups.html", summary=summary, name=metric_name))
    if features := summary.get("features"):
        entries = [*features["named"], *features["families"]]
        sections.append(
            render(
                "features.html",
                features=features,
                shown=features["named"][:SHOWN],
                longest=max([1e-3, *(entry["importance"]["value"] for entry in entries)]),
                sentences=differences_in_words(features, summary["classes"]),
                unit="patient" if summary["patients"] else "image",
                some=some,
                direction=_direction,
                amount=_amount,
                pairs=_pairs,
                p_value=p_value,
            )
        )
    return tuple(sections)


def differences_in_words(features: Mapping[str, Any], classes: list[str]) -> list[str]:
    """The clearest differences between classes, one from each cluster of features."""
    cluster = {n: own["name"] for own in features["named"] for n in (own["name"], *own["alike"])}
    sentences: dict[str, str] = {}
    for found in features["differences"]:
        others = [name for name in classes if name != found["class"]]
        rest = f"'{others[0]}'" if len(others) == 1 else "the other classes"
        sentences.setdefault(
            cluster.get(found["name"], ""),
            f"{_in_words(found['name'])} is {_direction(found)} in '{found['class']}' than in "
            f"{rest}: {_amount(found['median'])} against {_amount(found['others'])}.",
        )
    return list(sentences.values())[:SENTENCES]


def _direction(found: Mapping[str, Any]) -> str:
    return "higher" if found["auc"] > 0.5 else "lower"


def _pairs(found: Mapping[str, Any]) -> str:
    return f"{max(found['auc'], 1 - found['auc']):.0%}"


def _in_words(column: str) -> str:
    """A measurement's name is a phrase. Any other is left as it is, so that it can be looked up."""
    return column[:1].upper() + column[1:] if " " in column else column


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
