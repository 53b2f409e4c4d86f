"""Today's decoders, as tiny random models, against plain passes on prompts that are longer than any window."""

import numpy as np
import pytest
import torch
import transformers as tf
from tokenizers import Tokenizer, models
from transformers.activations import NewGELUActivation

from icl_bench import load_scorer
from icl_bench.engine.models.faster_layers import TanhGelu
from icl_bench.engine.models.tokenizer import Request

WINDOW = 8
SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "initializer_range": 0.2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
MIXED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
ROPE = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
RECURRENT = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
RECURRENT |= {"linear_num_value_heads": 2, "linear_key_head_dim": 8, "linear_value_head_dim": 8, "head_dim": 16}
KINDS = {  # the model type, its own keys, and why it can't be packed
    "Llama 3": ("llama", {"rope_parameters": ROPE | {"original_max_position_embeddings": 16}}, None),
    "Qwen 3": ("qwen3", {"head_dim": 16}, None),
    "Qwen 3 with experts": ("qwen3_moe", EXPERTS, None),
    "Gemma 3": ("gemma3_text", MIXED | {"head_dim": 8}, None),
    "Mistral": ("mistral", {"sliding_window": WINDOW}, None),
    "Ministral": ("ministral", MIXED | {"head_dim": 8}, None),
    "Phi 2": ("phi", {}, None),
    "Phi 3": ("phi3", {"sliding_window": WINDOW}, None),
    "Phi 4": (  # whose rotations change with the length of the whole input
        "phi3",
        {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 32, "max_position_embeddings": 256},
        None,
    ),
    "OLMo 2": ("olmo2", {}, None),
    "OLMo 3": ("olmo3", MIXED, None),
    "Qwen 3.5": ("qwen3_5_text", RECURRENT, "it has linear_attention layers"),
    "LFM 2": ("lfm2", {"layer_types": ["conv", "full_attention"]}, "it has conv layers"),
}
SHOTS = np.random.RandomState(0).randint(3, 64, 5 * WINDOW).tolist()
PROMPTS = [[*SHOTS, 5], [*SHOTS, 6, 7, 8], [*SHOTS[:WINDOW], 9], SHOTS[:2], SHOTS[:20]]
LABELS = [[10], [11, 12], [11, 13, 14]]


def saved(folder, kind, options):
    torch.manual_seed(0)
    model = tf.AutoModelForCausalLM.from_config(tf.AutoConfig.for_model(kind, **SIZES | options))
    model.save_pretrained(folder)
    letters = ["<pad>", "<s>", "</s>", *"abcdefghijklmnopqrstuvwxyz"]
    pieces = Tokenizer(models.BPE(dict(zip(letters, range(64), strict=False)), []))
    tf.PreTrainedTokenizerFast(tokenizer_object=pieces, pad_token="<pad>", eos_token="</s>").save_pretrained(folder)
    return model.eval()


@pytest.mark.parametrize("name", KINDS)
@torch.inference_mode()
def test_it_scores_and_generates_as_a_plain_pass_does(name, tmp_path, caplog):
    kind, options, reason = KINDS[name]
    model, scorer = saved(tmp_path, kind, options), load_scorer(tmp_path, device="cpu")
    said = [record.getMessage() for record in caplog.records if record.name.startswith("icl_bench")]
    assert (scorer.path, scorer.reason) == ("padded" if reason else "packed", reason)
    assert said == [f"Scoring in padded batches, without prefix sharing: {reason}."] * bool(reason)

    def logprobs(ids):
        return model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)

    def score(prompt, label):
        return logprobs(prompt + label[:-1])[range(len(prompt) - 1, len(prompt + label) - 1), label].sum().item()

    def answer(ids, left=3):
        token = int(logprobs(ids)[-1].argmax())
        return [token] if left == 1 or token == SIZES["eos_token_id"] else [token, *answer([*ids, token], left - 1)]

    expected = [[score(prompt, label) for label in LABELS] for prompt in PROMPTS]
    for scorer.budget.tokens in (7, 1024):
        np.testing.assert_allclose(scorer.score([Request(prompt, LABELS) for prompt in PROMPTS]), expected, atol=1e-3)
        assert scorer.complete(PROMPTS, 3) == list(map(answer, PROMPTS))
    np.testing.assert_allclose(
        scorer.score([Request(prompt, LABELS) for prompt in PROMPTS[2:]]), expected[2:], atol=1e-3
    )


@pytest.mark.parametrize("gradients", [False, True])
def test_our_gelu_is_that_of_transformers(gradients):
    values = torch.cat([torch.linspace(-12, 12, 2001), torch.tensor([-1e4, 1e4])])
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(TanhGelu()(values), NewGELUActivation()(values), atol=1e-6, rtol=1e-6)
