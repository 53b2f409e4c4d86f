# @package _global_
# icl-bench run -m experiment=small_ordering
# One column of the ordering paper's Table 6, cut down for a small CPU machine.
shots: 8
duplicates: exact
dev_size: 128
test_size: 128
hydra:
  sweeper:
    params:
      model: gpt2_large
      dataset: sst2
      method: random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle
      scoring: direct,pmi
      seed: range(3)
