"""GPUs that can't be used, and chat templates that do more than wrap a text."""

import os
import shutil

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers

from icl_bench.devices import visible_gpus
from icl_bench.engine.models.loading import load_tokenizer, load_weights
from icl_bench.engine.models.local_model import LocalModel
from icl_bench.engine.models.tokenizer import PromptTokenizer
from icl_bench.errors import InputError

LISTING = """GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aaa)
  MIG 3g.20gb     Device  0: (UUID: MIG-one)
  MIG 3g.20gb     Device  1: (UUID: MIG-two)
GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-bbb)
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    (script := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{LISTING}'")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_mig_instances_are_devices(gpus):
    assert visible_gpus() == ["MIG-one", "MIG-two", "GPU-bbb"]


def test_a_gpu_that_torch_cannot_use_stops_the_run(gpus, tiny, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"driver 580.*cu126.*model\.device=cpu"):
        load_weights(LocalModel(tiny("gpt2")).resolve())
    assert load_weights(LocalModel(tiny("gpt2"), device="cpu").resolve()).device.type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert load_weights(LocalModel(tiny("gpt2")).resolve()).device.type == "cpu"


@pytest.mark.parametrize(
    ("more", "rendered", "version"),
    [
        ("{{ strftime_now('%d %B %Y') }}", "01 January 2025", 2),
        ("{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}", "<think></think>", 2),
        ("{{ date_string }}", "1 Jan 2025", None),
        ("<think>", "<think>\n</think>\n\n", None),
        ("{# <|channel|> #}<|start|>assistant", "<|start|>assistant<|channel|>final<|message|>", 3),
    ],
)
def test_a_chat_template_gets_a_fixed_date_and_no_thinking(tiny, tmp_path, more, rendered, version):
    folder = shutil.copytree(tiny("gpt2"), tmp_path / "chat")
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}|" + more)
    spec = LocalModel(str(folder), chat=True).resolve()
    assert load_tokenizer(spec).render("Hi", "chat") == f"Hi|{rendered}"
    assert spec.prompt_identity(True).get("id_version") == version and "id_version" not in spec.prompt_identity(False)


def test_labels_are_scored_after_the_space_with_which_llama_2_opens_a_reply():
    pieces = Tokenizer(models.BPE({"▁": 0, "a": 1, "]": 2, "Y": 3, "▁Y": 4}, [("▁", "Y")]))
    pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces, chat_template="{{ messages[0].content }}]"
    )
    for prefix, prompt in (("", [0, 1, 2]), (" ", [0, 1, 2, 0])):
        tokens = PromptTokenizer(tokenizer, None, reply_prefix=prefix)
        assert tokens.requests(["a"], [" Y"], "chat") == [(prompt, [[4]])] and tokens.encode(["a"], "chat") == [
            [0, 1, 2]
        ]


@pytest.mark.parametrize(
    ("ending", "label", "version"), [("{% if add_generation_prompt %}]\n{% endif %}", "Y", 2), ("]", "▁Y", 1)]
)
def test_labels_have_the_tokens_that_the_model_would_write_after_its_template(tiny, tmp_path, ending, label, version):
    """Zephyr's template ends a line, and Mistral's leaves the space to the reply."""
    vocabulary = {"▁": 0, "a": 1, "]": 2, "Y": 3, "▁Y": 4, "\n": 5, "▁a": 6}
    pieces = Tokenizer(models.BPE(vocabulary, [("▁", "Y"), ("▁", "a")]))
    pieces.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    template = "{{ messages[0].content }}" + ending
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, chat_template=template).save_pretrained(tmp_path)
    shutil.copy(f"{tiny('llama')}/config.json", tmp_path)
    spec = LocalModel(str(tmp_path), chat=True).resolve()
    assert load_tokenizer(spec).requests(["a"], [" Y"], "chat")[0].labels == [[vocabulary[label]]]
    assert spec.prompt_identity(True).get("labels.id_version", 1) == version
