"""A report's files: a page that needs nothing else, its tables as CSV, and its figures."""

import base64
import csv
import io
import re
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes

from vpr_complement.core.files import atomically
from vpr_complement.report.figures import svg
from vpr_complement.study.tables import Rows

PAGE = 'report.html'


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
        """Add the page. It comes last, so that a report that has one is whole."""
        self[PAGE] = _environment().get_template(template).render(**values).encode()

    def write(self, out: Path) -> None:
        """Write the files, in order."""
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
    return text.getvalue().encode()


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
