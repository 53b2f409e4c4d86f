"""A whole fine-tuning run on SST-2, from loading to predictions, beside transformers' Trainer."""

from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import device, isolated, parser, reviews, timed

LR, EPOCHS, BATCH, DROPOUT = 1e-5, 5, 4, 0.3


def ours(name: str, texts: list[str], labels: list[int], size: int) -> tuple[float, np.ndarray]:
    from icl_bench.engine.models.loading import load_tokenizer, load_weights
    from icl_bench.engine.models.local_model import LocalModel
    from icl_bench.engine.training.classifier import Classifier, ClassifierTraining, encode
    from icl_bench.engine.training.loop import train
    from icl_bench.methods.tuning.base import epoch

    def run() -> np.ndarray:
        spec = LocalModel(name).resolve()
        tokens, random = load_tokenizer(spec), np.random.RandomState(0)
        model = Classifier(load_weights(spec), 2, DROPOUT, tokens.pad, seed=0)
        rows = encode(tokens, [(text,) for text in texts], 512)
        epochs = [epoch(np.arange(size), BATCH, random) for _ in range(EPOCHS)]
        train(ClassifierTraining(model, rows, np.array(labels), epochs, LR))
        return model.logprobs(rows[size:]).argmax(axis=1)

    return timed(run)


def peer(name: str, texts: list[str], labels: list[int], size: int) -> tuple[float, np.ndarray]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, logging

    def run() -> np.ndarray:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModelForSequenceClassification.from_pretrained(name, dtype="float32", classifier_dropout=DROPOUT)
        rows = [dict(tokenizer(text), label=label) for text, label in zip(texts, labels, strict=True)]
        with TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                learning_rate=LR,
                num_train_epochs=EPOCHS,
                per_device_train_batch_size=BATCH,
                lr_scheduler_type="constant",
                max_grad_norm=0,
                optim="adamw_torch_fused",
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
                dataloader_pin_memory=device() == "cuda",
            )
            trainer = Trainer(model, arguments, train_dataset=rows[:size], processing_class=tokenizer)
            trainer.train()
            return trainer.predict(rows[size:]).predictions.argmax(axis=1)

    logging.set_verbosity_error()
    return timed(run)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="FacebookAI/roberta-base")
    arguments.add_argument("--labels", type=int, default=100)
    arguments.add_argument("--test-rows", type=int, default=1000)
    args = arguments.parse_args()
    texts, labels = reviews("sst2", args.data_dir, args.labels + args.test_rows)
    print(f"{args.model}, {args.labels} labels, {args.test_rows} test rows, float32, {device()}")
    seconds = []
    for title, side in (("Trainer with dynamic padding", peer), ("icl-bench", ours)):
        spent, predicted = isolated(side, args.model, texts, labels, args.labels)
        seconds.append(spent)
        print(f"  {title}: {spent:.1f} s, accuracy {np.mean(predicted == labels[args.labels :]):.3f}", flush=True)
    print(f"  {seconds[0] / seconds[1]:.2f}x faster")


if __name__ == "__main__":
    main()
