"""Planning 10,000 runs, and 40 short runs on two workers beside one process a run. Whole commands are timed."""

from tempfile import TemporaryDirectory

from benchmarks.common import command, parser

SHORT = ["model=distilgpt2", "method=prompting", "scoring=direct", "test_size=4"]
GRID = [
    "model=distilgpt2,gpt2,smollm2,flan_t5_small,flan_t5_base",
    "method=random_order,local_e,global_e,pdo_u,pdo_up",
    "scoring=direct,pmi",
    "shots=4,8",
    "seed=range(100)",
    "hydra/launcher=slurm",
]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=40)
    args = arguments.parse_args()
    with TemporaryDirectory() as folder:
        seconds, shown = command(
            "plan", f"{folder}/plan", "-m", *GRID, "dataset=sst2", f"data_dir='{args.data_dir or ''}'"
        )
        print(f"plan: {seconds:.1f} s for {shown.splitlines()[0]}", flush=True)
        pool = ["hydra/launcher=local", "hydra.launcher.workers=2"]
        # Each run gets an instruction of its own, so that no run finds its scores in the cache.
        variants = [f"Task{number}" for number in range(args.runs)]
        ours, _ = command("run", f"{folder}/pool", "-m", *SHORT, f"dataset.instruction={','.join(variants)}", *pool)
        print(f"{args.runs} runs on two workers: {ours:.1f} s", flush=True)
        theirs = sum(command("run", f"{folder}/each", *SHORT, f"dataset.instruction={text}")[0] for text in variants)
        print(f"one process a run, in turn: {theirs:.1f} s\n{theirs / ours:.1f}x faster")


if __name__ == "__main__":
    main()
