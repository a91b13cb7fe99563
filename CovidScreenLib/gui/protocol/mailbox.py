"""The private folder through which Slicer and its child process talk, and the messages that frame every exchange."""

import json
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from CovidScreenLib.core.masks import Masks

Answer = TypeVar("Answer")


class Message:
    """A dataclass that can go through the mailbox. Its fields hold JSON's types, arrays and other messages."""

    kinds: ClassVar[dict[str, type]] = {"Masks": Masks}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Message.kinds[cls.__name__] = cls


class Request(Message, Generic[Answer]):
    """One job for the child process, and the type of its answer."""


@dataclass(frozen=True)
class JobOrder(Message):
    request: Request[Any]
    working_folder: str
    """Slicer's, from which relative paths start."""


@dataclass(frozen=True)
class Progressed(Message):
    share: float
    step: str


@dataclass(frozen=True)
class Answered(Message):
    answer: Any


@dataclass(frozen=True)
class Refused(Message):
    code: str
    sentence: str


Reply = Progressed | Answered | Refused
"""An order gets any number of `Progressed`, and then one of the others."""


MESSAGE_PREFIX = "covidscreen:"
"""Marks the child's messages among whatever else it prints."""
KIND, ARRAY_FILE = "covidscreen/kind", "covidscreen/array"
"""Keys that no name of the user's can equal, since those come from files and folders."""


@dataclass(frozen=True)
class Attachment:
    """A file that is sent among a request's options, and arrives as its path.

    It lies in the mailbox, so that Slicer never has to delete a file that the child may have open.
    """

    name: str
    content: bytes


class Mailbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.order = folder / "order.json"
        self._attachments = folder / "attachments"
        self.stay_alive = folder / "stay-alive"
        """The child exits as soon as this is gone. Killing it would only reach its launcher."""

    def pack(self, message: Message) -> str:
        """One line of ASCII."""
        return json.dumps(message, default=self._store)

    def unpack(self, text: str) -> Any:
        return json.loads(text, object_hook=self._fetch)

    def discard_attachments(self) -> None:
        shutil.rmtree(self._attachments, ignore_errors=True)

    def _store(self, value: Any) -> Any:
        if isinstance(value, Message | Masks):
            return {KIND: type(value).__name__} | vars(value)
        if isinstance(value, Path):
            return str(value)
        if isinstance(value, Attachment):
            self._attachments.mkdir(exist_ok=True)
            (self._attachments / value.name).write_bytes(value.content)
            return str(self._attachments / value.name)
        name = f"{uuid.uuid4().hex}.npy"
        np.save(self.folder / name, value, allow_pickle=False)
        return {ARRAY_FILE: name}

    def _fetch(self, entry: dict[str, Any]) -> Any:
        if KIND in entry:
            return Message.kinds[entry.pop(KIND)](**entry)
        if ARRAY_FILE not in entry:
            return entry
        path = self.folder / entry[ARRAY_FILE]
        array = np.load(path, allow_pickle=False)
        path.unlink()
        return array
