"""Causal queries, against enumeration and reference answers."""

import itertools
import json
import math

import numpy as np
import pytest

import leastloss as ll
from leastloss._causal import inference


def bif(states, parents, tables):
    lines = [
        f"variable {name} {{ type discrete [ {len(own)} ] {{ {', '.join(own)} }}; }}"
        for name, own in states.items()
    ]
    for name in states:
        lines.append(
            f"probability ( {name} {'| ' * bool(parents[name])}{', '.join(parents[name])} ) {{"
        )
        lines += [
            f"{'(' + ', '.join(key) + ')' if key else 'table'} {', '.join(map(repr, row))};"
            for key, row in tables[name].items()
        ]
        lines.append("}")
    return "\n".join(lines)


def random_network(rng):
    states, parents, tables = {}, {}, {}
    for name in "ABCDEFG"[: rng.integers(2, 8)]:
        parents[name] = [other for other in states if rng.random() < 0.45]
        states[name] = ["<5", "Asy/Patch", "None"][: rng.integers(2, 4)]
        tables[name] = {}
        for key in itertools.product(*(states[one] for one in parents[name])):
            row = rng.random(len(states[name])) * (rng.random(len(states[name])) > 0.2)
            row[rng.integers(len(row))] += 0.1
            tables[name][key] = (row / row.sum()).tolist()
    return states, parents, tables


def enumerated(states, parents, tables, target, given, do):
    totals = dict.fromkeys(states[target], 0.0)
    for values in itertools.product(*states.values()):
        world = dict(zip(states, values, strict=True))
        if all(world[name] == state for name, state in (*given.items(), *do.items())):
            rows = {
                name: tables[name][tuple(world[one] for one in parents[name])]
                for name in states
                if name not in do
            }
            totals[world[target]] += math.prod(
                row[states[name].index(world[name])] for name, row in rows.items()
            )
    total = sum(totals.values())
    return {state: share / total for state, share in totals.items()} if total else None


@pytest.fixture
def network_of(tmp_path):
    def network_of(text):
        (tmp_path / "net.bif").write_text(text)
        return ll.Network.read(tmp_path / "net.bif")

    return network_of


@pytest.mark.parametrize("seed", range(60))
def test_queries_match_enumeration(seed, network_of, tmp_path, monkeypatch):
    if seed % 3:
        monkeypatch.setattr(inference, "_SMALL_PRODUCT", 0)
    if seed % 3 == 2:
        monkeypatch.setattr(inference, "_SAFELY_ABOVE_ZERO", math.inf)
    rng = np.random.default_rng(seed)
    states, parents, tables = random_network(rng)
    network = network_of(bif(states, parents, tables))
    for _ in range(8):
        target = str(rng.choice(list(states)))
        given, do = (
            {name: str(rng.choice(own)) for name, own in states.items() if rng.random() < 0.25}
            for _ in "ab"
        )
        expected = enumerated(states, parents, tables, target, given, do)
        augmented = network
        for name in do:
            augmented = augmented.augment(name)
        augmented.write(tmp_path / "augmented.bif")
        augmented = ll.Network.read(tmp_path / "augmented.bif")
        decisions = {f"F_{name}": state for name, state in do.items()}
        for one, options in (
            (network, {"given": given, "do": do}),
            (network.intervene(do), {"given": given}),
            (augmented, {"given": given | decisions}),
        ):
            if expected is None:
                with pytest.raises(ll.InputError, match="impossible"):
                    one.query(target, **options)
            else:
                assert one.query(target, **options) == pytest.approx(expected, abs=1e-12)
        if seen := enumerated(states, parents, tables, target, do, {}):
            assert augmented.query(
                target, given=do | dict.fromkeys(decisions, "idle")
            ) == pytest.approx(seen, abs=1e-12)
            assert augmented.query(target, given=do) == pytest.approx(seen, abs=1e-12)


@pytest.mark.long
def test_reference_queries_before_and_after_a_round_trip(reference_data, tmp_path):
    queries = json.loads((reference_data / "networks" / "queries.json").read_text())
    assert len(queries) == 64
    for name, group in itertools.groupby(queries, lambda query: query["network"]):
        network = ll.Network.read(reference_data / "networks" / f"{name}.bif")
        network.write(tmp_path / "copy.bif")
        copy = ll.Network.read(tmp_path / "copy.bif")
        assert (copy.states, copy.edges) == (network.states, network.edges)
        for query in group:
            answer = network.query(query["target"], given=query["given"], do=query["do"])
            assert answer == pytest.approx(query["distribution"], rel=0, abs=1e-12)
            assert copy.query(query["target"], given=query["given"], do=query["do"]) == answer


def binary(parents, row):
    states = dict.fromkeys(parents, ("a", "b"))
    return bif(
        states,
        parents,
        {
            name: {key: row(key) for key in itertools.product("ab", repeat=len(own))}
            for name, own in parents.items()
        },
    )


