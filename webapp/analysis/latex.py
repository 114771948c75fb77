"""The statistics as LaTeX tables that pdflatex sets with booktabs alone, within a conference's text block."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from webapp.analysis.statistics import CellResult, Statistics
from webapp.analysis.tables import TextTable, aggregate_tables, score_of_a_run, with_interval

# In points: NeurIPS's 5.5 in, LaTeX's space around a column, and the em of \small in a 10 pt document.
BLOCK_WIDTH, COLUMN_GAP, EM = 397, 12, 9.3
# So that any three columns fit.
WIDEST_NAME = BLOCK_WIDTH // 3 - COLUMN_GAP
ROWS_PER_TABLE = 30

_NEEDS = r"% Needs \usepackage{booktabs}."
_WORDS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{LATIN SMALL LETTER SHARP S}": r"\ss{}",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
# TeX has a command only for the capitals that Latin lacks.
_GREEK_CAPITALS = {"gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "upsilon", "phi", "psi", "omega"}
# In ems, rounded up from Computer Modern. Any other sign is taken for a wide one.
_WIDTHS = {
    **dict.fromkeys("0123456789acegosvxyzrtfk/_-", 0.53),
    **dict.fromkeys("bdhnpqu", 0.56),
    **dict.fromkeys(" ,.:;[]ijl", 0.34),
    **dict.fromkeys("ABCDEFGHIJKLNOPQRSTUVXYZ=+\N{MINUS SIGN}()w", 0.79),
}
_WIDE = 1.03


def _escaped_sign(sign: str) -> str | None:
    if sign in _WORDS or (sign.isascii() and sign.isprintable()):
        return _WORDS.get(sign, sign)
    if greek := _GREEK.fullmatch(unicodedata.name(sign, "")):
        # Unicode spells it without the b.
        name = greek[2].lower().replace("lamda", "lambda")
        if greek[1] == "CAPITAL":
            return rf"$\{name.title()}$" if name in _GREEK_CAPITALS else None
        return rf"$\{name}$" if "\u03b1" <= sign <= "\u03c9" and name != "omicron" else None
    letter, *marks = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return None


def _signs(text: str) -> list[str]:
    """As they are set. One that pdflatex has no glyph for is spelled by its number."""
    signs = unicodedata.normalize("NFC", " ".join(text.split()))
    return [one for sign in signs for one in (sign if _escaped_sign(sign) else f"[U+{ord(sign):04X}]")]


def _width(text: str) -> float:
    return EM * sum(_WIDTHS.get(sign, _WIDE) for sign in _signs(text))


def _escaped_word(word: str) -> str:
    """One that is wider than any column may break: after its punctuation, or if need be, anywhere."""
    parts = re.findall(r".+?(?:[-_/:]+|$)", word)
    if WIDEST_NAME < _width(word) <= 2 * WIDEST_NAME and max(map(_width, parts)) <= WIDEST_NAME:
        return r"\allowbreak{}".join(map(_escaped_word, parts))
    # It stretches too, so that a caption's lines can be filled.
    between = r"\hspace{0pt plus 0.5pt}" if _width(word) > WIDEST_NAME else ""
    return between.join(str(_escaped_sign(sign)) for sign in _signs(word))


def _escaped(text: str) -> str:
    return " ".join(map(_escaped_word, text.split()))


def _cell(text: str) -> str:
    if _width(text) <= WIDEST_NAME:
        return _escaped(text)
    return rf"\parbox[t]{{{WIDEST_NAME}pt}}{{\raggedright {_escaped(text)}\strut}}"


def _column_groups(rows: list[list[str]], row_heads: int) -> list[list[int]]:
    """The columns of each table that it takes. All repeat the first `row_heads`."""
    widths = [min(max(map(_width, column)), WIDEST_NAME) + COLUMN_GAP for column in zip(*rows, strict=True)]
    groups = [list(range(row_heads))]
    for column in range(row_heads, len(widths)):
        if len(groups[-1]) > row_heads and sum(widths[one] for one in [*groups[-1], column]) > BLOCK_WIDTH:
            groups.append(list(range(row_heads)))
        groups[-1].append(column)
    return groups


def _pieces(rows: list[list[str]], row_heads: int) -> list[list[list[str]]]:
    header, *body = rows
    return [
        [[row[column] for column in columns] for row in (header, *some)]
        for columns in _column_groups(rows, row_heads)
        for some in _pages(body)
    ]


def _pages(body: list[list[str]]) -> list[list[list[str]]]:
    pages: list[list[list[str]]] = [[]]
    lines = 0
    for row in body:
        height = 1 + int(max(map(_width, row)) // WIDEST_NAME)
        if pages[-1] and lines + height > ROWS_PER_TABLE:
            pages, lines = [*pages, []], 0
        pages[-1].append(row)
        lines += height
    return pages


def _set(table: TextTable, label: str, pieces: list[list[list[str]]], row_heads: int) -> Iterator[str]:
    for number, (header, *rows) in enumerate(pieces, 1):
        caption = _escaped(table.caption) if number == 1 else rf"Table~\ref{{tab:{label}}}, continued."
        yield from (r"\begin{table}[htbp]", r"  \centering\small", rf"  \caption{{{caption}}}")
        yield rf"  \label{{tab:{label}{f'-{number}' * (number > 1)}}}"
        yield r"  \smallskip"
        yield rf"  \begin{{tabular}}{{{'l' * row_heads}{'r' * (len(header) - row_heads)}}}"
        # The braces keep a name that begins with [ or * from being read as an option of the line before.
        head, *body = ("    {}" + " & ".join(map(_cell, row)) + r" \\" for row in (header, *rows))
        yield from (r"    \toprule", head, r"    \midrule", *body, r"    \bottomrule")
        yield from (r"  \end{tabular}", r"\end{table}", "")


def _scores(result: Statistics) -> TextTable:
    """The caption has the number of seeds. Only a cell that has another says so."""
    cells = [cell for method in result.methods for cell in method.cells if cell and cell.scores]
    usual = next(iter(Counter(len(cell.scores) for cell in cells).most_common(1)), (0,))[0]

    def text(cell: CellResult | None) -> str:
        if not (cell and cell.scores):
            return "\N{EN DASH}"
        return with_interval(cell.iqm) + f" ({len(cell.scores)})" * (len(cell.scores) != usual)

    caption = f"{score_of_a_run(result)}: the IQM over {usual} seed{'s' * (usual != 1)}"
    if any(len(cell.scores) != usual for cell in cells):
        caption += ", or as many as stand in parentheses"
    spreads = {"95% CI": "a 95% bootstrap confidence interval", "range": "the range of the seeds"}
    if used := [words for spread, words in spreads.items() if any(cell.spread == spread for cell in cells)]:
        caption += f". Brackets hold {', or with under 5 seeds, '.join(used)}"
    header = ["Method", *(env.name for env in result.environments)]
    return TextTable(f"{caption}.", [header, *([one.name, *map(text, one.cells)] for one in result.methods)])


def _warnings(result: Statistics) -> Iterator[str]:
    yield from result.notes
    for method in result.methods:
        for env, cell in zip(result.environments, method.cells, strict=True):
            counts = cell.model_dump(include={"failed", "unfinished", "lacking"}) if cell else {}
            if left := [f"{count} {kind}" for kind, count in counts.items() if count]:
                yield f"{method.name} on {env.name}: {', '.join(left)}."


def appendix(tables: dict[str, TextTable]) -> str:
    """Each table's first two columns say what a row is about."""
    lines = [_NEEDS]
    for label, table in tables.items():
        if table.rows[1:]:
            lines += _set(table, label, _pieces(table.rows, 2), 2)
    return "\n".join(lines)


def document(result: Statistics) -> str:
    lines = [_NEEDS, *(f"% {''.join(_signs(one))}" for one in _warnings(result))]
    scores = _scores(result)
    turned = [list(column) for column in zip(*scores.rows, strict=True)]
    turned[0][0] = "Environment"
    lines += _set(scores, "scores", min(_pieces(scores.rows, 1), _pieces(turned, 1), key=len), 1)
    for table, label, row_heads in zip(
        aggregate_tables(result), ("aggregates", "improvement"), (1, 2), strict=False
    ):
        lines += _set(table, label, _pieces(table.rows, row_heads), row_heads)
    return "\n".join(lines)
