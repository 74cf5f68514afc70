"""Writes docs/api.md from the docstrings of the public names."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import constrained_xai as cx
from constrained_xai.auditing.verification import Verification
from constrained_xai.counterfactuals.answers import Answer
from constrained_xai.counterfactuals.reasoning import Counterfactuals
from constrained_xai.results.batch import Batch
from constrained_xai.results.guarantees import Guarantees
from constrained_xai.results.plans import Plans
from constrained_xai.results.responsibility import Responsibilities
from constrained_xai.verdicts.equivalence import Equivalence
from constrained_xai.verdicts.flips import Flips

PAGE = Path(__file__).with_name("api.md")
# Like results, only the library makes these.
RETURNED = ("Contrasts", "Finding", "Reasons", "Report", "Verdict")
# Calls return these too, but they have no name in the package.
UNNAMED = (
    Answer,
    Batch,
    Counterfactuals,
    Equivalence,
    Flips,
    Guarantees,
    Plans,
    Responsibilities,
    Verification,
)
INTRODUCTION = """# API reference

The names are in `constrained_xai`, which the manual imports as `cx`. Those after the plots are only returned by calls.
`docs/make_api.py` writes this page from the docstrings.
"""


def page() -> str:
    names = [name for name in cx.__all__ if getattr(cx, name).__name__ == name]
    names.sort(key=lambda name: (name != "Explainer", name.casefold()))
    plots = [(f"plots.{name}", getattr(cx.plots, name)) for name in cx.plots.__all__]
    entries = [(name, getattr(cx, name)) for name in names] + plots
    entries += [(kind.__name__, kind) for kind in UNNAMED]
    contents = ", ".join(f"[`{name}`](#{name.replace('.', '').lower()})" for name, _ in entries)
    return "\n".join([INTRODUCTION, contents + "\n", *(_entry(name, own) for name, own in entries)])


def _entry(name: str, value: Any) -> str:
    made_by_users = not inspect.isclass(value) or not (
        issubclass(value, BaseException | str)
        or ".results." in value.__module__
        or name in RETURNED
        or value in UNNAMED
    )
    parts = [f"## {name}\n", f"`{name}{_signature(value)}`\n" if made_by_users else "", _text(value)]
    if inspect.isclass(value):
        parts += [_member(name, *own) for own in _members(value).items()]
    return "\n".join(filter(None, parts))


def _members(kind: type) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("constrained_xai"):
            members |= vars(base)
    found = {name: getattr(own, "__func__", own) for name, own in members.items()}
    return {
        name: own
        for name, own in found.items()
        if (name == "__call__" or not name.startswith("_"))
        and (inspect.isfunction(own) or isinstance(own, property | cached_property))
        and own.__doc__
        and not name.startswith("set_")  # scikit-learn adds these
    }


def _member(owner: str, name: str, value: Any) -> str:
    return f"### `{owner}.{name}{_signature(value) if inspect.isfunction(value) else ''}`\n\n{_text(value)}"


def _signature(value: Any) -> str:
    parameters = [
        own.replace(annotation=own.empty)
        for own in inspect.signature(value).parameters.values()
        if own.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def _text(value: Any) -> str:
    """Keep the prose, and set each Numpydoc section as it is written."""
    prose, *sections = re.split(r"\n(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""))
    blocks = [
        f"{title}:\n\n```text\n{body.rstrip()}\n```\n"
        for title, body in zip(sections[::2], sections[1::2], strict=True)
    ]
    return "\n".join([prose.strip().replace("``", "`") + "\n", *blocks])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
