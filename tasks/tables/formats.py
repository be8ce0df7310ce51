"""Tables as Markdown, LaTeX and CSV."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from vqg.tasks.score.cards import flattened
from vqg.tasks.tables.catalogue import Result
from vqg.tasks.tables.tables import Table, variants


def _laid_out(table: Table, style: str, escape: Callable[[str], str]) -> str:
    header, *rows = ([escape(cell) for cell in line] for line in (table.header, *table.rows))
    alignment = ["left" if place < table.labels else "right" for place in range(len(header))]
    return tabulate(rows, header, style, disable_numparse=True, colalign=alignment)


def markdown(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        parts += [f"### {table.title}", _laid_out(table, "pipe", lambda cell: cell.replace("|", "\\|")), *table.notes]
    return "\n\n".join(parts)


def latex(tables: Sequence[Table]) -> str:
    symbols = str.maketrans(LATEX_ESCAPE_RULES | {"±": r"$\pm$", "Δ": r"$\Delta$"})
    parts = []
    for table in tables:
        comments = [f"% {' '.join(line.split())}" for line in (table.title, *table.notes)]
        parts.append("\n".join([*comments, _laid_out(table, "latex_raw", lambda cell: cell.translate(symbols))]))
    return "\n\n".join(parts)


def as_text(value: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value


def as_csv(results: Sequence[Result]) -> str:
    """Every value of every result, one row each."""
    rows = []
    for result, variant in zip(results, variants(results), strict=True):
        intervals = {metric: ends or (None, None) for metric, ends in result.intervals.items()}  # Empty cells.
        row = flattened(result.as_row() | {"intervals": intervals})
        row |= {"settings": variant, "lacking": len(result.lacking)}
        row.pop("stale", None)
        if result.judge:
            row["unlabelled"] = len(result.unlabelled)
        for metric, values in (row.pop("differences", None) or {}).items():
            row |= {
                f"{metric}_difference{end}": value for end, value in zip(("", "_low", "_high"), values, strict=True)
            }
        rows.append({name: as_text(value) for name, value in row.items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().rstrip("\n")
