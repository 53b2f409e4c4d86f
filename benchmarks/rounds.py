"""Four rounds of labelling from no labels, by the commands alone, and each reported score against untouched rows."""

import re
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.common import command, f1_by_name, labelled_texts, parser

POOL, UNTOUCHED, ROUNDS = 1200, 1000, 4


def save(rows: pd.DataFrame, path: Path) -> str:
    (rows.to_excel if path.suffix == ".xlsx" else rows.to_csv)(path, index=False)
    return str(path)


def play(rows: pd.DataFrame, folder: Path, ending: str, minutes: float) -> None:
    pool, untouched = rows[:POOL], rows[POOL:]
    line = [save(pool[["text"]], folder / f"rows{ending}"), f"--minutes={minutes}"]
    line += [f"--classes={name}" for name in sorted(set(rows.label))]
    new = save(untouched[["text"]], folder / "new.csv")
    seconds, said = command("advise", folder, *line)
    print(f"  No labels: {seconds:.0f} s. {said.splitlines()[2]}", flush=True)
    for number in range(1, ROUNDS + 1):
        path = Path(re.findall(rf"(?:rows in|to label:) (\S+{ending})", said)[0])
        sheet = pd.read_excel(path, engine="openpyxl") if ending == ".xlsx" else pd.read_csv(path)
        save(sheet.assign(label=pool.label.to_numpy()[sheet.line - 2]), path)
        seconds, said = command("advise", folder, *line)
        [(title, score, margin)] = re.findall(r"you have: (.*), with a score of ([\d.]+) ± ([\d.]+)", said)
        model = shlex.split(said.partition("icl-bench predict ")[2].splitlines()[0])[0]
        found = pd.read_csv(command("predict", folder, model, new)[1].strip(), dtype={"label": str})
        truth = 100 * f1_by_name(untouched.label.to_numpy(str), found.label.to_numpy(str))
        verdict = "inside" if abs(truth - float(score)) <= float(margin) else "OUTSIDE"
        print(f"  Round {number}, {seconds:.0f} s: {score} ± {margin}; {truth:.1f} untouched, {verdict}; {title}")
        print(*(f"    {own}" for own in said.splitlines() if " round" in own), sep="\n", flush=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--plays", nargs="+", default=["trec.csv", "financial_phrasebank.xlsx"])
    arguments.add_argument("--minutes", type=float, default=0.75)
    args = arguments.parse_args()
    for name in map(Path, args.plays):
        print(name, flush=True)
        with TemporaryDirectory() as folder:
            play(labelled_texts(name.stem, args.data_dir, POOL + UNTOUCHED), Path(folder), name.suffix, args.minutes)


if __name__ == "__main__":
    main()
