# icl-bench run model=gpt2 dataset=sst2 method=pdo_up shots=8 seed=0
# docs/configuration.md describes every key. A null takes the method's default.
defaults:
  - _self_
  - model: gpt2
  - dataset: sample
  - method: pdo_up
  - experiment: null
  - override hydra/sweeper: grid
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

scoring: null # auto, direct, pmi, contextual, batch, channel or generate
shots: null
train_size: null # a number, or full
seed: 0
seeds: # of one source of randomness each; null: seed
  split: null
  labels: null
  shots: null
  order: null
  init: null
  batches: null
dev_size: 256
test_size: null # null: all test rows
split: null # official, pooled, stratified or folds
duplicates: near # the texts that stay on one side of a split: near, or exact as in the papers
sampling: null # balanced or natural
prompt: null # a wording: minimal, instruction, question, options, statement, or one of dataset.styles
chat_turns: false # give a chat model its shots as alternating turns
objective: null # the score that an optimising sweeper gets: validation (null) or test
overflow: error # error, drop_shots or truncate
whole_texts: true # false: a model reads only the start of a long text, as in the papers
whole_replies: true # false: a prompted model writes 4 tokens, which must begin with a label, as in the break-even paper
data_dir: null # null: ICL_BENCH_DATA_DIR, or else the hub
output_dir: outputs

hydra:
  # A single run is a sweep of one, so that the chosen launcher is used with or without -m.
  mode: MULTIRUN
  output_subdir: null
  job:
    name: icl-bench
    chdir: false
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: .
  callbacks:
    opening:
      _target_: icl_bench.sweep.command.Opening
  help:
    app_name: icl-bench run
