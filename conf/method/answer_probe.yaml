# icl-bench run dataset=file dataset.path=FILE dataset.answer=COLUMN method=answer_probe train_size=64
_target_: icl_bench.methods.combined.answer_probe.AnswerProbe
teacher: null # any general method; null: stored_answers with dataset.answer, or else prompting, on `model`
student: strong_probe # the probe: any specialised method, as a name or as {name: linear_probe, c: 3}
student_model: sentence-transformers/all-MiniLM-L6-v2 # a hub id or a folder
student_revision: null
