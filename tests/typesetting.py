"""A report's LaTeX files in a two-column paper."""

import shutil
import subprocess

from helpers import lacking

from icl_bench.analysis.report.latex import SHORTEN, SHRINK


def typeset(files, folder, inches=6.3, shrinking=False):
    """What pdfLaTeX says does not fit, of contents by path. Unless `shrinking`, nothing may shrink to fit."""
    if not shutil.which("pdflatex"):
        lacking("pdflatex")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    body = "\\clearpage\n".join(content.decode() for name, content in files.items() if name.endswith(".tex"))
    if not shrinking:
        body = body.replace(SHRINK, "{%").replace(SHORTEN, "{%")
    page = rf"\setlength\textwidth{{{inches}in}}\setlength\columnsep{{0.24in}}\setlength\textheight{{9.7in}}"
    head = rf"\documentclass[twocolumn,11pt]{{article}}\usepackage{{booktabs,graphicx}}{page}"
    (folder / "paper.tex").write_text(rf"{head}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "Output written" in done.stdout, done.stdout[-1500:]
    return [line for line in done.stdout.splitlines() if "Overfull" in line or "Float too large" in line]
