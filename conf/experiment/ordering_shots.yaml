# @package _global_
# icl-bench run -m experiment=ordering_shots
# The ordering paper's Figure 4: 4 to 12 shots on its five topic datasets. The report draws it as ordering-mean-by-shots.
overflow: truncate
whole_texts: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: llama_7b
      dataset: ag_news,trec,yahoo_topics,dbpedia,subj
      method: random_order,pdo_up
      scoring: direct,pmi
      shots: 4,6,8,10,12
      seed: range(5)
