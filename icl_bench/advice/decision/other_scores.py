"""The best contender's scores by other metrics than macro-F1."""

from icl_bench.advice.contenders.held_out import HeldOut


def other_scores(result: HeldOut) -> str:
    scores = result.scores
    if "f1_micro" in scores:
        return (
            "A row is right only if all of its labels are. Its micro-F1, in which every label of every row counts the "
            f"same, is {100 * scores['f1_micro']:.1f}."
        )
    line = f"Its Matthews correlation (MCC) is {scores['mcc']:z.2f}, where guessing gives 0 and no error 1."
    if "mae" in scores:
        line += (
            f" If the classes are a scale, as ratings are, an answer is off by {scores['mae']:.2f} on average (MAE), "
            f"and its quadratic weighted kappa is {scores['kappa']:z.2f}."
        )
    return line
