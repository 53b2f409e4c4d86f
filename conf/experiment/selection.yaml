# @package _global_
# icl-bench run -m experiment=selection
# The grid of the ordering paper's Table 3: example selection.
shots: 8
overflow: truncate
whole_texts: false
duplicates: exact
method:
  candidates: sets
  orderings: 120
  top: 20
hydra:
  sweeper:
    params:
      model: opt_13b,llama_13b
      dataset: sst2,sst5,cr,mr,financial_phrasebank,ag_news,trec,yahoo_topics,dbpedia,subj,tweet_offensive,tweet_irony,tweet_hate
      method: random_order,pdo_fewshot,pdo_u,pdo_up,cond_acc,oracle
      scoring: direct,pmi
      seed: range(5)
