"""A cell's `[params]`, checked against what its bench declares."""

from __future__ import annotations

import inspect
from copy import deepcopy
from pathlib import Path, PurePath
from typing import Any, get_args

from pydantic import BaseModel

from fleet.config.cell import CellFile
from fleet.config.files import validate
from fleet.errors import suggest
from workers.bench import Bench
from workers.members import split_member
from workers.records import to_json


def path_params(kind: type[Bench], cell: CellFile) -> dict[str, Path]:
    """The params declared as paths, each read from the folder of the file that set it."""
    if kind.Params and not (inspect.isclass(kind.Params) and issubclass(kind.Params, BaseModel)):
        raise ValueError("its `Params` must be a subclass of pydantic's BaseModel")
    paths = {}
    for key, field in (kind.Params.model_fields if kind.Params else {}).items():
        given = cell.settings.params.get(key, field.default)
        if not _holds_path(field.annotation):
            continue
        if isinstance(given, list | dict) and given:
            why = "nests paths, whose contents fleet cannot track. Make it one file or folder."
            raise cell.refuse(("params", key), why)
        if isinstance(given, str | Path):
            path = cell.path_at(("params", key), given)
            file = split_member(path)[0]
            if not file.exists():
                why = f"names {path}, which does not exist. Write it as seen from this file."
                raise cell.refuse(("params", key), why)
            if not (file.is_file() or file.is_dir()):
                why = f"names {path}, which is a pipe or a device. Save its contents to a file."
                raise cell.refuse(("params", key), why)
            paths[key] = path.resolve()
    return paths


def _holds_path(annotation: Any, seen: frozenset[type] = frozenset()) -> bool:
    if inner := get_args(annotation):
        return any(_holds_path(argument, seen) for argument in inner)
    if not isinstance(annotation, type) or annotation in seen:
        return False
    fields = annotation.model_fields.values() if issubclass(annotation, BaseModel) else ()
    nested = (_holds_path(field.annotation, seen | {annotation}) for field in fields)
    return issubclass(annotation, PurePath) or any(nested)


def resolved_params(
    kind: type[Bench], params: dict[str, Any], cell: CellFile
) -> tuple[dict[str, Any], list[str]]:
    """Every param, and the names of those at their default, before the bench can change any."""
    for key, value in params.items():
        try:
            to_json(value)
        except (TypeError, ValueError):
            raise cell.refuse(("params", key), "cannot be stored as JSON. Quote it.") from None
    if not kind.Params:
        return params, []
    # A Params model ignores unknown keys by default, and a misspelt one would go unnoticed.
    fields = [field.alias or key for key, field in kind.Params.model_fields.items()]
    for key in params:
        if key not in fields and kind.Params.model_config.get("extra") != "allow":
            hint = suggest(key, fields) or "Remove it."
            raise cell.refuse(("params", key), f"is not a known key. {hint}")
    valid = validate(kind.Params, deepcopy(params), cell.file_of, under=("params",))
    resolved = valid.model_dump(mode="json")
    for key, value in valid:
        if isinstance(value, set | frozenset):  # whose order changes from process to process
            resolved[key].sort(key=to_json)
    chosen = valid.model_dump(mode="json", exclude_defaults=True)
    return resolved, [key for key in resolved if key not in chosen]
