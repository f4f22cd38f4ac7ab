"""The files that a plan is written to: its report and its manifests."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError

_SUFFIXES = {"report": (".html", ".htm", ".xlsx"), "manifests": (".yaml", ".yml")}


class Documents:
    """Their names are checked at once, so that a slip does not cost a long search."""

    def __init__(
        self, report: str | PathLike[str] | None, manifests: str | PathLike[str] | None
    ) -> None:
        named = {"report": report, "manifests": manifests}
        self._paths = {
            field: _path(field, name) for field, name in named.items() if name is not None
        }

    def of(
        self, answer: Mapping[str, Any], context: Context
    ) -> Iterator[tuple[Path, str, str | bytes]]:
        """Each file's path, field and content. There are none unless every workload has a plan."""
        reports = answer.get("workloads", [answer])
        if not (self._paths and answer["plans"] and all(each["plans"] for each in reports)):
            return
        for field, path in self._paths.items():
            yield path, field, document(answer, context, path.suffix.lower())


def document(answer: Mapping[str, Any], context: Context, suffix: str) -> str | bytes:
    """The content of a file that ends in `suffix`. Its writer is loaded only now."""
    from infercalc.report.workloads import workloads_of

    workloads = workloads_of(answer)
    if suffix in _SUFFIXES["manifests"]:
        from infercalc.report.manifests import manifests_of

        return manifests_of(workloads)
    from infercalc.report.content import content_of

    if suffix == ".xlsx":
        from infercalc.report.spreadsheet import workbook

        return workbook(content_of(workloads, context))
    from infercalc.report.page import html

    return html(content_of(workloads, context))


def _path(field: str, name: str | PathLike[str]) -> Path:
    suffixes = _SUFFIXES[field]
    if not isinstance(name, str | PathLike) or Path(name).suffix.lower() not in suffixes:
        raise InputError(f"{field}: give a file's name that ends in {' or '.join(suffixes[::2])}.")
    return Path(name)
