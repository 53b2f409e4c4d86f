# icl-bench run dataset=file dataset.path=FILE dataset.answer=COLUMN method=stored_answers
_target_: icl_bench.methods.prompting.stored_answers.StoredAnswers
prompt_tokens: null # for costs: those of one call, besides the text and the reply; null: a list of the classes
