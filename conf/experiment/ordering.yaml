# @package _global_
# icl-bench run -m experiment=ordering
# The grid of the ordering paper's Tables 1, 2 and 6-11.
shots: 8
overflow: truncate
whole_texts: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: gpt2_large,gpt2_xl,opt_1_3b,opt_2_7b,opt_6_7b,opt_13b,gpt_j_6b,llama_7b,llama_13b
      dataset: sst2,sst5,cr,mr,financial_phrasebank,ag_news,trec,yahoo_topics,dbpedia,subj,tweet_offensive,tweet_irony,tweet_hate
      method: random_order,local_e,global_e,pdo_fewshot,pdo_u,pdo_up,oracle
      scoring: direct,pmi
      seed: range(5)
