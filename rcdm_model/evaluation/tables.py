"""Renders one table in the terminal and as Markdown, CSV and LaTeX, with its text escaped for each."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rcdm_core.atomic import atomic_write

Row = Mapping[str, str | float | None]

_DECIMALS = {"PSNR": 2, "SSIM": 4, "LPIPS": 4, "Parameters (M)": 2, "GMAC": 1, "Calls": 1, "Peak MB": 0}
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "*": "{*}",
}
_LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "×": r"$\times$", "–": "--"}
_LATEX_ESCAPES |= {character: "\\" + character for character in "&%$#_{}"}


def _format_cell(column: str, value: str | float | None) -> str:
    if isinstance(value, str):
        return " ".join(value.split())
    return "–" if value is None else f"{value:.{_DECIMALS.get(column, 1)}f}"


def _render_markdown(lines: Sequence[Sequence[str]], is_text: Sequence[bool]) -> str:
    rows = [[re.sub(r"([\\`*_\[\]<>|~$&])", r"\\\1", cell) for cell in line] for line in lines]
    rows.insert(1, ["---" if text else "---:" for text in is_text])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _render_latex(lines: Sequence[Sequence[str]], is_text: Sequence[bool]) -> str:
    header, *body = (
        " & ".join(cell.translate(str.maketrans(_LATEX_ESCAPES)) for cell in line) + r" \\" for line in lines
    )
    begin = r"\begin{tabular}{" + "".join("l" if text else "r" for text in is_text) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _escape_formula(value: str | float | None) -> str | float | None:
    """Prefixes text that a spreadsheet would evaluate as a formula."""
    return "'" + value if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def write_table(rows: Sequence[Row], stem: Path) -> None:
    """Prints `rows`, and writes them to `stem` with the extensions .md, .csv and .tex."""
    columns = list(rows[0])
    lines = [columns, *([_format_cell(column, row[column]) for column in columns] for row in rows)]
    is_text = [any(isinstance(row[column], str) for row in rows) for column in columns]

    headers = (
        Column(name, justify="left" if text else "right", overflow="fold")
        for name, text in zip(columns, is_text, strict=True)
    )
    table = Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    console = Console()
    (console if console.is_terminal else Console(width=240)).print(table)

    for suffix, render in ((".md", _render_markdown), (".tex", _render_latex)):
        with atomic_write(stem.with_suffix(suffix)) as temporary_path:
            temporary_path.write_text(render(lines, is_text), "utf-8")
    with (
        atomic_write(stem.with_suffix(".csv")) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([columns, *([_escape_formula(row[column]) for column in columns] for row in rows)])
