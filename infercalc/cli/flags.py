"""Flags made from declared inputs, so that both always have the same names, help and defaults."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin

import typer
from pydantic.fields import FieldInfo

from infercalc_intake.declarations import Declaration, Inputs, declarations

Command = TypeVar("Command", bound=Callable[..., None])

ProfileFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A profile from `infercalc calibrate`.")
]
CommandFlag = Annotated[
    str | None,
    typer.Option(
        "--command",
        metavar="LINE",
        help="An engine's own command line, such as 'vllm serve ...'. It is read for the model "
        "and its settings, and never run. Flags beside it win.",
    ),
]
CatalogFlag = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Further devices and prices, for this run.")
]


def with_flags(
    *groups: type[Inputs], meanings: tuple[type, ...] = (), without: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each input, in place of its `**inputs`.

    Values arrive as text and the inputs check them, so `8k` and `1,024` work, and errors read the
    same everywhere. `meanings` declare the inputs that the groups only repeat.
    """

    def decorate(command: Command) -> Command:
        signature, declared = inspect.signature(command), declarations(*groups, *meanings)
        fields = {name: field for group in groups for name, field in group.model_fields.items()}
        flags = [
            _flag(name, field, declared[name])
            for name, field in fields.items()
            if name not in without
        ]
        own = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in signature.parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        command.__signature__ = signature.replace(parameters=[*flags, *own])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*flags, *own)}
        return command

    return decorate


def _flag(name: str, field: FieldInfo, declared: Declaration) -> inspect.Parameter:
    is_switch, is_list = field.default is False, get_origin(field.annotation) is tuple
    option = typer.Option(
        f"--{name.replace('_', '-')}",
        help=declared.help(field.default),
        metavar=None if is_switch else "A,B" if is_list else "VALUE",
        rich_help_panel=declared.group,
    )
    kind = Annotated[bool | None, option] if is_switch else Annotated[str | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)


def given(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in inputs.items() if value is not None}
