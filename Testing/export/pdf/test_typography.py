import numpy as np
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.lib.styles import ParagraphStyle

from CovidScreenLib.export import pdf
from CovidScreenLib.export.pdf import typography
from CovidScreenLib.export.pdf.typography import BODY, TITLE, WARNING, text
from Testing.pdf_reading import fonts_left_to_the_viewer, pages_of

NAMES = [
    "Müller Dvořák Nguyễn Łukasz",
    "Иванова Ґалина Әлия",
    "Παπαδόπουλος",
    "张三 陳喆",
    "髙橋 やまだ タロウ",
    "김민준",
    "สมชาย",
]


def write(path, *paragraphs):
    with pdf.document(path, "Test") as canvas:
        pdf.add_page(canvas, list(paragraphs))
    return path


def ink(path):
    """Of the page's first line."""
    page = pypdfium2.PdfDocument(path.read_bytes())[0].render(grayscale=True).to_numpy()
    return np.squeeze(page)[:120] < 128


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_fonts_that_the_file_holds(name, tmp_path):
    path = write(tmp_path / "name.pdf", text(name, TITLE), text(name), text(name, WARNING, "\u2022"))
    assert pages_of(path)[0].count(name) == 3
    assert fonts_left_to_the_viewer(path) == set()


@pytest.mark.parametrize("name", [*NAMES, "ﾔﾏﾀﾞ"])
def test_a_name_stays_text_in_slicer_which_lacks_the_large_fonts(name, tmp_path, monkeypatch):
    monkeypatch.setattr(typography, "KURINTO", [("not_installed", "")])
    monkeypatch.setattr(typography, "font_with", typography.font_with.__wrapped__)
    path = write(tmp_path / "name.pdf", text(name))
    assert name in pages_of(path)[0]
    assert bool(fonts_left_to_the_viewer(path)) == (ord(name[0]) > 0x3000)


def test_chinese_is_drawn_as_its_strokes_and_not_as_a_blank_or_a_box(tmp_path):
    large = ParagraphStyle("large", BODY, fontSize=50, leading=60)
    strokes = []
    for numeral in "一二三":
        inked_rows = ink(write(tmp_path / "numeral.pdf", text(numeral, large))).any(axis=1)
        strokes.append(np.count_nonzero(np.diff(inked_rows.astype(int)) == 1))
    assert strokes == [1, 2, 3]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["<", ">", "&", "&lt;", "<img src='x'/>", "</para>", "é", "肺", "한", "a"])).map("".join)
)
def test_any_text_is_printed_as_it_is(words):
    assert text(words).getPlainText() == words


def test_a_character_without_a_font_is_spelt_out():
    assert text("a\x00\udc80😀").getPlainText() == "a[U+0000][U+DC80][U+1F600]"
