"""The report as one HTML page, which needs no other file and runs no script."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from infercalc.report import svg
from infercalc.report.content import Content
from infercalc.report.parts import Figure, Lines, Table


def html(content: Content) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda part: isinstance(part, Table)
    environment.tests["lines"] = lambda part: isinstance(part, Lines)
    template = environment.get_template("page.html")
    return template.render(content=content, svg=svg, numeric_columns=_numeric_columns)


def _numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(x, Figure) for x in column) for column in zip(*table.rows, strict=True)]
