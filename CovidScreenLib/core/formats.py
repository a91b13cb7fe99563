"""Stored JSON. Each kind has a format number, so that a later release can migrate it and an earlier one refuses it."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from CovidScreenLib.core.files import replacing
from CovidScreenLib.core.notices import Private, Refusal

Parsed = TypeVar("Parsed")
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
"""What is raised by reading JSON that has another shape than ours."""


class Damaged(Refusal):
    """A stored file cannot be read, or is not what CovidScreen wrote."""


def require_known_format(content: Mapping[str, Any], newest: int, what: object) -> None:
    if content["format"] > newest:
        sentence = "{file} was written by a newer CovidScreen (format {number}). Update CovidScreen."
        raise Refusal("newer_format", sentence, file=Private(what), number=content["format"])


def read_json(path: Path, newest: int, parse: Callable[[dict[str, Any]], Parsed]) -> Parsed | None:
    """What `parse` makes of the file's content, which has its `format`. None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        require_known_format(content, newest, path)
        return parse(content)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Damaged(
            "unreadable", "{file} cannot be read: {cause}.", file=path, cause=error.strerror or error
        ) from error
    except MALFORMED as error:
        raise Damaged("damaged", "{file} is damaged, or is not CovidScreen's.", file=path) from error


def write_json(path: Path, number: int, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"format": number, **content}, indent=1), encoding="utf-8")


def without_format(content: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if key != "format"}
