"""A prompt that must cut a text keeps both of its ends, and counts it."""

from helpers import records, write_rows
from hypothesis import given
from hypothesis import strategies as st

from icl_bench.engine.cuts import GAP, both_ends

ROWS = [[f"First{row}. {'word ' * (300 if row else 1)}Last{row}.", "ab"[row % 4 // 2]] for row in range(20)]


@given(st.text(max_size=60), st.integers(0, 70))
def test_both_ends_fit_the_limit(text, limit):
    short = both_ends(text, limit)
    assert len(short) <= limit
    if len(text) <= limit:
        assert short == text
    elif limit >= len(GAP) + 2:
        half = (len(short) - len(GAP)) // 2
        assert text.startswith(short[:half]) and text.endswith(short[-half:]) and len(short) >= limit - 1


def test_shots_and_queries_keep_both_ends_unless_the_papers_protocol_is_asked_for(cli, out, tiny, tmp_path):
    path = write_rows(tmp_path / "a.csv", [["text", "label"], *ROWS])
    line = f"model.name={tiny('gpt2')} model.context=200 dataset=file dataset.path={path} overflow=truncate"
    cli(f"run -m {line} method=icl shots=4 scoring=direct whole_texts=true,false")
    start, whole = sorted(records(out, details=True), key=lambda record: record["config"]["whole_texts"])
    assert whole["details"]["prompt"].count("Last") == 4 > start["details"]["prompt"].count("Last")
    assert whole["details"]["prompt"].count("First") == 4 and GAP in whole["details"]["prompt"]
    assert whole["metrics"]["truncated_share"] > 0 and "cut to fit" in whole["about"]["cuts"][0]
    assert whole["settings"] == start["settings"] | {"texts.id_version": 2}


def test_a_run_that_cuts_nothing_keeps_its_id(plan, tiny):
    line = f"-m model.name={tiny('gpt2')} method=icl overflow=truncate whole_texts=true,false"
    assert len(plan(line).runs) == 1 and len(plan(line, "model.context=100").runs) == 2


def test_a_prompt_names_the_emoji_that_its_model_has_no_token_for(plan, tiny, tmp_path):
    path = write_rows(
        tmp_path / "a.csv", [["text", "label"], *([f"Naïve {row} 💔", "ab"[row % 2]] for row in range(20))]
    )

    def prompts(kind):
        found = plan(
            f"-m model.name={tiny(kind)} method=prompting dataset=file dataset.path={path} whole_texts=true,false"
        )
        return [spec.method.first_prompt(spec.task(found.corpora))[0] for spec in found.runs.values()]

    (whole, start), [seen] = prompts("t5"), prompts("gpt2")
    assert whole == start.replace("💔", " broken heart ") != start and "💔" in seen
