"""What is kept on this machine between maps, and building it without noise."""

import contextlib
import io
import logging
import os
import warnings
from collections.abc import Iterator
from pathlib import Path


def cache_folder() -> Path:
    """Say where downloads and exported networks are kept."""
    return Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache') / 'vpr_complement'


@contextlib.contextmanager
def quietly() -> Iterator[io.StringIO]:
    """Hide the advice and progress bars of the libraries that build models, and give that text."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with (
            warnings.catch_warnings(),
            contextlib.redirect_stderr(io.StringIO()),
            contextlib.redirect_stdout(io.StringIO()) as printed,
        ):
            warnings.simplefilter('ignore')
            yield printed
    finally:
        logging.disable(before)
