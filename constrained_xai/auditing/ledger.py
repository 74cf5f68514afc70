"""What a verification did, and what it found wrong."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Ledger:
    """Each counter goes from a kind of claim to how many held, or are worded otherwise than we would."""

    same_release: bool  # did the release that verifies also make the report?
    replayed: Counter[str] = field(default_factory=Counter)
    solved: Counter[str] = field(default_factory=Counter)
    recomputed: Counter[str] = field(default_factory=Counter)
    unchecked: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    reworded: Counter[str] = field(default_factory=Counter)

    def require(self, holds: object, failure: str) -> bool:
        """Note the failure unless it holds."""
        if not holds:
            self.failures.append(failure)
        return bool(holds)

    def require_wording(self, same: object, what: str, failure: str) -> bool:
        """Other words than ours are a failure only if we wrote them: another release may have its own."""
        if self.same_release:
            return self.require(same, failure)
        self.reworded[what] += not same
        return bool(same)

    def out_of_time(self, claim: str) -> None:
        """A proof that cannot be found again does not count as checked."""
        self.failures.append(f"{claim} was not solved again in time. Raise time_limit.")
