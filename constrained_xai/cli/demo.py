"""``constrained-xai demo``."""

from __future__ import annotations

import os
from argparse import Namespace
from itertools import count
from pathlib import Path
from textwrap import indent

from constrained_xai import demo
from constrained_xai.auditing.auditor import audit
from constrained_xai.auditing.evidence import check_folder
from constrained_xai.auditing.report import Report
from constrained_xai.cli.outcome import PASSED, Outcome
from constrained_xai.explainer import Explainer
from constrained_xai.explanations.recourse.actions import Actions
from constrained_xai.theory.theory import Theory
from constrained_xai.theory.types import Integer, Real

FOLDER = "demo-report"
AUDITED_ROWS, SCORED_ROWS = 500, 40


def run(options: Namespace) -> Outcome:
    free = (name for n in count(1) if not os.path.lexists(name := FOLDER + f"-{n}" * (n > 1)))
    folder = Path(options.out or next(free))
    check_folder(folder, overwrite=False)
    demo.run()
    print(
        "\nWhat about everyone else?  constrained_xai.audit(explainer, X, y, protected=['sex', 'age'], ...)\n",
        flush=True,
    )
    report = loan_audit()
    page = report.save(folder).resolve()
    return Outcome(PASSED, f"{indent(repr(report), '    ')}\n\nOpen the report in a browser: {page}", None)


def loan_audit() -> Report:
    """Audit the demo's model on synthetic applications that it was not fitted on."""
    theory = Theory(
        {
            "age": Integer(18, 100),
            "income": Integer(0),
            "amount": Integer(0),
            "years_employed": Real(0),
            "late_payments": Integer(0),
        }
    )
    return audit(
        Explainer(demo.loan_model(), demo.loan_table()[0], theory=theory, progress=False),
        *demo.loan_table(seed=1, n_rows=AUDITED_ROWS),
        protected=demo.PROTECTED,
        favorable=demo.FAVORABLE,
        actions=Actions(
            [*demo.PROTECTED, "late_payments", "purpose"],
            ["years_employed"],
            max_step={"income": 5000, "years_employed": 2, "amount": 5000},
        ),
        monotone={"income": "increasing"},
        title="Loan model audit (synthetic data)",
        responsibility_rows=SCORED_ROWS,
    )
