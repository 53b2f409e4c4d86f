# Shots for each query. A retriever and an order are each a name, or as {name: mdl, candidates: 5}.
_target_: icl_bench.methods.prompting.icl_similar.IclSimilar
retriever: embeddings # which examples: a config in retriever/
order: nearest_last # in which order: a config in order/
max_tokens: null # of a reply under scoring=generate; null: as many as it needs
embedder: sentence-transformers/all-MiniLM-L6-v2 # for the retrievers that use embeddings
embedder_revision: null
