"""Fits `confidence` on some databases and tests it on the others: python -m benchmarks.confidence ROWS... [options]

ROWS are the `rows.jsonl` files of one model's runs, so no model is called. Without --fit, each database is tested
in turn on a fit to all the others. The weights at the end are fitted to the databases of --fit, or to all.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from assistant.harness.confidence.model import DEFAULT_WEIGHTS
from evolve.scoring.confidence import auroc_of, confidences, fit_confidence, scores_at, weights_for, with_queries
from evolve.scoring.intervals import Estimate
from evolve.scoring.outcomes import Outcome, read_outcomes


def shown(estimate: Estimate | None) -> str:
    return f"{estimate[0]:.3f} ({estimate[1][0]:.3f} to {estimate[1][1]:.3f})" if estimate else "none"


def report(fitted: Sequence[Outcome], tested: Sequence[Outcome], budgets: Sequence[float]) -> None:
    rows, names = with_queries(tested), ", ".join(sorted({row.database for row in tested}))
    scores = confidences(rows, weights_for(with_queries(fitted)))
    wrong = sum(not row.query_is_right for row in rows)
    print(f"\n{names}: {len(rows)} queries for {len({row.cluster for row in rows})} questions, {wrong} wrong")
    print(f"  AUROC with fitted weights  {shown(auroc_of(rows, scores))}")
    print(f"  AUROC with default weights {shown(auroc_of(rows, confidences(rows, DEFAULT_WEIGHTS)))}")
    for budget in budgets:
        fit = fit_confidence(fitted, budget)
        if fit.chosen is None:
            print(f"  budget {budget:.0%}: no threshold; the fitted questions keep {fit.least_budget:.1%} at best")
            continue
        met = scores_at(fit.chosen.unsure_below, rows, scores, tested)
        answered = f"{met.answered_rate or 0:.1%} answered"
        print(f"  budget {budget:.0%}: threshold {met.unsure_below:g}, {answered}, wrong {shown(met.wrong_rate)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", type=Path)
    parser.add_argument("--fit", nargs="+", metavar="DATABASE", help="fit on these, and test on all the others")
    parser.add_argument("--budget", nargs="+", type=float, default=[0.05, 0.1, 0.2], metavar="RATE")
    options = parser.parse_args()
    latest = {(row.database, row.question_id, row.caller): row for path in options.rows for row in read_outcomes(path)}
    outcomes = [replace(row, cluster=f"{row.database}/{row.cluster}") for row in latest.values()]
    databases = {row.database for row in with_queries(outcomes)}
    fitted = set(options.fit or databases)
    if len(databases) < 2 or (options.fit and not fitted < databases):
        parser.error(
            f"it needs one database to fit on and one to test on. The rows have signals for {sorted(databases)}"
        )

    def of(names: set[str]) -> list[Outcome]:
        return [row for row in outcomes if row.database in names]

    tests = [databases - fitted] if options.fit else [{name} for name in sorted(databases)]
    for tested in tests:
        report(of(databases - tested), of(tested), options.budget)

    rows = with_queries(of(set().union(*tests)))
    print(f"\n{'signal':<15}{'weight':>8}  AUROC alone, on the tested databases")
    for signal, weight in weights_for(with_queries(of(fitted))).items():
        alone = confidences(rows, {signal: 1 if signal == "agreement" else -1})
        print(f"{signal:<15}{weight:>8.2f}  {shown(auroc_of(rows, alone))}")


if __name__ == "__main__":
    main()
