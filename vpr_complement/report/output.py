"""A report's files: a page that needs nothing else, its tables, and its figures."""

import base64
import csv
import io
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.axes import Axes

from vpr_complement.core.files import atomically
from vpr_complement.core.output import OutputKind
from vpr_complement.report.figures import saved
from vpr_complement.report.latex import tabular
from vpr_complement.report.table_view import TEXT, TableView
from vpr_complement.study.recommendation import in_words, milliseconds
from vpr_complement.study.tables import Rows

PAGE = 'report.html'

_POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page_contents(folder: Path, title: str, unlinked: str) -> Iterator[Path]:
    """List the files of a report, if its page is ours: one with our title and content policy.

    They are those that the page links to. A page of 0.2.0 has no links: its tables are the
    `unlinked` ones, and its figures are those that it shows.
    """
    page = (folder / PAGE).read_bytes()
    if _POLICY not in page or f'<title>{title}</title>'.encode() not in page:
        return
    yield folder / PAGE
    names = re.findall(rb'<a href="((?:tables|figures)/\w[\w.+-]*)"', page)
    if not names:
        yield from (folder / f'tables/{name}.csv' for name in unlinked.split())
        shown = set(re.findall(rb'svg\+xml;base64,([^"]*)', page))
        figures = folder.glob('figures/*.svg')
        yield from (file for file in figures if base64.b64encode(file.read_bytes()) in shown)
    names += re.findall(rb'<code>(selection(?:_\d+)?\.yaml)</code>', page)
    yield from (folder / name.decode() for name in names)


_TABLES = 'datasets techniques recall_at_n pairs sets complementarity bounds mape poses'
REPORT = OutputKind('report', PAGE, lambda folder: page_contents(folder, 'Which pair?', _TABLES))


class Panel(NamedTuple):
    """A figure, as the page shows it."""

    name: str
    title: str
    svg: bytes


class ReportFiles(dict[str, bytes]):
    """The content of each file, by its path."""

    def __init__(self, *, linked: bool = True) -> None:
        """A page that is not `linked` is for a notebook, and has no files beside it."""
        super().__init__()
        self.linked = linked

    def add_tables(self, tables: dict[str, Rows]) -> None:
        """Add those that have rows, as CSV."""
        self.update({f'tables/{name}.csv': _csv(rows) for name, rows in tables.items() if rows})

    def add_latex(self, view: TableView) -> str:
        """Add a table that the page shows, and give its path. The page itself calls this."""
        self[path := f'tables/{view.name}.tex'] = tabular(view).encode()
        return path

    def add_figures(self, panels: Mapping[str, Axes]) -> list[Panel]:
        """Add panels by their names, as SVG and as PDF."""
        for name, axes in panels.items():
            for kind in ('svg', 'pdf') if self.linked else ('svg',):
                self[f'figures/{name}.{kind}'] = saved(axes, kind)
        return [
            Panel(name, axes.get_title('left'), self[f'figures/{name}.svg'])
            for name, axes in panels.items()
        ]

    def render(self, template: str, **values: Any) -> str:
        """Fill in a page."""
        return _environment().get_template(template).render(files=self, **values)

    def add_page(self, template: str, **values: Any) -> None:
        """Add the page. A path in it need not be valid UTF-8."""
        self[PAGE] = self.render(template, **values).encode(errors='replace')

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


def _breakable(text: str, longest: int) -> Markup:
    """Let a set's name wrap between its members, and a long word so that it widens no table."""
    marked = re.sub(rf'\w\+|[^\s+]{{{longest}}}(?=[^\s+]{{2}})', '\\g<0>\0', text.replace('\0', ''))
    return Markup('<wbr>').join(marked.split('\0'))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals['TEXT'] = TEXT
    environment.filters |= {
        'base64': lambda content: base64.b64encode(content).decode(),
        'breakable': _breakable,
        'figure': format,
        'with_unit': lambda title: re.sub(r' (\S\S?)$', '\N{NO-BREAK SPACE}\\1', title),
        'in_words': in_words,
        'milliseconds': milliseconds,
    }
    return environment
