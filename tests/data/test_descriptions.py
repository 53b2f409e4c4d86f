"""Class descriptions: reading them, and what prompts, `nli` and the probes make of them."""

import numpy as np
import pytest
from helpers import records, write_rows

import icl_bench
from icl_bench.data.dataset import DataFolders
from icl_bench.data.descriptions import read_descriptions
from icl_bench.data.file_dataset import FileDataset
from icl_bench.errors import InputError

YAML = """
P2: {name: refund, description: They want their money back.}
no: >
  Anything else: ${home},
  {text} or {labels}.
007:
  name: café
  description: null
"""
READ = (
    {"label": "007", "name": "café", "description": ""},
    {"label": "no", "name": "", "description": "Anything else: ${home}, {text} or {labels}."},
    {"label": "P2", "name": "refund", "description": "They want their money back."},
)
CLASSES = ("007", "no", "P2")


def described(descriptions=READ, **keys):
    return FileDataset(text="text", label="label", descriptions=descriptions, **keys)


@pytest.fixture
def files(tmp_path):
    """The overrides for a file of 30 rows, and the path of its descriptions."""
    rows = [(f"text number {row}", CLASSES[row % 3]) for row in range(30)]
    (path := tmp_path / "classes.yaml").write_text(YAML, encoding="utf-8")
    return f"dataset=file dataset.path={write_rows(tmp_path / 'rows.csv', [('text', 'label'), *rows])}", path


def test_yaml_tables_and_maps_give_the_same_descriptions(files, tmp_path):
    rows = [list(entry.values()) for entry in reversed(READ)]
    table = write_rows(
        tmp_path / "a.csv", [["Our classes"], ["Class", "Name ", "DESCRIPTION"], *rows, [], ["```"]], delimiter=";"
    )
    mapped = {"no": READ[1]["description"], "007": {"name": "café"}, "P2": READ[2]}
    assert all(read_descriptions(given) == READ for given in (files[1], str(table), mapped, READ))
    assert described(files[1]).described_classes == CLASSES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yaml", "a: one\nb: two\na: three", "a key is repeated.* line 3"),
        ("a.yaml", "a: one\nA: two", "the class 'A' twice"),
        ("a.yaml", "a: {name: b}\nb: two", "the name 'b' twice"),
        ("a.yaml", "a: {title: one}", "'a' has the key 'title'"),
        ("a.yaml", "a: [one, two]", "the description of 'a' must be one text"),
        ("a.yaml", "a: one: two", "put quotes around"),
        ("a.yaml", "- a\n- b", "must give each class a sentence"),
        ("a.yaml", "", "must give each class a sentence"),
        ("a.yaml", "a: " + "x" * 1001, "the limit is 1,000"),
        ("a.csv", "label,description\n" + "".join(f"{at},a\n" for at in range(1001)), "1,001 classes"),
        ("a.csv", "label,meaning\na,one", "columns are: label, meaning. Descriptions are"),
        ("a.csv", "label,name,meaning\na,b,one", "the column 'meaning', and none named 'description'"),
        ("a.csv", "label,description\n,one", "'one' has no label"),
        ("a.csv", "label,description\na,one, two", "line 2: 3 cells"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_descriptions(tmp_path / name)


def test_prompts_use_the_names_and_open_with_the_sentences():
    glossary = "- no: Anything else: ${home}, {text} or {labels}.\n- refund: They want their money back."
    question, minimal = (described(label_name="team").wording(style, CLASSES) for style in ("question", "minimal"))
    assert question.prefix(()) + question.item(("A",)) == (
        f"What each team means:\n{glossary}\n\n"
        "Text: A\nQuestion: What is the team of this text: café, no or refund?\nAnswer:"
    )
    assert minimal.label_words == ("café", "no", "refund") and not minimal.instruction
    placed = described(template="{text}\n{descriptions}\nSo:", words={"007": "spy"}).wording("minimal", CLASSES)
    assert placed.item(("A",)) == f"A\n{glossary}\nSo:" and placed.label_words == ("spy", "no", "refund")


def test_their_content_is_in_the_ids_of_the_runs_that_read_it_and_their_path_is_not(plan, no_hub, files, tmp_path):
    data, path = files

    def ids(*more):
        lines = ["method=prompting,prompt_ensemble,prompt_probe model=flan_t5_base", "method=nli model=bart_large_mnli"]
        lines += ["method=linear_probe,setfit,tfidf model=minilm"]
        runs = (spec for line in lines for spec in plan(f"{data} {line}", *more).runs.values())
        return {spec.names["method"]: spec.id for spec in runs}

    first, moved = ids(f"dataset.descriptions={path}"), path.rename(tmp_path / "other.yml")
    assert ids(f"dataset.descriptions={moved}") == first
    moved.write_text(YAML.replace("money", "cash"), encoding="utf-8")
    edited = ids(f"dataset.descriptions={moved}")
    assert {name for name in first if edited[name] == first[name]} == {"setfit", "tfidf"} and len(first) == 7


def test_nli_asks_about_the_name_and_the_sentence(plan, no_hub, files):
    [spec] = plan(f"{files[0]} dataset.descriptions={files[1]} method=nli model=bart_large_mnli").runs.values()
    assert spec.method.hypotheses[::2] == (
        "The category of this text is café.",
        "The category of this text is refund: They want their money back.",
    )


def test_a_described_class_needs_no_row_but_a_misspelt_one_is_refused(tmp_path):
    path = write_rows(tmp_path / "a.csv", [("text", "label"), ("one", "1.0"), ("two", "c"), ("three", "c")])
    corpus = described({1: "A", "b": "B", "C": "C"}, path=str(path)).load(DataFolders(None, tmp_path))
    assert corpus.classes == ("1.0", "b", "c") and corpus.labels.tolist() == [0, 2, 2]
    with pytest.raises(InputError, match="describes cc, which no row has, and not c, which rows have"):
        described({1: "A", "cc": "C"}, path=str(path)).load(DataFolders(None, tmp_path))


@pytest.mark.parametrize("method", ["linear_probe", "prompt_probe"])
def test_a_probe_learns_from_them_alone_and_its_saved_model_keeps_them(cli, out, tiny, files, tmp_path, method):
    data, path = files
    model = tiny("bert") if method == "linear_probe" else f"{tiny('gpt2')} method.embedder={tiny('bert')}"
    line = f"run {data} dataset.descriptions={path} method={method} model.name={model} train_size=0 method.c=1e6"
    cli(line)
    [record] = records(out)
    path.unlink()
    saved = icl_bench.load(icl_bench.load(record["id"], output_dir=out).save(tmp_path / "model"))
    assert record["metrics"]["labels_used"] == 0
    run = record if method == "linear_probe" else saved.about["run"]  # an encoder's folder loads without its run
    assert run["config"]["dataset"]["descriptions"] == list(READ)
    np.testing.assert_array_equal(saved.predict(list(described().class_texts(CLASSES))), CLASSES)
