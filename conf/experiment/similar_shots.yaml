# @package _global_
# icl-bench run -m experiment=similar_shots
# The break-even paper's Figure 3: each query's nearest shots against random ones. The report draws it as similar-shots.
overflow: truncate
whole_texts: false
whole_replies: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: flan_t5_base
      dataset: sst2
      method: icl,icl_similar
      train_size: 10,50,100,250,500,1000,2500,5000,10000,full
      seed: range(100)
