# @package _global_
# icl-bench run -m experiment=small_ordering_shots
# ordering_shots, cut down for a small CPU machine. As in the paper, a sixth of the orderings is kept.
overflow: truncate
whole_texts: false
duplicates: exact
dev_size: 16
test_size: 32
method:
  orderings: 6
  top: 1
hydra:
  sweeper:
    params:
      model: gpt2
      dataset: ag_news,trec
      method: random_order,pdo_up
      scoring: direct,pmi
      shots: 4,8,12
      seed: range(3)
