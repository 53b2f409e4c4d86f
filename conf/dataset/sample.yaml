# 440 review sentences, model-written and model-labelled for this project. For demos, not for findings.
_target_: icl_bench.data.file_dataset.SampleDataset
name: sample
edition: null # 1 or 2; null: 2, unless the output folder has runs of 0.2.0 or earlier on it
instruction: null
template: null
words: null
descriptions: null
system: null
label_name: sentiment
hypotheses: null
styles:
  minimal:
    template: "Review: {text}\nSentiment:"
  instruction:
    instruction: Determine whether the Sentence has positive sentiment. Answer using either Yes or No.
    template: "Sentence: {text}\nAnswer:"
    words:
      negative: "No"
      positive: "Yes"
