# @package _global_
# icl-bench run -m experiment=break_even
# The grid of the break-even paper's Figure 2. Pairs of model and method that can't work are skipped, as are
# sizes beyond a dataset. The paper's ChatGPT model is retired: run another with model=openai model.name=NAME.
overflow: truncate
whole_texts: false
whole_replies: false
duplicates: exact
hydra:
  sweeper:
    params:
      model: bert,roberta,flan_t5_base,llama2_13b_chat_4bit
      dataset: sst2,mrpc,boolq
      method: finetune,prompting,icl,instruction_tune,instruction_tune_icl
      method.group_size: 16
      train_size: 10,50,100,250,500,1000,2500,5000,10000,full
      seed: range(100)
