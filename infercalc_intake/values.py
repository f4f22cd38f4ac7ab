"""Field types for pydantic models that take what people type, and one error for what fails.

Bounds can be added in the usual way: `Annotated[Count, Field(le=1024)]`.
"""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from infercalc_intake.dates import parse_date
from infercalc_intake.errors import InputError, nearest
from infercalc_intake.numbers import expand_suffix, parse_count, parse_number, parse_tokens, problem

_MAX_COMPLAINTS = 4

_number = BeforeValidator(lambda value: parse_number(value, ""))
_count = BeforeValidator(lambda value: parse_count(value, ""))

Number = Annotated[float, _number]
Positive = Annotated[float, Field(gt=0), _number]
NonNegative = Annotated[float, Field(ge=0), _number]
Fraction = Annotated[float, Field(ge=0, le=1), _number]
Count = Annotated[int, _count]
PositiveCount = Annotated[int, Field(ge=1), _count]
TokenCount = Annotated[int, Field(ge=1), BeforeValidator(lambda value: parse_tokens(value, ""))]
Abbreviated = Annotated[Number, BeforeValidator(lambda value: expand_suffix(value))]  # `20k`
Date = Annotated[date, BeforeValidator(lambda value: parse_date(value, ""))]
Flag = Annotated[bool, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v)]

Model = TypeVar("Model", bound=BaseModel)


def _complaint(error: Mapping[str, Any], model: type[BaseModel]) -> str:
    field = ".".join(str(part)[:60] for part in error["loc"])
    if error["type"] == "missing":
        return f"{field}: a value is needed."
    if error["type"] == "extra_forbidden":
        close = nearest(field, model.model_fields, 3) if len(error["loc"]) == 1 else []
        return f"{field!r} is not a known field." + f" Nearest: {', '.join(close)}." * bool(close)
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
        return message if not field or message.startswith(f"{field}:") else f"{field}: {message}"
    wanted = error["msg"].removeprefix("Input ").removeprefix("String ")
    wanted = wanted if wanted.startswith("should") else f"is not valid: {wanted}"
    return str(problem(field, error["input"], f"{wanted}."))


def validated(model: type[Model], data: Any, where: str = "") -> Model:
    """`data` as a `model`, or one InputError that names each bad field, after `where`."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    complaints = [_complaint(error, model) for error in errors[:_MAX_COMPLAINTS]]
    if len(errors) > _MAX_COMPLAINTS:
        complaints.append(f"And {len(errors) - _MAX_COMPLAINTS} more.")
    message = " ".join(complaints)
    raise InputError(f"{where}: {message}" if where else message)
