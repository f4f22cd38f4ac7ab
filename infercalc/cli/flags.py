"""Flags made from the fields of a validated object, so that both always have the same names."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel

from infercalc.glossary import INPUTS

Command = TypeVar("Command", bound=Callable[..., None])

ProfileFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A profile from `infercalc calibrate`.")
]
CatalogFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Further devices and prices, for this run.")
]


def with_flags(
    fields: type[BaseModel], meanings: Mapping[str, str] = INPUTS
) -> Callable[[Command], Command]:
    """Give a command one text flag for each field, in place of its `**inputs`.

    The object checks the values, so `8k` and `1,024` work, and errors read the same everywhere.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in signature.parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        flags = []
        for name, field in fields.model_fields.items():
            default = None if field.is_required() else field.default
            text = meanings[name] + (f" Default: {default}." if default not in (None, ()) else "")
            option = typer.Option(f"--{name.replace('_', '-')}", help=text, metavar="VALUE")
            kind = Annotated[str | None, option]
            flags.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
                )
            )
        command.__signature__ = signature.replace(parameters=[*flags, *own])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*flags, *own)}
        return command

    return decorate


def given(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in inputs.items() if value is not None}
