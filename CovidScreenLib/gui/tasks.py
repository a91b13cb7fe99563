"""An action is a generator, which stands still at each `ask` until the child process has answered."""

import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import slicer

from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.core.progress import Progress, silent
from CovidScreenLib.gui import packages
from CovidScreenLib.gui.child_process import CHILD
from CovidScreenLib.gui.protocol.mailbox import Answer, Answered, Progressed, Refused, Reply, Request
from CovidScreenLib.gui.scene.belongings import Node

WAIT_SECONDS = 0.01


@dataclass(frozen=True)
class Question:
    request: Request[Any]
    about: tuple[Node, ...]


Outcome = TypeVar("Outcome")
Steps = Generator[Question, Any, Outcome]


def ask(request: Request[Answer], *about: Node) -> Steps[Answer]:
    """The child process's answer or `Refusal`. The action is cancelled if a node it is `about` leaves the scene."""
    return (yield Question(request, about))


class Task:
    """Runs `steps` while the event loop goes on. It ends with an `outcome` or an `error`, or is `cancelled`."""

    def __init__(self, steps: Steps[Any], progress: Progress, on_end: Callable[[], None] = lambda: None) -> None:
        self.running = self.cancelled = False
        self.outcome: Any = None
        self.error: Exception | None = None
        self._steps, self._progress, self._on_end = steps, progress, on_end
        self._nodes: tuple[Node, ...] = ()
        self._awaits_child = False

    def start(self) -> None:
        self.running = True
        self._observer = slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeRemovedEvent, self._on_node_removed)
        self._advance(None)

    def cancel(self) -> None:
        if self._awaits_child:
            CHILD.stop()
            self.cancelled = True
            self._end()

    def _on_node_removed(self, scene: Any, event: str) -> None:
        if not all(scene.IsNodePresent(node) for node in self._nodes):
            self.cancel()

    def _on_reply(self, reply: Reply) -> None:
        match reply:
            case Progressed(share, step):
                self._progress(share, step)
            case Refused(code, sentence):
                self._advance(None, Refusal(code, "{sentence}", sentence=Private(sentence)))
            case Answered(answer):
                self._advance(answer)

    def _advance(self, answer: Any, refusal: Refusal | None = None) -> None:
        self._awaits_child = False
        try:
            with slicer.util.RenderBlocker():  # Or Slicer draws its views again after each segment.
                question = self._steps.throw(refusal) if refusal else self._steps.send(answer)
            packages.ensure_for_job()
            CHILD.send(question.request, self._on_reply)
        except StopIteration as finished:
            self.outcome = finished.value
        except Exception as error:
            self.error = error
        else:
            self._nodes, self._awaits_child = question.about, True
            return
        self._end()

    def _end(self) -> None:
        self.running = self._awaits_child = False
        slicer.mrmlScene.RemoveObserver(self._observer)
        try:
            self._steps.close()
        except Exception:
            logging.exception("CovidScreen could not tidy up")
        self._on_end()


def wait_for(steps: Steps[Outcome], progress: Progress = silent) -> Outcome:
    """Run `steps` to their end. Slicer stays responsive meanwhile."""
    task = Task(steps, progress)
    task.start()
    try:
        while task.running:
            slicer.app.processEvents()
            time.sleep(WAIT_SECONDS)
        if task.cancelled:
            raise Refusal("cancelled", "The work was cancelled, because its volume left the scene.")
    finally:
        task.cancel()
    if task.error:
        raise task.error
    return task.outcome
