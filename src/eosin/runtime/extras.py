"""Optional parts of the install."""

from importlib.util import find_spec

from eosin.core.errors import EosinError

EXTRAS = {
    "deep": ("torch", "timm", "transformers", "onnxscript"),
    "cluster": ("distributed",),
    "search": ("faiss",),
    "volumes": ("SimpleITK",),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in EXTRAS[extra])


def install_line(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise EosinError(
            f"{purpose} needs the '{extra}' extra. In Eosin's source folder, run: "
            f"{install_line(extra)}"
        )
