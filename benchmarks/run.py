"""Runs the headline benchmarks, or others: python benchmarks/run.py [all | SECTION ...]"""

import sys
import time
import warnings

import additive
import cards
import few_values
import growth
import held_out
import judging
import linear
import monotone
import networks
import rates
import reading
import scaling
import shortest_call
import survival
import survival_choice
import trees

SECTIONS = {
    section.__name__: section
    for module in (
        shortest_call,
        survival_choice,
        trees,
        few_values,
        linear,
        additive,
        cards,
        rates,
        survival,
        monotone,
        reading,
        networks,
        held_out,
        judging,
        growth,
        scaling,
    )
    for section in module.SECTIONS
}
# The README's figures.
_HEADLINES = (
    "shortest_call", "shortest_call_elsewhere", "scorecards", "depth3", "logistic_regression",
    "poisson_regression",
)  # fmt: skip

if __name__ == "__main__":
    names = list(SECTIONS) if sys.argv[1:] == ["all"] else sys.argv[1:] or list(_HEADLINES)
    if not set(names) <= set(SECTIONS):
        sys.exit(f"The sections are: {', '.join(SECTIONS)}.")
    warnings.simplefilter("ignore")  # The peers' would break up the tables.
    for name in names:
        print(f"\n### {name}\n\n{SECTIONS[name].__doc__}\n", flush=True)
        start = time.monotonic()
        SECTIONS[name]()
        print(f"\nThe section took {time.monotonic() - start:.0f} s.")