def test_evidence_on_hundreds_of_variables_does_not_underflow(network_of):
    parents = {"C": []} | {f"E{at}": ["C"] for at in range(801)}
    network = network_of(
        binary(
            parents,
            lambda key: {(): [0.5, 0.5], ("a",): [0.999, 0.001], ("b",): [0.001, 0.999]}[key],
        )
    )
    assert network.query("C", given={f"E{at}": "ab"[at > 400] for at in range(801)})[
        "a"
    ] == pytest.approx(0.999, abs=1e-9)


@pytest.mark.parametrize("side", [9, 36])
def test_a_grid_is_answered_or_refused_before_allocating(network_of, side):
    parents = {
        f"N{i}_{j}": [f"N{i - 1}_{j}"] * (i > 0) + [f"N{i}_{j - 1}"] * (j > 0)
        for i in range(side)
        for j in range(side)
    }
    network = network_of(binary(parents, lambda key: [0.25, 0.75]))
    if side == 9:
        assert network.query("N8_8")["a"] == pytest.approx(0.25)
    else:
        with pytest.raises(ll.InputError, match=r"too large.*1 GiB"):
            network.query("N35_35")


SMALL = binary({"A": [], "B": ["A"]}, lambda key: [0.25, 0.75])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (binary({"A": ["B"], "B": ["A"]}, lambda key: [0.5, 0.5]), "cycle: . -> . -> ."),
        (SMALL.replace("(b) 0.25", "(b) 0.35"), "line 8: .* sum to 1.1"),
        (SMALL.replace("(b) 0.25, 0.75;", ""), "line 6: .*no probabilities for"),
        (SMALL.replace("(b)", "(c)"), "line 8: 'A' has no state 'c'"),
        (SMALL.replace("table 0.25,", "table x,"), "line 4: expected a number"),
        (SMALL[:-1], "end of the file"),
        ("", "line 1"),
    ],
    ids=range(7),
)
def test_malformed_files(network_of, text, message):
    with pytest.raises(ll.InputError, match=message):
        network_of(text)


def test_flat_tables_defaults_and_comments(network_of):
    head = SMALL[: SMALL.index("probability ( B")]
    for body in (
        'probability ("B" "A") { /* x */ table 0.6 0.1 0.4 0.9 ; }',
        "probability (B | A) { default 0.1, 0.9; // x\n (a) 0.6, 0.4; }",
    ):
        assert [
            network_of(head + body).query("B", given={"A": state})["a"] for state in "ab"
        ] == pytest.approx([0.6, 0.1])


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_file_is_read_or_refused(seed, network_of):
    rng = np.random.default_rng(seed)
    text, refused = bif(*random_network(rng)), 0
    for _ in range(100):
        at = rng.integers(len(text))
        damaged = (
            text[:at]
            + str(rng.choice([*'{}()[];,|"/*-9e \n', "", "table", "1e999", "/*"]))
            + text[at + rng.integers(4) :]
        )
        try:
            network = network_of(damaged)
            assert sum(network.query(next(iter(network.states))).values()) == pytest.approx(1)
        except ll.InputError as error:
            assert "line" in str(error) or "cycle" in str(error)
            refused += 1
    assert refused > 30


def test_unknown_names_get_a_suggestion(network_of):
    network = network_of(SMALL.replace("A", "smoke"))
    with pytest.raises(ll.InputError, match="Did you mean 'smoke'"):
        network.query("smok")
    with pytest.raises(ll.InputError, match="Did you mean 'a'"):
        network.query("B", do={"smoke": "A"})


def test_tables_from_data(tmp_path):
    table = {"a b": ["x, 1", "x, 1", 'y"', None], "b": [0, 1, 1, 0], "c": list("uuvv")}
    edges = [("a b", "c"), ("b", "c")]
    network = ll.Network.fit(table, edges)
    assert network.log_likelihood == pytest.approx(2 * math.log(2 / 3 * 2 / 3 / 3))
    assert "Left out 1 row" in network.notes[0]
    assert '(a b=y", b=0)' in network.notes[1]
    network.write(tmp_path / "net.bif")
    assert ll.Network.read(tmp_path / "net.bif").states == network.states
    assert ll.Network.fit(table, edges, smoothing=1).query("b") == pytest.approx(
        {"0": 0.4, "1": 0.6}
    )
    assert "assumes" in repr(network.query("c", do={"b": 1}))


def test_a_written_network_opens_in_pyagrum_and_keeps_its_names(tmp_path):
    import gzip

    import pyagrum

    ages = ["40+", "<40", "1.5", "1e5", "é", "e", "table", "東京", "京都", "a b", "a_b"]
    table = {"âge (y)": ages * 2, "type": ["no", "yes"] * 11}
    network = ll.Network.fit(table, [("âge (y)", "type")], smoothing=1).augment("type")
    (note,) = network.write(tmp_path / "n.bif")
    assert "'40+' as 40_plus" in note
    assert pyagrum.loadBN(str(tmp_path / "n.bif")).size() == 3
    (tmp_path / "n.bif.gz").write_bytes(gzip.compress((tmp_path / "n.bif").read_bytes()))
    again = ll.Network.read(tmp_path / "n.bif.gz")
    assert (again.states, again.edges) == (network.states, network.edges)
    assert again.query("type") == pytest.approx(network.query("type"))
