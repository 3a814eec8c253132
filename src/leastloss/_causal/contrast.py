"""A causal answer beside the observational one, with the reason that they differ."""

from dataclasses import dataclass
from typing import Any

from leastloss._causal.graph import ancestry, back_door_paths
from leastloss._causal.inference import ImpossibleEvidence
from leastloss._causal.network import CAVEAT, CausalAnswer, Network
from leastloss._display import words

_MOST_DRAWN_WHOLE = 40


@dataclass(frozen=True)
class Contrast:
    network: Network
    target: str
    given: dict[str, str]
    do: dict[str, str]
    answer: dict[str, float]
    observational: dict[str, float] | None  # With the set states seen instead, if they can be.
    paths: list[str]
    paths_are_all: bool

    @property
    def cut_arcs(self) -> list[tuple[str, str]]:
        return [edge for edge in self.network.edges if edge[1] in self.do]

    def graph(self) -> tuple[list[tuple[str, str]], list[str]]:
        """Of a large network, only the variables that can bear on the answer."""
        names = list(self.network.states)
        if len(names) > _MOST_DRAWN_WHOLE:
            names = ancestry(self.network._variables, [self.target, *self.given, *self.do])
        return [edge for edge in self.network.edges if edge[1] in names], names

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {
            "target": self.target,
            "given": self.given,
            "do": self.do,
            "distribution": dict(self.answer),
        }
        if self.do:
            seen = self.observational and dict(self.observational)
            described |= {
                "observational": seen,
                "back_door_paths": self.paths,
                "cut_arcs": self.cut_arcs,
            }
        return described | ({"assumption": CAVEAT} if isinstance(self.answer, CausalAnswer) else {})

    def __str__(self) -> str:
        def listed(settings: dict[str, str]) -> str:
            return ", ".join(f"{name}={state}" for name, state in settings.items())

        columns = {f"setting {listed(self.do)}" if self.do else "probability": self.answer}
        if self.observational:
            columns[f"seeing {listed(self.do)}"] = self.observational
        rows = [
            [self.target, *columns],
            *(
                [state, *(words.number(one[state]) for one in columns.values())]
                for state in self.answer
            ),
        ]
        lines = [f"Given {words.safe(listed(self.given))}:"] if self.given else []
        lines.append(words.aligned([list(map(words.safe, row)) for row in rows]))
        remarks = self._reasons() if self.do else []
        remarks += [CAVEAT] if isinstance(self.answer, CausalAnswer) else []
        return "\n".join([*lines, *[""] * bool(remarks), *map(words.safe, remarks)])

    def _reasons(self) -> list[str]:
        cut = (
            [f"Cut arcs: {', '.join(f'{parent} -> {child}' for parent, child in self.cut_arcs)}."]
            if self.cut_arcs
            else []
        )
        if self.observational is None:
            return [
                *cut,
                "Those states are never seen together, so there is no observational answer.",
            ]
        if self.paths:
            more = [] if self.paths_are_all else ["  and perhaps longer ones"]
            return [
                *cut,
                "Seeing also carries information along these back-door paths, which setting cuts:",
                *(f"  {path}" for path in self.paths),
                *more,
            ]
        if all(
            abs(self.answer[state] - share) < 1e-12 for state, share in self.observational.items()
        ):
            return [*cut, "No back-door path was found open, and seeing and setting agree."]
        return [*cut, "They differ because seeing also tells about the causes of what was seen."]


def contrasted(
    network: Network, target: str, given: dict[str, str], do: dict[str, str]
) -> Contrast:
    answer = network.query(target, given=given, do=do)
    try:
        observational = network.query(target, given=given | do) if do else None
    except ImpossibleEvidence:
        observational = None
    found = [
        back_door_paths(network._variables, cause, target, {*given, *do} - {cause})
        for cause in do
        if cause != target
    ]
    return Contrast(
        network,
        target,
        given,
        do,
        answer,
        observational,
        [path for paths, _ in found for path in paths],
        all(whole for _, whole in found),
    )
