"""Flags and progress bars that several subcommands have."""

import argparse
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from vpr_complement.sources.faults import in_words


def add_settings(parser: argparse.ArgumentParser, title: str, kind: type, *only: str) -> None:
    """Add a flag for each field of a settings class, or for those named."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(kind):
        if only and field.name not in only:
            continue
        flag, text = '--' + field.name.replace('_', '-'), field.metadata['description']
        if isinstance(field.default, bool):
            group.add_argument(flag, action='store_true', default=None, help=text)
        else:
            group.add_argument(
                flag, help=f'{text} (default: {field.default})' if field.default else text
            )


def add_output(parser: argparse.ArgumentParser, what: str, default: str = '') -> None:
    """Add --out and --overwrite."""
    text = f'directory for the {what}' + (f' (default: {default})' if default else '')
    parser.add_argument('--out', type=Path, required=not default, help=text)
    parser.add_argument('--overwrite', action='store_true', help=f'replace the {what} if it exists')


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    """Add --scheduler."""
    parser.add_argument(
        '--scheduler',
        metavar='ADDRESS',
        help="describe on this Dask cluster, whose workers see this machine's paths",
    )


def print_faults(faults: Mapping[str, int]) -> None:
    """Say how many frames were of no use, by cause."""
    if faults:
        print(f'Frames of no use: {in_words(Counter(faults))}')


def progress(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    """Show a progress bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    return track(
        items, description, total, console=console, transient=True, disable=not console.is_terminal
    )
