# @package _global_
# icl-bench run -m experiment=tuning_schedules
# The break-even paper's Figure 4: four ways to spend steps on instruction-tuning. The report draws it as
# tuning-schedules. Sizes beyond a dataset are skipped.
overflow: truncate
whole_texts: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: flan_t5_base
      dataset: sst2,mrpc,boolq
      method: instruction_tune
      method.schedule: fixed,growing_batch,shrinking,epochs
      method.group_size: 16
      train_size: 10,50,100,250,500,1000,2500,5000,10000,full
      seed: range(100)
