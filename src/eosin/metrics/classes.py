"""What class names suggest: which of two is the disease, and whether several are grades."""

import re
from collections.abc import Sequence

DISEASE = re.compile(
    r"tumou?r|malign|cancer|carcin|metasta|invasive|abnormal|\bpos|\byes|aca\b|\bidc|\bhigh"
)
HEALTH = re.compile(r"\b(non|no|not|without|normal|benign|healthy|neg|control|free|other)")
SCALES = (
    ("healthy", "normal", "benign", "adenoma", "situ", "well", "moderate", "poor", "invasive"),
    ("normal", "low", "mild", "intermediate", "medium", "moderate", "high", "severe"),
)
ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
STAGE = re.compile(r"(?i)(stage ?|[ypc]*[tnmg]|)(iv|i{1,3}|\d)([a-d]?\d?)")
PATTERNS = re.compile(r"(?<!\d)([0-5]) ?\+ ?([0-5])(?!\d)")
"""A Gleason score's primary and secondary pattern."""
SUM = re.compile(r"(?i)(?:gleason|gs|score|[\W_])*(10|[2-9])")


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold())


def _suspicion(name: str) -> int:
    return -1 if HEALTH.search(_words(name)) else int(bool(DISEASE.search(_words(name))))


def guess_positive(classes: Sequence[str]) -> str:
    """Of two classes, the one whose name suggests disease, or else the second."""
    return max(reversed(classes), key=_suspicion)


def guess_disease(classes: Sequence[str]) -> str:
    """The only class whose name suggests disease, or ''."""
    suspects = [name for name in classes if _suspicion(name) > 0]
    return suspects[0] if len(suspects) == 1 else ""


def guess_order(classes: Sequence[str]) -> tuple[str, ...]:
    """Three or more classes from lowest to highest, if they are named as grades; else empty."""
    if len(classes) < 3:
        return ()
    if any(map(PATTERNS.search, classes)):
        scores = [(score, name) for name in classes if (score := _gleason(name))]
        return tuple(name for _, name in sorted(scores)) if len(scores) == len(classes) else ()
    names = [" ".join(ROMAN.get(word, word) for word in _words(name).split()) for name in classes]
    candidates = [
        [next((i for i, word in enumerate(scale) if word in name), -1) for name in names]
        for scale in SCALES
    ]
    if len({re.sub(r"\d+", "#", name) for name in names}) == 1:
        candidates.append([int([*re.findall(r"\d{1,9}", name), -1][0]) for name in names])
    for ranks in candidates:
        if min(ranks) >= 0 and len(set(ranks)) == len(classes):
            return tuple(name for _, name in sorted(zip(ranks, classes, strict=True)))
    return ()


def _gleason(name: str) -> tuple[int, float] | None:
    """The sum, then the primary pattern: 3+4 is below 4+3, and a plain 7 lies between them."""
    if found := PATTERNS.search(name):
        return int(found[1]) + int(found[2]), int(found[1])
    if found := SUM.fullmatch(name):
        return int(found[1]), int(found[1]) / 2
    return (0, 0) if re.fullmatch(r"(?i)benign|normal|neg(ative)?", name) else None


def arrange_levels(levels: list[str]) -> tuple[Sequence[str], bool]:
    """A clinical variable's values in order, and whether that order is a scale.

    Stages and grades go from low to high. Of two groups, the disease is last.
    """
    stages = [found for level in levels if (found := STAGE.fullmatch(level))]
    if len(stages) == len(levels) and len({stage[1].casefold() for stage in stages}) == 1:
        stages.sort(key=lambda stage: (ROMAN.get(stage[2].lower(), stage[2]), stage[3].lower()))
        return [stage[0] for stage in stages], len(levels) > 2
    if len(levels) == 2:
        return sorted(levels, key=guess_positive(levels).__eq__), False
    order = guess_order(levels)
    return order or levels, bool(order)
