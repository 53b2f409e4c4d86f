# @package _global_
# icl-bench run -m experiment=break_even_2025
# The follow-up study (Pecher, Srba and Bielikova, EMNLP 2025). docs/departures.md says what could be checked against
# it. Its ChatGPT model is retired: run another with model=openai model.name=NAME.
overflow: truncate
whole_texts: false
whole_replies: false
duplicates: exact
split: pooled
sampling: balanced
prompt: numbered
hydra:
  sweeper:
    params:
      dataset: sst2,cola,mrpc,boolq,ag_news,trec,snips,dbpedia
      train_size: 10,50,100,250,500,1000,2500,5000,10000,full
      seed: range(20)
    grids:
      fine_tuning:
        model: bert,roberta
        method: finetune
        method.group_size: 16
        seed: range(100)
      prompting:
        model: flan_t5_base,llama2_13b_chat_4bit,llama3_8b_4bit,mistral_7b_4bit,zephyr_7b_4bit
        method: prompting,icl
        method.max_tokens: 8
      instruction_tuning:
        model: flan_t5_base
        method: instruction_tune
        method.group_size: 16
        method.max_tokens: 8
      qlora:
        model: mistral_7b_4bit,zephyr_7b_4bit
        method: lora
        scoring: generate
        method.max_tokens: 8
