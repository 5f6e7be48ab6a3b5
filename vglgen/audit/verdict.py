"""What an audit found."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from vglgen.errors import CheckFailed
from vglgen.io.files import command_line


@dataclass(frozen=True)
class Failure:
    """One way in which the controller fails, with an episode that shows it."""

    kind: str
    text: str
    remedy: str
    start: dict[str, float]  # states, parameters and uncertain values, by name
    steps: int
    schedule: dict[str, tuple[float, ...]] = field(default_factory=dict)  # with "time"

    def replay(self, file: str | Path, *options: str) -> str:
        """The command that runs this episode."""
        start = ",".join(f"{name}={value:.9g}" for name, value in self.start.items())
        words = ["vglgen", "simulate", str(file), *options, f"--start={start}"]
        words += ["--schedule=audit"] * bool(self.schedule)
        return command_line([*words, f"--steps={self.steps}"])


@dataclass(frozen=True)
class Verdict:
    passed: bool
    failures: tuple[Failure, ...]
    tried: tuple[str, ...]  # what was tried, and with what to spare
    unsavable: float = 0.0  # the share of the starts that no controller can save

    def lines(self, file: str | Path, *options: str) -> list[str]:
        """For a reader: the failures, or else what was tried."""
        found = [
            line
            for each in self.failures
            for line in (f"{each.text} {each.remedy}", f"Replay: {each.replay(file, *options)}")
        ]
        return found or list(self.tried)


class AuditFailed(CheckFailed):
    def __init__(self, verdict: Verdict, file: Path, closing: str) -> None:
        lines = [f"  {line}" for line in verdict.lines(file)]
        super().__init__("\n".join(["The controller failed its audit.", *lines, closing]))
        self.verdict, self.file = verdict, file
        self.fields = {"file": str(file), "verdict": asdict(verdict)}
