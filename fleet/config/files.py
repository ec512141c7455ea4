"""Read a TOML file into a model, and say what is wrong with it in the user's own terms."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from fleet.errors import Refused, choices, did_you_mean, explain_os_error, suggest
from workers import limits
from workers.settings import Settings

Key = tuple[str | int, ...]
Table = dict[str, Any]
ModelT = TypeVar("ModelT", bound=BaseModel)


def read_toml(path: Path, if_missing: str = "Correct the path.") -> Table:
    """The file's table. Raises `Refused`, which for a missing file ends in `if_missing`."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.SETTINGS_BYTES + 1)
        if len(content) > limits.SETTINGS_BYTES:
            raise Refused(
                f"{path} is larger than the limit of {limits.SETTINGS_BYTES:,} bytes. "
                "Keep data in a file of its own, and name that in [params]."
            )
        table = tomllib.loads(content.decode("utf-8-sig"))
        too_deep = _depth(table) > limits.NESTING
    except FileNotFoundError:
        raise Refused(f"{path} does not exist. {_similar_file(path) or if_missing}") from None
    except OSError as error:
        raise Refused(explain_os_error(error)) from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise Refused(f"{path} is not valid TOML: {error}. Correct it there.") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise Refused(
            f"{path} is nested deeper than the limit of {limits.NESTING} levels. Flatten it."
        )
    return table


def validate(
    model: type[ModelT], table: Table, file_of: Callable[[Key], Path], *, under: Key = ()
) -> ModelT:
    """Validate `table`, found at the key `under`. `file_of` says which file set a key."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        lines = []
        for problem in _distinct_mistakes(error.errors(), model):
            key = (*under, *(part for part in problem["loc"] if part != "[key]"))
            subject = f" {dotted(key)}" if key else ""
            lines.append(f"{file_of(key)}:{subject} {_explain(problem, model)}".strip())
        raise Refused("\n".join(dict.fromkeys(lines))) from None


def keys_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """Its fields, by the names that a file gives them."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]


def _distinct_mistakes(
    problems: list[ErrorDetails], model: type[BaseModel]
) -> Iterator[ErrorDetails]:
    """A misspelt key also makes the right one missing; that is one mistake."""
    hints = {
        (problem["loc"][:-1], _explain(problem, model))
        for problem in problems
        if problem["type"] == "extra_forbidden"
    }
    for problem in problems:
        table, name = problem["loc"][:-1], problem["loc"][-1:]
        if problem["type"] != "missing" or not any(
            table == where and f"mean {name[0]!r}" in hint for where, hint in hints
        ):
            yield problem


def _explain(problem: ErrorDetails, model: type[BaseModel]) -> str:
    given = problem["input"]
    match problem["type"]:
        case "missing":
            *table, name = problem["loc"]
            field = keys_of(_model_at(model, tuple(table))).get(str(name))
            meaning = field.description if field else None
            return f"is missing. Add it{f': {meaning[0].lower()}{meaning[1:]}' if meaning else '.'}"
        case "extra_forbidden":
            return f"is not a known key. {_advise_on_unknown(problem['loc'], model)}"
        case "literal_error":
            allowed = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
            return f"cannot be {given!r:.60}. {suggest(str(given), allowed)}"
        case "value_error":
            return f"{problem['ctx']['error']}".rstrip(".") + ("" if _is_question(problem) else ".")
        case "model_type" | "dict_type":
            return f"should be a table, with its keys under [{dotted(problem['loc'])}]."
    wanted = re.sub(r"^(Input|String|List|Decimal input) ", "", problem["msg"])
    return wanted + ("." if isinstance(given, dict | list) else f", not {given!r:.60}.")


def _advise_on_unknown(key: Key, model: type[BaseModel]) -> str:
    name, known = str(key[-1]), keys_of(_model_at(model, key[:-1]))
    return (
        did_you_mean(name, known) or _right_heading(name, model) or choices(known) or "Remove it."
    )


def _is_question(problem: ErrorDetails) -> bool:
    return problem["msg"].endswith("?")


def _model_at(model: type[BaseModel], table: Key) -> type[BaseModel]:
    """The model that validates the table at this key."""
    for part in table:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return model


def _right_heading(key: str, model: type[BaseModel]) -> str:
    """Advice on a key of fleet's own that is under the wrong heading. Empty for any other."""
    if not issubclass(model, Settings):
        return ""
    for name in model.model_fields:
        table = _model_at(model, (name,))
        if name == key and table is model:
            return "It may belong at the top of the file, above the first [table]."
        # Not [cluster]: an `address` in a venue is more likely meant for its `url`.
        if name in ("model", "run") and key in keys_of(table):
            return f"It may belong in [{name}]."
    return ""


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if inner := get_args(annotation):
        for argument in inner:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


def _depth(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _similar_file(path: Path) -> str:
    if (in_cells := "cells" / path).is_file():
        return f"Did you mean {str(in_cells)!r}?"
    return did_you_mean(path.stem, [other.stem for other in path.parent.glob("*.toml")], ".toml")
