"""What a fit is doing, for a progress bar, and how much it has done, for the summary."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

# What a step on all the rows can be for. The summary prints each after its count.
ENDING = "to end an earlier round, or a fit that gave the start"
WARM_START = "to begin from a warm start"
PILOT = "to bring the pilot estimate near the MLE"
RESTART = "to begin again after a pass that gained too little"
FEW_DECIDE = (
    "because random batches gain nothing with few rows, far-out rows or a maximum on an edge"
)


@dataclass
class Progress:
    """`passes` and `full_steps` count those of every solve in a fit, and not only the last."""

    report: Callable[[str], None] = lambda _: None
    passes: int = 0
    full_steps: Counter[str] = field(default_factory=Counter)
    outside_passes: int = 0  # how many of `full_steps` are not also among `passes`

    def count(self, purpose: str, is_pass: bool = False) -> None:
        """Count a step on all the rows."""
        self.full_steps[purpose] += 1
        self.outside_passes += not is_pass
