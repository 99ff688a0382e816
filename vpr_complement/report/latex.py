"""Tables as LaTeX, which needs only the package booktabs."""

import textwrap
import unicodedata

from vpr_complement.report.table_view import TEXT, Cell, TableView

_TITLE_WIDTH = 12
_ESCAPES = {
    **{character: f'\\{character}' for character in '#$%&_{}'},
    # After a line break, these would be read as its options.
    **{character: f'{{{character}}}' for character in '[]*'},
    '\\': r'\textbackslash{}',
    '^': r'\textasciicircum{}',
    '~': r'\textasciitilde{}',
    '<': r'\textless{}',
    '>': r'\textgreater{}',
    '|': r'\textbar{}',
    '`': r'\textasciigrave{}',
    '"': "''",
    '-': '-{}',
    '\N{EN DASH}': '--',
    '\N{MINUS SIGN}': '$-$',
    '\N{DEGREE SIGN}': r'$^\circ$',
    '\N{LATIN SMALL LETTER SHARP S}': r'\ss{}',
}
_ACCENTS = dict(zip('\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327', '`\'^~"rvc', strict=True))


def escape(text: str) -> str:
    """Write any text so that it is only text. What pdfLaTeX has no glyph for gives its code."""
    return ''.join(map(_character, unicodedata.normalize('NFC', text)))


def _character(character: str) -> str:
    if character in _ESCAPES or ' ' <= character <= '~':
        return _ESCAPES.get(character, character)
    letter, *marks = list(unicodedata.normalize('NFD', character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f'\\{_ACCENTS[marks[0]]}{{{letter}}}'
    return f'(U+{ord(character):04X})'


def tabular(view: TableView) -> str:
    """Give a table's body, to be put into a `table` with a caption of the author's own."""
    alignment = ''.join('l' if column.spec == TEXT else 'r' for column in view.columns)
    titles = (
        f'\\shortstack[{side}]{{{_lines(column.title)}}}'
        for column, side in zip(view.columns, alignment, strict=True)
    )
    return '\n'.join(
        [
            f'% {escape(view.title)}. This needs \\usepackage{{booktabs}}.',
            f'\\begin{{tabular}}{{{alignment}}}',
            r'\toprule',
            ' & '.join(titles) + r' \\',
            r'\midrule',
            *(' & '.join(map(_cell, cells)) + r' \\' for cells in view.cells()),
            r'\bottomrule',
            '\\end{tabular}\n',
        ]
    )


def _lines(title: str) -> str:
    lines = textwrap.wrap(title, _TITLE_WIDTH, break_long_words=False)
    return r'\\'.join(rf'\strut {escape(line)}' for line in lines)


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    if text.startswith('('):  # A rule of booktabs would read it as its trimming.
        text = '{}' + text
    return f'{text} {{\\scriptsize {escape(cell.interval)}}}' if cell.interval else text
