"""Wrote store.tar.xz, with commit 45d5590 installed. No later release may write it again."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from icl_bench.data.own import SAMPLE

HERE, ROOT = Path(__file__).parent.absolute(), Path("/tmp/format-1")


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Yes"}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": "mock", "choices": [choice]}).encode())


def write_models():
    """Random weights, and a vocabulary of 400 pieces from the bundled sample."""
    pieces = Tokenizer(models.BPE(unk_token="<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<pad>", "</s>", "<unk>"])
    pieces.train_from_iterator([SAMPLE.read_text(), "Yes No Review: Sentiment Answer Determine"], trainer)
    sizes = {"vocab_size": 400, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "pad_token_id": 0}
    for kind, auto, single, options in (
        ("gpt2", tf.AutoModelForCausalLM, "$A", {"initializer_range": 0.5, "bos_token_id": 1, "eos_token_id": 1}),
        ("t5", tf.AutoModelForSeq2SeqLM, "$A </s>", {"d_kv": 4, "d_ff": 8, "decoder_start_token_id": 0}),
        ("bert", tf.AutoModel, "</s> $A", {"intermediate_size": 8, "initializer_range": 0.5}),
    ):
        torch.manual_seed(0)
        more = {"num_decoder_layers": 1} if kind == "t5" else {}
        auto.from_config(tf.AutoConfig.for_model(kind, **sizes, **options, **more)).save_pretrained(
            ROOT / "models" / kind
        )
        pieces.post_processor = processors.TemplateProcessing(single=single, special_tokens=[("</s>", 1)])
        tokenizer = tf.PreTrainedTokenizerFast(
            tokenizer_object=pieces, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
        )
        tokenizer.save_pretrained(ROOT / "models" / kind)


if __name__ == "__main__":
    write_models()
    rows = (f"Row {row} is {'lovely 🩷' if row % 2 else 'grim'},{'good' if row % 2 else 'bad'}\n" for row in range(30))
    (ROOT / "hearts.csv").write_text("text,label\n" + "".join(rows), encoding="utf-8")
    shutil.copytree(HERE / "plugin", ROOT / "plugin")
    threading.Thread(target=HTTPServer(("127.0.0.1", 18451), Endpoint).serve_forever, daemon=True).start()
    environment = os.environ | {"PYTHONPATH": f"{ROOT}/plugin{os.pathsep}{os.environ.get('PYTHONPATH', '')}"}
    for line in [*(f"run -m {line}" for line in (HERE / "sweeps.txt").read_text().splitlines()), "export"]:
        command = [sys.executable, "-B", "-m", "icl_bench", *line.replace("$ROOT", str(ROOT)).split()]
        done = subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE)
    (ROOT / "export.csv").write_bytes(done.stdout)
    with tarfile.open(HERE / "store.tar.xz", "w:xz") as archive:
        for name in ("models", "outputs", "hearts.csv", "export.csv"):
            archive.add(ROOT / name, name)
