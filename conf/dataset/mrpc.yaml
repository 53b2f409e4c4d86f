# Dolan and Brockett 2005, as in GLUE.
defaults: [_hub, _self_]
name: mrpc
hub: nyu-mll/glue
config: mrpc
other: [validation]
text: [sentence1, sentence2]
classes: [not_equivalent, equivalent]
template: "Sentence Pair: {sentence1}; {sentence2}\nAnswer:"
words:
  not_equivalent: "No"
  equivalent: "Yes"
styles:
  instruction:
    instruction: Determine whether the Sentence Pair is semantically equivalent. Answer using either Yes or No.
