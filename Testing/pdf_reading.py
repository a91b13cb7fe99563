"""What a PDF says, according to a reader that did not write it."""

import pypdfium2


def pages_of(path):
    """The text of each page, with its white space collapsed."""
    return [
        " ".join(page.get_textpage().get_text_bounded().split()) for page in pypdfium2.PdfDocument(path.read_bytes())
    ]
