"""The contract of a check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from constrained_xai.auditing.case import Case
    from constrained_xai.auditing.ledger import Ledger
    from constrained_xai.auditing.values import Json


class Section(StrEnum):
    """The sections that follow the findings, in order."""

    IDENTITY = "Identity"
    ASSUMPTIONS = "Assumptions"
    FIDELITY = "Fidelity"
    PERFORMANCE = "Performance"
    BEHAVIOUR = "Behaviour"
    PROTECTED = "Protected features"
    RECOURSE = "Recourse"
    ROWS = "Rows"
    LIMITS = "What was not checked"


class Check(NamedTuple):
    """``gather`` solves, and returns claims for the evidence. ``recheck`` holds those against a model.

    ``present`` yields findings and blocks, from the case and the claims of all checks. It solves nothing and
    always gives the same, so a verification can make the page again and compare.
    """

    name: str
    section: Section
    present: Callable[[Case, Json], Iterable[Any]]
    gather: Callable[[Case], Json] | None = None
    recheck: Callable[[Case, Json, Ledger], None] | None = None
