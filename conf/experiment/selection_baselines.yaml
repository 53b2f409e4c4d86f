# @package _global_
# icl-bench run -m experiment=selection_baselines
# Ways of choosing and ordering examples, each at its defaults, beside PDO and a random order.
shots: 8
train_size: 3000
test_size: 256
split: official
sampling: natural
prompt: minimal
overflow: truncate
whole_texts: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: gpt2
      dataset: sst2,trec,cr,subj
      method: icl_similar
      scoring: direct,batch
      seed: range(5)
    grids:
      one_prompt: {method: "random_order,pdo_u,pdo_up"}
      retrievers: {method.retriever: "embeddings,bm25,mmr,balanced"}
      vote_k: {method.retriever: vote_k}
      few_labels: {train_size: 100} # as many as vote-k labels, but drawn at random
      orders: {method.order: "nearest_first,mdl,cone"}
      demo: {method.retriever: fixed, method.order: demo}
      channel: {method: icl, scoring: channel}
