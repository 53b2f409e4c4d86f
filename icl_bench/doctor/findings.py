"""What a check found, and the page that lists it."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from submitit.core.utils import UncompletedJobError

from icl_bench.errors import Cancelled, cause_of
from icl_bench.redact import redact
from icl_bench.terminal import count, say

WIDTH = 120


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "FAILED", "skipped"]
    detail: str


class Skipped(Exception):
    """A check does not apply, for this reason."""


@dataclass
class Findings:
    """Those of one machine."""

    found: list[Finding] = field(default_factory=list)

    def check(self, name: str, check: Callable[[], str]) -> bool:
        """`check` describes what it found, or raises the cause. Says whether it passed."""
        say(f"Checking: {name}.")
        try:
            self.found.append(Finding(name, "ok", check()))
        except Skipped as reason:
            self.found.append(Finding(name, "skipped", str(reason)))
        except (UncompletedJobError, Cancelled):
            raise
        except Exception as error:
            self.found.append(Finding(name, "FAILED", cause_of(error)))
        return self.found[-1].verdict == "ok"

    @property
    def failures(self) -> int:
        return sum(finding.verdict == "FAILED" for finding in self.found)


def page(sections: Mapping[str, Findings]) -> str:
    """Plain text, with no secrets."""
    failures = sum(section.failures for section in sections.values())
    lines = [line for title, section in sections.items() for line in (title, *_rows(section), "")]
    return redact("\n".join([*lines, f"{count(failures, 'check')} failed." if failures else "No check failed."]))


def _rows(section: Findings) -> Iterator[str]:
    for check, verdict, detail in section.found:
        start = f"  {verdict:8}{check:28}"
        yield textwrap.fill(
            redact(detail),
            WIDTH,
            initial_indent=start,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
