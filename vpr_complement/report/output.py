"""A report's files: a page that needs nothing else, its tables as CSV, and its figures."""

import base64
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes

from vpr_complement.core.files import atomically
from vpr_complement.core.output import OutputKind
from vpr_complement.report.figures import svg
from vpr_complement.study.tables import Rows

PAGE = 'report.html'

_POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page_contents(folder: Path, title: str, tables: str) -> Iterator[Path]:
    """List the files of a report, if its page is ours: one with our title and content policy."""
    page = (folder / PAGE).read_bytes()
    if _POLICY in page and f'<title>{title}</title>'.encode() in page:
        yield folder / PAGE
        yield from (folder / f'tables/{name}.csv' for name in tables.split())
        # Our figures and selection files are those that the page itself shows or names.
        shown = set(re.findall(rb'svg\+xml;base64,([^"]*)', page))
        figures = folder.glob('figures/*.svg')
        yield from (file for file in figures if base64.b64encode(file.read_bytes()) in shown)
        names = re.findall(rb'<code>(selection(?:_\d+)?\.yaml)</code>', page)
        yield from (folder / name.decode() for name in names)


_TABLES = 'datasets techniques recall_at_n pairs sets complementarity bounds mape poses'
REPORT = OutputKind('report', PAGE, lambda folder: page_contents(folder, 'Which pair?', _TABLES))


class ReportFiles(dict[str, bytes]):
    """The content of each file, by its path."""

    def add_tables(self, tables: dict[str, Rows]) -> None:
        """Add those that have rows."""
        self.update({f'tables/{name}.csv': _csv(rows) for name, rows in tables.items() if rows})

    def add_figure(self, name: str, axes: Axes) -> tuple[str, bytes]:
        """Add a panel, and give its title and content for the page."""
        self[f'figures/{name}.svg'] = content = svg(axes)
        return axes.get_title('left'), content

    def add_page(self, template: str, **values: Any) -> None:
        """Add the page."""
        page = _environment().get_template(template).render(**values)
        self[PAGE] = page.encode(errors='replace')  # A path need not be valid UTF-8.

    def write(self, out: Path) -> None:
        """Write the files."""
        for name, content in self.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            with atomically(out / name) as scratch:
                scratch.write_bytes(content)


def _csv(rows: Rows) -> bytes:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        formula = isinstance(value, str) and value.lstrip().startswith(('=', '+', '-', '@'))
        return f"'{value}" if formula else value

    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(inert, row.values()) for row in rows)])
    return text.getvalue().encode(errors='replace')


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters['base64'] = lambda content: base64.b64encode(content).decode()
    environment.filters['figure'] = lambda value, spec='': (
        '\N{EN DASH}' if value is None else format(value, spec)
    )
    environment.filters['percent'] = lambda value: (
        '\N{EN DASH}' if value is None else f'{100 * value:.1f}'
    )
    environment.filters['unpinned'] = lambda weights: re.sub('@[0-9a-f]+', '', weights)
    return environment
