# The keys of every dataset with numbered classes and named splits.
_target_: icl_bench.data.hub_dataset.HubDataset
name: ??? # also the folder in data_dir
hub: ???
config: null
revision: null
train: train
test: test
other: []
text: text
label: label
classes: ??? # in the order of the label numbers
instruction: null
template: null
words: null # by class name; null: the names themselves
descriptions: null # a YAML or CSV file with a name and a sentence for each class
order: null # the classes from lowest to highest, where their names do not tell
balanced: null
epochs: null # of finetune, where method.epochs is null
system: null
label_name: null # what the label tells of a text, as "sentiment"; null: "category"
hypotheses: null # for nli, by class name
styles: {} # wordings by name
