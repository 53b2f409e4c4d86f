"""The names that the papers give to models, datasets and methods. Any other name is shown as it is."""

from collections.abc import Mapping

METHODS = {
    "answer_probe": "answer probe",
    "best_prompt": "best prompt",
    "cascade": "cascade",
    "cond_acc": "CondAcc",
    "distill": "distillation",
    "finetune": "fine-tuning",
    "global_e": "GlobalE",
    "icl": "ICL",
    "icl_similar": "ICL with similar shots",
    "instruction_tune": "instruction-tuning",
    "instruction_tune_icl": "instruction-tuning with ICL",
    "linear_probe": "linear probe",
    "local_e": "LocalE",
    "lora": "LoRA",
    "majority": "Majority class",
    "nli": "entailment",
    "oracle": "Oracle",
    "pdo_fewshot": "PDO (FewShot)",
    "pdo_u": "PDO (FewShotU)",
    "pdo_up": "PDO (FewShotUP)",
    "prompt_ensemble": "prompt ensemble",
    "prompt_probe": "prompt probe",
    "random_order": "Random",
    "setfit": "SetFit",
    "stored_answers": "stored answers",
    "strong_probe": "strong probe",
    "tfidf": "TF-IDF",
}
MODELS = {
    "bart_large_mnli": "BART-large-MNLI",
    "bert": "BERT",
    "distilbert": "DistilBERT",
    "distilgpt2": "DistilGPT2",
    "flan_t5_base": "Flan-T5-base",
    "flan_t5_large": "Flan-T5-large",
    "flan_t5_small": "Flan-T5-small",
    "gemma3_12b": "Gemma-3-12B",
    "gpt2": "GPT-2",
    "gpt2_large": "GPT-2-large",
    "gpt2_xl": "GPT-2-xl",
    "gpt_j_6b": "GPT-J-6B",
    "llama2_13b_chat_4bit": "LLaMA-2-13B",
    "llama3_1_8b": "LLaMA-3.1-8B",
    "llama3_8b_4bit": "LLaMA-3-8B",
    "llama_13b": "LLaMA-13B",
    "llama_7b": "LLaMA-7B",
    "minilm": "MiniLM",
    "ministral_8b": "Ministral-8B",
    "mistral_7b_4bit": "Mistral-7B",
    "modernbert": "ModernBERT",
    "mpnet": "MPNet",
    "olmo3_7b": "OLMo-3-7B",
    "opt_13b": "OPT-13B",
    "opt_1_3b": "OPT-1.3B",
    "opt_2_7b": "OPT-2.7B",
    "opt_6_7b": "OPT-6.7B",
    "phi4_mini": "Phi-4-mini",
    "qwen3_30b_a3b": "Qwen3-30B-A3B",
    "qwen3_5_9b": "Qwen3.5-9B",
    "qwen3_8b": "Qwen3-8B",
    "roberta": "RoBERTa",
    "smollm2": "SmolLM2-135M",
    "smollm2_1_7b": "SmolLM2-1.7B",
    "zephyr_7b_4bit": "Zephyr-7B",
}
DATASETS = {
    "ag_news": "AG News",
    "boolq": "BoolQ",
    "cola": "CoLA",
    "cr": "CR",
    "dbpedia": "DBpedia",
    "financial_phrasebank": "Financial PhraseBank",
    "fomc": "FOMC",
    "github_issues": "GitHub issues",
    "mr": "MR",
    "mrpc": "MRPC",
    "snips": "SNIPS",
    "sst2": "SST-2",
    "sst5": "SST-5",
    "subj": "Subj",
    "trec": "TREC",
    "tweet_hate": "Tweet Hate",
    "tweet_irony": "Tweet Irony",
    "tweet_offensive": "Tweet Offensive",
    "yahoo_topics": "Yahoo Topics",
}
RULES = {
    "auto": "Auto",
    "batch": "Batch",
    "channel": "Channel",
    "contextual": "Contextual",
    "direct": "Direct",
    "generate": "Generate",
    "pmi": "PMI",
}


def display(name: str, names: dict[str, str]) -> str:
    """Of a name that may be followed by settings, as in `pdo_up (top=1)`."""
    stem = name.split(" ")[0].removesuffix(",")
    return names.get(stem, stem) + name[len(stem) :]


def method_title(row: Mapping[str, str]) -> str:
    """The model, if there is one, and the method, from a run's settings."""
    return f"{MODELS.get(row['model'], row['model'])} {METHODS.get(row['method'], row['method'])}".removeprefix("none ")
