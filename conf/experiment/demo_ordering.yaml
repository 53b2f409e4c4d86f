# @package _global_
# icl-bench run -m experiment=demo_ordering
# The first half of `make demo`.
shots: 4
dev_size: 40
test_size: 60
method:
  orderings: 12
  top: 3
hydra:
  sweeper:
    params:
      model: distilgpt2
      dataset: sample
      method: random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle
      scoring: direct,pmi
      seed: range(3)
