# @package _global_
# icl-bench run -m experiment=demo_break_even
# The second half of `make demo`. A small encoder needs a higher learning rate than the paper's.
hydra:
  sweeper:
    params:
      model: flan_t5_small,minilm
      dataset: sample
      method: prompting,icl,finetune,tfidf,majority
      method.lr: 1e-4
      train_size: 10,50,200
      seed: range(3)
