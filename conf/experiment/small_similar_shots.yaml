# @package _global_
# icl-bench run -m experiment=small_similar_shots
# similar_shots, cut down for a small CPU machine.
overflow: truncate
whole_texts: false
whole_replies: false
duplicates: exact
test_size: 50
hydra:
  sweeper:
    params:
      model: flan_t5_base
      dataset: sst2
      method: icl,icl_similar
      train_size: 10,250,2500
      seed: range(3)
