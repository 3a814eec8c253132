"""Causal queries beside pyAgrum, on the reference networks."""

import json
import statistics
import sys
import timeit
from functools import partial
from typing import Any

import leastloss as ll
from harness import data_folder, header, row, seconds, times


def _pyagrum_network(network: ll.Network) -> Any:
    """Given the tables directly, since its BIF reader rounds to float32."""
    import pyagrum

    result = pyagrum.BayesNet()
    for name, states in network.states.items():
        result.add(pyagrum.LabelizedVariable(name, "", list(states)))
    for name, variable in network._variables.items():
        for parent in reversed(variable.parents):
            result.addArc(parent, name)
        result.cpt(name).fillWith(variable.table.ravel().tolist())
    return result


def _pyagrum_query(network: Any, target: str, given: dict[str, str]) -> list[float]:
    import pyagrum

    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(1)
    engine.setEvidence(given)
    engine.addTarget(target)
    return engine.posterior(target).tolist()


def networks() -> None:
    """The 64 reference queries. pyAgrum is handed the network with its arcs already cut."""
    folder, ours, theirs = data_folder() / "networks", [], []
    for query in json.loads((folder / "queries.json").read_text()):
        network = ll.Network.read(folder / f"{query['network']}.bif")
        cut = _pyagrum_network(network.intervene(query["do"]))
        own = partial(network.query, query["target"], given=query["given"], do=query["do"])
        peer = partial(_pyagrum_query, cut, query["target"], query["given"] | query["do"])
        if max(abs(a - b) for a, b in zip(own().values(), peer(), strict=True)) > 1e-12:
            sys.exit(f"The answers differ on {query}.")
        ours.append(min(timeit.repeat(own, number=1, repeat=15)))
        theirs.append(min(timeit.repeat(peer, number=1, repeat=15)))
    header("query", "leastloss", "pyAgrum", "speed-up")
    for name, pick in (("median", statistics.median), ("slowest", max)):
        row(name, seconds(pick(ours)), seconds(pick(theirs)), times(pick(theirs) / pick(ours)))


SECTIONS = (networks,)
