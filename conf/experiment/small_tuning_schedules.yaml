# @package _global_
# icl-bench run -m experiment=small_tuning_schedules
# tuning_schedules, cut down for a small CPU machine: a fifth of the steps and epochs, at five times the learning rate.
overflow: truncate
whole_texts: false
duplicates: exact
test_size: 100
hydra:
  sweeper:
    params:
      model: flan_t5_small
      dataset: sst2
      method: instruction_tune
      method.schedule: fixed,growing_batch,shrinking,epochs
      method.steps: 30
      method.epochs: 1
      method.lr: 5e-5
      train_size: 10,500
      seed: range(3)
