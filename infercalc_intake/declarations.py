"""An input or a result is declared once, as a field with a docstring under it.

The docstring reads `Label: what it means.`, and also serves the fields below it that have none. The
unit is in the name, and the default and the bounds are the field's own.
Flags, headings and the reference page are made from these.
"""

import ast
import inspect
import sys
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

_UNITS = {
    "_ms": "ms",
    "_us": "µs",
    "_tok_s": "tokens/s",
    "_gb_s": "GB/s",
    "requests_s": "requests/s",
    "_s": "s",
    "_bytes": "bytes",
    "_bytes_per_device": "bytes",
    "_tflops": "TFLOP/s",
    "_w": "W",
    "_kw": "kW",
    "_years": "years",
}


class Inputs(BaseModel):
    """A group of inputs. The first line of its docstring is its title."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the values that belong to this group."""
        return {name: value for name, value in given.items() if name in cls.model_fields}


class Declaration(NamedTuple):
    label: str
    meaning: str
    unit: str  # empty where the label says it, or there is none
    group: str

    @property
    def heading(self) -> str:
        return f"{self.label}, {self.unit}" if self.unit else self.label

    def help(self, default: object = None) -> str:
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        has_default = isinstance(shown, str | int | float) and shown is not False and shown != ""
        return f"{self.heading}: {self.meaning}" + (f" Default: {shown}." if has_default else "")


@cache
def declarations(*classes: type) -> dict[str, Declaration]:
    """The fields of these classes and their bases, by name. The first class to have one wins."""
    found: dict[str, Declaration] = {}
    for each in classes:
        found = _declared(each.__module__, each.__name__) | found
    return found


def _declared(module: str, name: str) -> dict[str, Declaration]:
    """Bases are found by their names in the source, since a TypedDict forgets its own."""
    node, found = _classes(module)[name], dict[str, Declaration]()
    for base in reversed(node.bases):
        parent = getattr(sys.modules[module], ast.unparse(base), None)
        if parent and parent.__module__.startswith("infercalc"):
            found |= _declared(parent.__module__, parent.__name__)
    group = (ast.get_docstring(node) or "").partition("\n")[0].rstrip(".")
    label = meaning = ""
    for statement, following in pairwise([*node.body, None]):
        if isinstance(statement, ast.AnnAssign):
            if isinstance(following, ast.Expr):
                label, _, meaning = " ".join(ast.literal_eval(following.value).split()).partition(
                    ": "
                )
            field = ast.unparse(statement.target)
            unit = next((unit for end, unit in _UNITS.items() if field.endswith(end)), "")
            if label:
                found[field] = Declaration(label, meaning, unit, group)
    return found


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}
