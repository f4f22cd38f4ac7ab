"""The report and the manifests of a plan, or of a bill, as downloads."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from infercalc.api.planning.documents import document
from infercalc.dashboard import tables, text
from infercalc.dashboard.labels import in_page_words
from infercalc.dashboard.visitor import serving, visitor
from infercalc_calc.estimate.deploy import Context
from infercalc_intake.errors import InputError

_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def buttons(context: Context, answer: Mapping[str, Any], stem: str) -> None:
    """A report plans again for each input that it varies, so it is written only when asked for."""
    guest = visitor()

    def written(suffix: str) -> str | bytes:
        with serving(guest):  # a download runs outside the page, and must have no more rights
            return document(answer, context, suffix)

    tables.save(partial(written, ".html"), f"{stem}.html", "Report", "text/html")
    tables.save(partial(written, ".xlsx"), f"{stem}.xlsx", "Workbook", _WORKBOOK)
    try:
        tables.save(written(".yaml"), f"{stem}.yaml", "Kubernetes manifests", "application/yaml")
    except InputError as error:
        text.note(f"There are no {in_page_words(str(error))}")
