# @package _global_
# icl-bench run -m experiment=small_break_even
# The SST-2 panel of the break-even paper's Figure 2, cut down for a small CPU machine.
test_size: 256
whole_texts: false
whole_replies: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: roberta,flan_t5_base
      dataset: sst2
      method: finetune,prompting,icl,instruction_tune
      train_size: 10,50,100,250,500
      seed: range(3)
