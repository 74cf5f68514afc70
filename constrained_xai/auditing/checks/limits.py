"""What no audit of this kind can tell, and how to re-check this one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from constrained_xai.auditing.blocks import Code, Heading, Omission
from constrained_xai.auditing.case import Case
from constrained_xai.auditing.check import Check, Section
from constrained_xai.auditing.values import Json


def present(case: Case, claims: Json) -> Iterator[Any]:
    yield Omission("Whether the model meets any law or policy. The findings are facts for a person to judge.")
    yield Omission(
        "Whether the theory is true of the world, the outcomes are right, or the audited rows are like those to come."
    )
    yield Omission(
        "Causes in the world. A reason or a plan says how the model responds, not what a change "
        "would bring about in life."
    )
    yield Omission(
        "Anything that happens before the model's columns or after its decision, such as manual overrides."
    )
    yield Heading("How to re-check")
    yield (
        "With this folder and the model, the command below replays every witness through the model, solves every "
        "proof again, makes this page and its tables anew and compares them. It trusts nothing in the evidence, but "
        "it uses the same solver as the audit."
    )
    yield Code("constrained-xai verify FOLDER MODEL_FILE")
    yield Code("constrained_xai.verify(folder, model).ok  # in Python")
    yield "This page and evidence.json hold the audited rows. Where one person is to be told, print that row's page."


CHECK = Check("limits", Section.LIMITS, present)
