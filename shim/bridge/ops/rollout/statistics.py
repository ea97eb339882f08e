"""Fisher's exact test, and how an error rate is spent over repeated looks."""

from math import exp, lgamma


def fisher(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """The one-sided p-value for the first rate being higher. It is 1 if that rate is not higher at all."""
    if hits * other_total <= other_hits * total:
        return 1.0
    all_hits = hits + other_hits
    term = exp(
        _log_choose(total, hits)
        + _log_choose(other_total, other_hits)
        - _log_choose(total + other_total, all_hits)
    )
    tail = term
    for count in range(hits, min(total, all_hits)):
        term *= (total - count) * (all_hits - count) / ((count + 1) * (other_total - all_hits + count + 1))
        tail += term
        if term <= tail * 1e-12:
            break
    return min(tail, 1.0)


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def spent_at(look: int) -> float:
    """The part of an error rate that a look may use. From the first look on, for ever, they add up to 1."""
    return 10 / ((look + 9) * (look + 10))
