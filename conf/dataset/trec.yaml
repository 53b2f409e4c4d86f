# Li and Roth 2002; Voorhees and Tice 2000. The main branch is a script, which datasets no longer runs.
defaults: [_hub, _self_]
name: trec
hub: CogComp/trec
revision: refs/convert/parquet
label: coarse_label
classes: [ABBR, ENTY, DESC, HUM, LOC, NUM]
template: "Question: {text}\nType:"
words:
  ABBR: expression
  ENTY: entity
  DESC: description
  HUM: human
  LOC: location
  NUM: number
balanced: true # as the ordering paper's Table 4 has it
