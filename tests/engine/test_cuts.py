"""Every kind of model counts the texts that it cuts, in its own tokens, whether or not its answers are cached."""

import pytest

from icl_bench.engine.cuts import count_too_long, counting_cuts, note_cuts
from icl_bench.engine.embedding import Embedder, embed
from icl_bench.engine.entailment import Entailment
from icl_bench.engine.models.local_model import LocalModel

# With [CLS] and [SEP]: 16 tokens, 17, 17 in few characters, 16 in many, and 3.
TEXTS = ["a " * 14, "a " * 15, "中" * 15, "information " * 14, "a"]


def test_an_encoder_counts_tokens_and_not_characters(tiny, tmp_path):
    spec = LocalModel(tiny("bert"), context=16).resolve()
    (embedder := Embedder(spec, tmp_path)).whole = False
    for read in (embedder, embedder, lambda texts: embed(embedder.model, texts)):
        with counting_cuts() as cuts:
            read(TEXTS)
        assert list(cuts.texts["bert", 16].values()) == [False, True, True, False, False]
        assert cuts.lines() == ["2 of 5 texts were cut to fit the 16 tokens that bert reads."]
    assert count_too_long(spec, TEXTS, 16) == 2


@pytest.mark.parametrize(("hypotheses", "cut"), [(["b", "c"], 2), (["b", "c d"], 4)])
def test_a_premise_is_cut_if_it_does_not_fit_beside_the_longest_hypothesis(tiny, tmp_path, hypotheses, cut):
    import transformers

    transformers.AutoModelForSequenceClassification.from_pretrained(tiny("bert")).save_pretrained(tmp_path / "nli")
    transformers.AutoTokenizer.from_pretrained(tiny("bert")).save_pretrained(tmp_path / "nli")
    spec = LocalModel(str(tmp_path / "nli"), context=18, entailment=0).resolve()
    for _ in range(2):
        with counting_cuts() as cuts:
            Entailment(spec, tmp_path).logits(TEXTS, hypotheses)
        assert cuts.counts() == {("nli", 18): cut}


def test_if_nobody_counts_the_user_is_told(capsys):
    note_cuts("owner/teller", 8, ["a", "b"], [True, False])
    assert capsys.readouterr().err == "1 of 2 texts was cut to fit the 8 tokens that teller reads.\n"
