# icl-bench run dataset=file dataset.path=tickets.csv dataset.text=body dataset.label=category
_target_: icl_bench.data.file_dataset.FileDataset
path: null
test_path: null
unlabelled_path: null # further texts to learn from, with no label
text: text # a column, or a list of columns
label: label # a column, or a list of columns with a yes or no for each label
group: null # rows with the same value stay on one side of the split
answer: null # the column of a large model's stored answers
answer_confidence: null # the column of its confidence in each, from 0 to 1
name: null # null: the file's name
instruction: null
template: null
words: null
descriptions: null # a YAML or CSV file with a name and a sentence for each class
system: null
label_name: null # what the label tells of a text, as "sentiment"; null: "category"
hypotheses: null # for nli, by class name
styles: {} # wordings by name
encoding: utf-8-sig
delimiter: null
sheet: null
header: null # false: there is none, and columns are named by number, from 1
quote: null # a character, or none
clean: null # whether to remove HTML markup and the boilerplate that most texts share; null: unless they help
where: null # only rows with these values, as {answer: accept}
missing: null # the labels that mark rows with no label, as [NA]; []: every label is a class
none: null # the label of rows that are of no class
fill_down: null # true: an empty label cell has the label above it
order: null # the classes from lowest to highest, as [poor, fair, good], where they are no numbers
bins: null # where to cut scores into classes, as [2.5, 3.5]
labels: null # one: every cell names one class, even if it looks like a list or a score; several: a row has any number
separator: null # between the labels of a cell; null: | ; # , or a line break, as the file shows
empty: null # with several labels a row, what an empty cell means: none (no class) or unlabelled
# In place of path: a hub dataset and its splits.
hub: null
config: null
revision: null
train: train
test: null
