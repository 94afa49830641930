"""A comparison in words, the same in the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

from eosin.core.errors import count
from eosin.report.wording import METRIC_NAMES, bounds, metric_name, number, synthetic_note

PROTOCOLS = {"patient": "on new patients", "site": "on new sites"}


def is_worse(record: Mapping[str, Any], level: float) -> bool:
    behind = record["behind"]
    return bool(behind and behind["difference"] > 0 and behind["p_adjusted"] <= level)


def verdict(summary: Mapping[str, Any]) -> list[str]:
    """Who won, whether that means anything, and lastly what to expect of the winner."""
    (best, *others), metric = summary["recipes"], summary["metric"]
    name = METRIC_NAMES.get(metric) or metric_name(metric).lower()

    def figure(estimate: Mapping[str, Any]) -> str:
        return number(estimate["value"], metric) + bounds(estimate, metric)

    start = synthetic_note(summary)
    sentences = [
        f"{start}'{best['recipe']}' ranks first, with {name} {figure(best['metrics'][metric])}."
    ]
    if others:
        worse = sum(is_worse(record, summary["level"]) for record in others)
        if len(others) == 1:
            sentences.append(f"The other recipe is {'' if worse else 'not '}clearly worse.")
        else:
            verb = "is" if worse < 2 else "are"
            rest = count(len(others), "other recipe")
            sentences.append(f"Of the {rest}, {worse or 'none'} {verb} clearly worse.")
    where = PROTOCOLS.get(summary["split"], "per image, and less on new patients")
    if best["validation"] is not None:
        own = figure(best["metrics"][metric])
        return [*sentences, f"It was picked without the test part, so expect {own} {where}."]
    if not summary["nested"]:
        return [*sentences, "Picking the best flatters it, so expect less."]
    nested = figure(summary["nested"]["estimate"])
    return [*sentences, f"Allowing for the luck in picking the best, expect {nested} {where}."]
