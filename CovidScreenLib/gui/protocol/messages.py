"""The kinds of message, and those that frame every exchange."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

Answer = TypeVar("Answer")


class Message:
    """A dataclass that can go through the mailbox. Its fields hold JSON's types, arrays and other messages."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Message.kinds[cls.__name__] = cls


class Request(Message, Generic[Answer]):
    """One job for the child process, and the type of its answer."""


@dataclass(frozen=True)
class Order(Message):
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
    sentence: str


Reply = Progressed | Answered | Refused
"""An order gets any number of `Progressed`, and then one of the others."""
