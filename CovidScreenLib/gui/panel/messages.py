"""Dialogs and labels, in which a name from the user stays plain text."""

import html
import logging
import re
from collections.abc import Mapping
from typing import Any

import slicer

from CovidScreenLib.core.notices import Audience, Refusal
from CovidScreenLib.gui.scene.belongings import Node

LONGEST_WORD = 24
"""Qt breaks no word, so a UID or a path would make the panel wider than its frame, which cuts off every line."""


def show_error(error: Exception) -> None:
    if isinstance(error, Refusal):
        sentence = error.notice.worded(Audience.PANEL)
    else:
        logging.error("CovidScreen failed", exc_info=error)
        sentence = f"CovidScreen failed unexpectedly ({error!r}). Slicer's error log has the details."
    slicer.util.errorDisplay(as_plain_markup(sentence))


def confirm(question: str) -> bool:
    return slicer.util.confirmOkCancelDisplay(as_plain_markup(question))


def say(label: Any, text: str) -> None:
    """A label with nothing to say takes no room."""
    label.text = re.sub(rf"\S{{{LONGEST_WORD}}}(?=\S)", "\\g<0>\N{ZERO WIDTH SPACE}", text)
    label.visible = bool(text)


def show_rich_text(label: Any, markup: str) -> None:
    label.text = markup
    label.visible = bool(markup)


def legend(segmentation: Node, remarks: Mapping[str, str] | None = None) -> str:
    """Rich text, with the names and colours that the segments have now. With `remarks` by ID, only those segments."""
    segments, entries = segmentation.GetSegmentation(), []
    for id_ in filter(segments.GetSegment, remarks or segments.GetSegmentIDs()):
        segment = segments.GetSegment(id_)
        colour = bytes(round(255 * part) for part in segment.GetColor()).hex()
        words = html.escape(
            segment.GetName()[:LONGEST_WORD] + (f": {remarks[id_]}" if remarks and remarks[id_] else "")
        )
        entries.append(f'<nobr><font color="#{colour}">&#9632;</font> {words}&nbsp;</nobr>')
    return ("<br>" if remarks and any(remarks.values()) else " ").join(entries)


def as_plain_markup(text: str) -> str:
    """A message box or a tool tip would take tags in a file's name for markup."""
    return f'<p style="white-space: pre-wrap">{html.escape(text, quote=False)}</p>'
