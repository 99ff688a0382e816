"""Showing a page in a notebook."""

import html


def framed(page: str) -> str:
    """Put a page into a frame, which keeps its style apart from the notebook's."""
    page = page.replace('<head>', '<head><base href="about:srcdoc">', 1)  # For its own anchors.
    style = 'width: 100%; height: 40rem; border: 0; resize: vertical'
    return f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
