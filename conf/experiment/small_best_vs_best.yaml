# @package _global_
# icl-bench run -m experiment=small_best_vs_best
# The strongest contenders of each side that a small CPU machine can afford, beside the paper's prompt.
test_size: 200
dev_size: 64
hydra:
  sweeper:
    params:
      dataset: sst2,trec,subj
      train_size: 16,64,256
      seed: range(3)
    grids:
      papers_prompt:
        model: flan_t5_base
        method: prompting
        whole_replies: false
      wordings: # whose scores the ensemble has computed anyway
        model: flan_t5_base
        method: prompting
        prompt: minimal,instruction,question,options,statement
        scoring: direct,batch
      general:
        model: flan_t5_base
        method: prompt_ensemble,best_prompt
        method.shot_counts: "[0]" # shots would treble the time
        method.max_rows: 48
      frozen:
        model: mpnet
        method: linear_probe,tfidf
      lora: # where no cheaper tuned method comes near the prompt
        dataset: sst2,trec
        model: flan_t5_base
        method: lora
        method.epochs: 1
        method.min_steps: 16
