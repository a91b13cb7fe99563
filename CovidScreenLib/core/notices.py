"""Warnings and refusals: a code and its values, worded for whoever is to read them.

    Notice("gap", "There is a gap of {gap_mm:.0f} mm.", gap_mm=12.3)
    Refusal("not_ours", "{file} is your own.", file=path, shell="Give --overwrite to replace it.")

Code tells them apart by `code`, and never by their words. A sentence is a template, never an f-string, so that a value
which may name a patient stays known as such: a `Path`, a `Private` text or an exception. A reader, and whatever is
stored, gets "the file" in its place, after the value's keyword.
"""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from pathlib import PurePath
from typing import Any, Self, TypeVar

Choice = TypeVar("Choice")


class Audience(Enum):
    READER = auto()
    """Of a result, report or table, which may be passed on. They see no names, and no advice on options."""
    SHELL = auto()
    """Whoever gave the command or made the call in Python."""
    PANEL = auto()


class Private(str):
    """Text that may identify someone, such as a file's name, a case's name, a series' description or a UID."""

    stand_in: str | None

    def __new__(cls, text: object, stand_in: str | None = None) -> Self:
        """A reader gets `stand_in`, by default "the" and the value's keyword."""
        private = super().__new__(cls, text)
        private.stand_in = stand_in
        return private


class Notice(str):
    """As a string it is the reader's sentence, so it is safe wherever it is printed or stored.

    `shell` and `panel` are further sentences for those audiences alone. A value may be another notice, or a list.
    """

    code: str
    values: dict[str, Any]
    _templates: dict[Audience, str]

    def __new__(cls, code: str, sentence: str, /, *, shell: str = "", panel: str = "", **values: Any) -> Self:
        notice = super().__new__(cls, _filled(sentence, values, Audience.READER))
        notice.code, notice.values = code, values
        advice = {Audience.READER: "", Audience.SHELL: shell, Audience.PANEL: panel}
        notice._templates = {audience: f"{sentence} {own}".strip() for audience, own in advice.items()}
        return notice

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, _literal(self)

    def worded(self, audience: Audience) -> str:
        return _filled(self._templates[audience], self.values, audience)

    def as_json(self) -> dict[str, Any]:
        public = {key: _plain(value) for key, value in self.values.items() if not _is_private(value)}
        return {**public, "code": self.code, "text": str(self)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | str) -> "Notice":
        """Earlier releases stored only the sentence."""
        if isinstance(stored, str):
            return stored if isinstance(stored, Notice) else cls("uncoded", _literal(stored))
        values = {key: value for key, value in stored.items() if key not in ("code", "text")}
        return cls(stored["code"], _literal(stored["text"]), **values)


class Refusal(Exception):
    """The work cannot be done. It takes the arguments of a `Notice`, or one ready-made, and keeps that as `notice`."""

    def __init__(self, code: str, sentence: str | None = None, /, **values: Any) -> None:
        self.notice = Notice.from_json(code) if sentence is None else Notice(code, sentence, **values)
        super().__init__(self.notice)

    @property
    def code(self) -> str:
        return self.notice.code

    def __str__(self) -> str:
        return self.notice.worded(Audience.SHELL)


def choice_among(choices: Iterable[Choice], given: object, kind: str) -> Choice:
    """The one that is written as `given` is, whatever its case, or with underscores for spaces."""
    named = {str(choice): choice for choice in choices}
    for name, choice in named.items():
        if name.casefold().replace("_", " ") == str(given).strip().casefold().replace("_", " "):
            return choice
    sentence = "There is no {kind} '{given}'. Choose one of {choices}."
    raise Refusal("unknown_choice", sentence, kind=kind, given=Private(given, "..."), choices=list(named))


def joined(notices: Iterable[Notice]) -> Notice | None:
    """Several reasons as one, under the first one's code. None if there is none."""
    parts = {f"reason_{number}": Notice.from_json(notice) for number, notice in enumerate(notices, 1)}
    if len(parts) <= 1:
        return parts.get("reason_1")
    return Notice(parts["reason_1"].code, " ".join(f"{{{key}}}" for key in parts), **parts)


def _filled(template: str, values: Mapping[str, Any], audience: Audience) -> str:
    sentence = template.format_map({key: _shown(key, value, audience) for key, value in values.items()})
    begins_with_stand_in = audience is Audience.READER and template.startswith("{")
    return sentence[:1].upper() + sentence[1:] if begins_with_stand_in else sentence


def _shown(key: str, value: Any, audience: Audience) -> Any:
    if isinstance(value, Notice | Refusal):
        return (value if isinstance(value, Notice) else value.notice).worded(audience)
    if audience is Audience.READER and _is_private(value):
        if isinstance(value, BaseException):
            return getattr(value, "strerror", None) or type(value).__name__
        stand_in = value.stand_in if isinstance(value, Private) else None
        return f"the {key.replace('_', ' ')}" if stand_in is None else stand_in
    if isinstance(value, list | tuple):
        return ", ".join(str(_shown(key, item, audience)) for item in value)
    return value


def _is_private(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_private, value))
    return isinstance(value, PurePath | Private | BaseException)


def _plain(value: Any) -> Any:
    if isinstance(value, Notice):
        return value.as_json()
    if isinstance(value, Mapping):  # A notice within one that was read back.
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if hasattr(value, "item") else value  # One of numpy's numbers.
    if isinstance(value, float):
        return round(value, 3)
    return value if value is None or isinstance(value, int) else str(value)


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
