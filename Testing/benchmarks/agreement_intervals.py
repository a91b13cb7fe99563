"""How often the 95% intervals of `agree` hold the truth, in simulated cohorts.

python Testing/benchmarks/agreement_intervals.py
"""

import numpy as np

from CovidScreenLib.cohort.agreement import comparison as statistics

COHORTS = 400
SIZES = (10, 20, 50, 150)
GRADINGS = {
    "even grades, close readers": ([0.25] * 4, [1, 0.08, 0.005, 0]),
    "mostly mild, close readers": ([0.2, 0.6, 0.15, 0.05], [1, 0.08, 0.005, 0]),
    "mostly mild, loose readers": ([0.2, 0.6, 0.15, 0.05], [1, 0.3, 0.04, 0.01]),
    "even grades, rare gross errors": ([0.25] * 4, [1, 0.05, 0.02, 0.02]),
}
"""The first reader's share of each grade, and the odds that the second is 0, 1, 2 or 3 grades away."""
QUADRATIC = statistics.distances(4, 2)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def large_sample_interval(counts, kappa):
    """Of Fleiss, Cohen and Everitt (1969), as statistics packages give it."""
    shares = counts / counts.sum()
    rows, columns = shares.sum(1), shares.sum(0)
    by_chance = rows @ QUADRATIC @ columns
    slopes = (QUADRATIC - (1 - kappa) * np.add.outer(QUADRATIC @ columns, rows @ QUADRATIC)) / by_chance
    error = np.sqrt(np.cov(slopes.ravel(), aweights=shares.ravel(), ddof=0) / counts.sum())
    return kappa - 1.96 * error, kappa + 1.96 * error


def kappa_coverage(prevalence, odds, size, random):
    chances = np.array(odds)[statistics.distances(4, 1)]
    shares = chances / chances.sum(1, keepdims=True) * np.array(prevalence)[:, None]
    truth, held = statistics.kappa(1000 * shares, QUADRATIC).value, []
    for counts in random.multinomial(size, shares.ravel(), COHORTS).reshape(-1, 4, 4):
        if (ours := statistics.kappa(counts, QUADRATIC)).interval:
            held.append([holds(ours.interval, truth), holds(large_sample_interval(counts, ours.value), truth)])
    return "{:.0%} ({:.0%})".format(*np.mean(held, axis=0))


def percents(size, random):
    """Mostly mild, with errors that grow with the involvement."""
    involvement = 100 * random.beta(0.8, 3.5, (size, 1))
    return np.clip(involvement * [1, 1.1] + np.sqrt(involvement) * random.normal(size=(size, 2)), 0, 100)


def coverage_for_percents(size, random):
    def estimates(ratings):
        return statistics.intraclass_correlation(ratings), *statistics.bland_altman(ratings[:, 1] - ratings[:, 0])

    truths = [own.value for own in estimates(percents(200_000, random))]
    cohorts = [zip(estimates(percents(size, random)), truths, strict=True) for _ in range(COHORTS)]
    held = [[own.interval is None or holds(own.interval, truth) for own, truth in cohort] for cohort in cohorts]
    return " ".join(f"{share:.0%}" for share in np.mean(held, axis=0))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    print("Cases:", *SIZES, "\nQuadratic kappa; in brackets, the large-sample interval")
    for name, grading in GRADINGS.items():
        print(name, *(kappa_coverage(*grading, size, random) for size in SIZES), sep="\t")
    print("ICC, bias, lower and upper limit", *(coverage_for_percents(size, random) for size in SIZES), sep="\t")
