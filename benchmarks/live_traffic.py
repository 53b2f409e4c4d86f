"""`advise` and `predict` on texts of no class: a shop's real chatbot messages, and CLINC150's texts out of scope."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import icl_bench
from benchmarks.common import parser
from icl_bench.data.formats.base import ReadOptions
from icl_bench.predict.command import predict_file
from icl_bench.predict.streaming import Options

NONE = "NO_NODES_DETECTED"


def predicted(model: Path | None, rows: pd.DataFrame, folder: Path, options: Options) -> pd.DataFrame:
    """`rows` get the column `right`, and those of `predict`."""
    rows.drop(columns="label").to_csv(path := folder / "new.csv", index=False)
    found = pd.read_csv(predict_file(str(model), path, None, None, ReadOptions(), folder, options))
    return found.assign(right=found.label.to_numpy() == rows.label.to_numpy())


def cleared(found: pd.DataFrame) -> str:
    left = found[~found.needs_review]
    return f"{len(left)} of {len(found)} rows cleared" + f", {left.right.mean():.1%} of them right" * bool(len(left))


def curekart(data: Path, folder: Path, minutes: float) -> None:
    train, live = (pd.read_parquet(data / "hint3_curekart" / f"{name}.parquet") for name in ("train", "test"))
    first = icl_bench.advise(train, "sentence", minutes=minutes, output_dir=folder)
    found = predicted(first.folder, live, folder, Options(target_accuracy=0.9))
    of_none, truth = (live.label == NONE).to_numpy(), dict(zip(live.sentence.str.strip(), live.label, strict=True))
    print(f"{first.model.about['method']}, for 0.9: {cleared(found)}")
    print(f"  unfamiliar: {found.unfamiliar[of_none].mean():.1%} of none, {found.unfamiliar[~of_none].mean():.1%} else")
    sheet = pd.read_csv(path := next(folder.glob("sample-new-*.csv")))
    sheet.assign(label=sheet.sentence.str.strip().map(truth)).to_csv(path, index=False)
    others = ~live.sentence.str.strip().isin(sheet.sentence.str.strip()).to_numpy()
    found = predicted(first.folder, live, folder, Options(target_accuracy=0.8, sample=path))
    print(f"  tested on {len(sheet)} sampled rows, for 0.8: {cleared(found[others])}")
    second = icl_bench.advise(train, "sentence", minutes=minutes, output_dir=folder, sample=path, none=NONE)
    found = predicted(second.folder, live, folder, Options(target_accuracy=0.8))
    print(f"{second.model.about['method']}, trained again with them, for 0.8: {cleared(found[others])}", flush=True)


def clinc150(data: Path, folder: Path, minutes: float) -> None:
    files = data / "few_shot" / "clinc150"
    model = icl_bench.advise(files / "train_10.parquet", minutes=minutes, output_dir=folder).model
    for name in ("out_of_scope", "test"):
        marked = model.needs_review(pd.read_parquet(files / f"{name}.parquet").text)
        print(f"{model.about['method']} marks {marked.mean():.1%} of the {len(marked):,} texts of {name}", flush=True)


def main() -> None:
    cases = {case.__name__: case for case in (curekart, clinc150)}
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    arguments.add_argument("--minutes", type=float, default=0, help="of advise; with 0, it tests only its defaults")
    arguments.add_argument("--output-dir", type=Path)
    if not (args := arguments.parse_args()).data_dir:
        sys.exit("This benchmark needs --data-dir.")
    for name in args.cases:
        with TemporaryDirectory() as scratch:
            (folder := (args.output_dir or Path(scratch)).absolute() / name).mkdir(parents=True, exist_ok=True)
            cases[name](Path(args.data_dir), folder, args.minutes)


if __name__ == "__main__":
    main()
