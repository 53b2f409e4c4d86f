# icl-bench run model=flan_t5_base method=distill train_size=0, where `model` is the teacher's.
_target_: icl_bench.methods.combined.distill.Distill
# The teacher is any general method, or answer_probe: a name, or as {name: best_prompt, max_rows: 64}.
teacher: null # null: answer_probe with dataset.answer, or else prompting
student: strong_probe # any specialised method, likewise
student_model: sentence-transformers/all-MiniLM-L6-v2 # a hub id or a folder
student_revision: null
pool_size: 1000 # the most texts that the teacher labels
teacher_train_size: null # the true labels that the teacher may read; null: all of train_size
