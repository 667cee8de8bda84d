"""What the checks found, as values, as text and as HTML."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Level = Literal["failed", "warning"]

_WIDTH = 100
_SCRIPTS_SHOWN = 3
_DUPLICATES_SHOWN = 3
_COLOURS = {"passed": "#2e8b57", "warning": "#c77c02", "failed": "#d9363e", "skipped": "#888"}


@dataclass(frozen=True)
class Finding:
    """One fault.

    Attributes:
        check: The name of the check that found it.
        level: "failed", or "warning" for something that is only missing, or may be intended.
        message: What was seen.
        cause: What usually causes that.
        where: The input, output or element, such as `y[0, 2]`, or a sanitizer's `file:line`.
        expected: The right value there, if there is one.
        actual: The value seen.
        signal: For a crash, its name, such as "SIGSEGV".
        script: For a crash or a hang, a Python program that reproduces it.
        op: The op at fault, unless the check looked at the function as a whole.
        kind: What was tried, where a check tries several things, such as "value" or "rank".
        also: What other checks or other inputs showed, and probably comes from the same fault.
    """

    check: str
    level: Level
    message: str
    cause: str
    where: str | None = None
    expected: Any = None
    actual: Any = None
    signal: str | None = None
    script: str | None = None
    op: str | None = None
    kind: str | None = None
    also: tuple[Finding, ...] = ()

    def _also_seen(self) -> list[str]:
        lines = [f"Also seen ({f.check}): {f.message.splitlines()[0]}" for f in self.also]
        if (more := len(lines) - _DUPLICATES_SHOWN) > 1:
            lines[_DUPLICATES_SHOWN:] = [f"Also seen: {more} more, in this finding's .also"]
        return lines


@dataclass
class Result:
    """The outcome of one check.

    Attributes:
        name: The name of the check.
        findings: The check's failures and warnings.
        covered: What the check tried and found sound.
        skipped: What the check could not try, and why.
        merged: Findings that are listed under another check's finding, each with that check's name.
    """

    name: str
    findings: list[Finding] = field(default_factory=list)
    covered: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    merged: list[tuple[str, Finding]] = field(default_factory=list)

    @property
    def status(self) -> str:
        """One of "passed", "warning", "failed" and "skipped"."""
        if found := [*self.findings, *(finding for _, finding in self.merged)]:
            return "failed" if any(f.level == "failed" for f in found) else "warning"
        return "passed" if self.covered else "skipped"

    def _details(self) -> list[str]:
        levels = [finding.level for finding in self.findings]
        counts = {"failure": levels.count("failed"), "warning": levels.count("warning")}
        found = " and ".join(f"{n} {word}{'s' * (n > 1)}" for word, n in counts.items() if n)
        prefix = "" if self.status == "skipped" else "not checked: "
        parts = [f"{found}, below"] if found else []
        parts += [f"see the finding under {name}" for name in dict(self.merged)]
        summary = "; ".join(parts or self.covered)
        return [*filter(None, [summary]), *(prefix + reason for reason in self.skipped)]


class Report:
    """The outcome of `tfops.check`. Index it by a check's name, or iterate, for each `Result`."""

    def __init__(self, subject: str, seed: int, results: list[Result]) -> None:
        self._subject, self._seed = subject, seed
        self._results = {result.name: result for result in results}

    def __getitem__(self, name: str) -> Result:
        return self._results[name.replace("_", " ")]

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results.values())

    @property
    def findings(self) -> list[Finding]:
        """The findings of all checks, with failures before warnings."""
        return sorted((f for r in self for f in r.findings), key=lambda f: f.level != "failed")

    @property
    def passed(self) -> bool:
        """Whether nothing failed."""
        return all(result.status != "failed" for result in self)

    def __repr__(self) -> str:
        column = max(len(result.name) for result in self) + 2
        indent = " " * (column + 9)
        lines = [self._title(), ""]
        for result in self:
            status = "FAILED" if result.status == "failed" else result.status
            details = "\n".join(_wrap(text, indent) for text in result._details())
            lines.append(f"{result.name:{column}}{status:9}{details.lstrip()}")
        scripts = 0
        for finding in self.findings:
            heading = "FAILED" if finding.level == "failed" else "Warning"
            lines += ["", f"{heading}: {finding.check}", _wrap(finding.message, "  ")]
            lines.append(_wrap(f"Usual cause: {finding.cause}", "  "))
            lines += [_wrap(line, "  ") for line in finding._also_seen()]
            scripts += bool(finding.script)
            if finding.script and scripts <= _SCRIPTS_SHOWN:
                lines += [
                    "  To reproduce it:",
                    "",
                    textwrap.indent(finding.script, "    ").rstrip(),
                ]
        if scripts > _SCRIPTS_SHOWN:
            lines += ["", "The other scripts are in report.findings[i].script."]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        cell = '<td style="text-align: left; vertical-align: top">'
        rows = [
            f"<tr>{cell}{result.name}</td>{cell}{_badge(result.status)}</td>"
            f"{cell}{'<br>'.join(map(html.escape, result._details()))}</td></tr>"
            for result in self
        ]
        parts = [f"<p><b>{html.escape(self._title())}</b></p><table>{''.join(rows)}</table>"]
        for finding in self.findings:
            parts.append(
                f'<p style="white-space: pre-wrap">{_badge(finding.level)} <b>{finding.check}</b>: '
                f"{html.escape(finding.message)}<br>Usual cause: {html.escape(finding.cause)}"
                + "".join(f"<br>{html.escape(line)}" for line in finding._also_seen())
                + "</p>"
            )
            if finding.script:
                code = f"<pre>{html.escape(finding.script)}</pre>"
                parts.append(f"<details><summary>To reproduce it</summary>{code}</details>")
        return "\n".join(parts)

    def _title(self) -> str:
        statuses = [result.status for result in self]
        words = {"failed": "failed", "warning": "warned", "passed": "passed", "skipped": "skipped"}
        counts = [f"{statuses.count(s)} {word}" for s, word in words.items() if s in statuses]
        return f"Checks of {self._subject}, with seed {self._seed}: {', '.join(counts)}"


def _badge(status: str) -> str:
    return f'<b style="color: {_COLOURS[status]}">{status}</b>'


def _wrap(text: str, indent: str) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(line) for line in text.splitlines())
