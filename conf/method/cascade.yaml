# icl-bench run dataset=file dataset.path=FILE dataset.answer=COLUMN method=cascade
_target_: icl_bench.methods.combined.cascade.Cascade
teacher: null # the large model, as any general method; null: stored_answers with dataset.answer, or else prompting
student: {name: linear_probe, c: 3} # any specialised method: a name, or with keys of its own
student_model: sentence-transformers/all-MiniLM-L6-v2 # a hub id or a folder
student_revision: null
tolerance: 0.01 # how far the accuracy may fall below the large model's: one point
risk: 0.05 # the probability that it falls further
pool_size: 3000 # the most texts, besides the labelled ones, that the large model answers for the student
