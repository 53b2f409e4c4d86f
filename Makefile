# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install
BY_FILE := --dist loadfile --no-loadscope-reorder
export ICL_BENCH_DATA_DIR ?= $(abspath $(wildcard ../shared/data))

.PHONY: install servers demo test test-quick test-lowest lint bench bench-advice bench-scale bench-serving bench-statistics
install: .venv/.core

# llama.cpp and Ollama for the tests and a benchmark, from conda-forge. Needs micromamba.
servers: $(BIN)/llama-server

demo: .venv/.core
	$(BIN)/icl-bench run -m experiment=demo_ordering
	$(BIN)/icl-bench run -m experiment=demo_break_even
	$(BIN)/icl-bench report

test: lint
	$(BIN)/python -m compileall -q icl_bench launchers # which each of the tests' many processes might do again
	OMP_NUM_THREADS=1 $(BIN)/pytest $(BY_FILE) -n 3 --durations=20 # three, as some wait for a server

# For use while working. tests/choosing.py says what it leaves out.
test-quick: .venv/.dev
	$(BIN)/ruff check .
	OMP_NUM_THREADS=1 $(BIN)/pytest $(BY_FILE) -n 2 --quick -rfE

# Each direct dependency at the lowest version that pyproject.toml allows, in an environment of its own.
test-lowest: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct -e .
	$(BIN)/uv pip freeze --quiet --python .venv/lowest --exclude-editable >.venv/lowest/versions.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest -c .venv/lowest/versions.txt -e '.[test]'
	OMP_NUM_THREADS=1 .venv/lowest/bin/pytest $(BY_FILE) -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/.bench
	$(BIN)/python -m benchmarks.scoring
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.generation
	$(BIN)/python -m benchmarks.setfit
	$(BIN)/python -m benchmarks.setfit --method strong_probe --labels 8 --per-class --seeds 5 --split official --datasets sst2 trec sst5 cr ag_news
	$(BIN)/python -m benchmarks.linear_probe
	$(BIN)/python -m benchmarks.prompt_probe --time --datasets subj
	$(BIN)/python -m benchmarks.distill
	$(BIN)/python -m benchmarks.racing --datasets
	$(BIN)/python -m benchmarks.groups
	$(BIN)/python -m benchmarks.mdl

bench-serving: .venv/.bench servers
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.replies $(ICL_BENCH_DATA_DIR)/answers/banking77.parquet

bench-statistics: .venv/.core
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.random_fields
	$(BIN)/python -m benchmarks.refining
	$(BIN)/python -m benchmarks.real_curves
	$(BIN)/python -m benchmarks.steep_curve
	$(BIN)/python -m benchmarks.forecast
	$(BIN)/python -m benchmarks.one_seed

bench-advice: .venv/.core
	$(BIN)/python -m benchmarks.advise
	$(BIN)/python -m benchmarks.near_duplicates
	$(BIN)/python -m benchmarks.review
	$(BIN)/python -m benchmarks.live_traffic
	$(BIN)/python -m benchmarks.shares
	$(BIN)/python -m benchmarks.several_labels
	$(BIN)/python -m benchmarks.labelling
	$(BIN)/python -m benchmarks.rare
	$(BIN)/python -m benchmarks.leads
	$(BIN)/python -m benchmarks.rounds
	$(BIN)/python -m benchmarks.descriptions
	$(BIN)/python -m benchmarks.strong_probe ablation
	$(BIN)/python -m benchmarks.strong_probe hard
	$(BIN)/python -m benchmarks.strong_probe student
	$(BIN)/python -m benchmarks.whole_texts --data-dir $(ICL_BENCH_DATA_DIR)
	$(BIN)/python -m benchmarks.answers --student
	$(BIN)/python -m benchmarks.answers --time --datasets banking77
	$(BIN)/python -m benchmarks.cascade
	$(BIN)/python -m benchmarks.first_figure

bench-scale: .venv/.core
	$(BIN)/python -m benchmarks.launching
	$(BIN)/python -m benchmarks.store
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.bill
	$(BIN)/python -m benchmarks.predict

$(BIN)/llama-server: | $(BIN)/pip
	micromamba create --yes --quiet --prefix $(abspath .venv/llama.cpp) -c conda-forge 'llama.cpp=9222=cpu*'
	micromamba create --yes --quiet --prefix $(abspath .venv/ollama) -c conda-forge 'ollama=0.24.0=cpu*'
	ln -sf ../ollama/bin/ollama ../llama.cpp/bin/llama-server $(BIN)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --quiet -c constraints.txt -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --quiet -c constraints.txt -e '.[$*]'
	touch $@ .venv/.core
