import click

import leastloss as ll
from leastloss._cli import options, output
from leastloss._cli.options import option


@click.command("query")
@click.argument("network")
@click.argument("target")
@option("--given", multiple=True, metavar="X=x", help="A state that was seen. Repeatable.")
@option("--do", multiple=True, metavar="X=x", help="A state that is set from outside. Repeatable.")
@option("--graph", metavar="FILE", help="Draw the graph with the cut arcs marked, as .svg or .dot.")
@options.json_flag
def command(
    network: str,
    target: str,
    given: tuple[str, ...],
    do: tuple[str, ...],
    graph: str | None,
    as_json: bool,
) -> None:
    """Give a variable's distribution in a BIF network, when others are seen or set.

    \b
      leastloss query asia.bif dysp --do bronc=yes --given smoke=no
    """
    output.check_outputs([graph], [network])
    net = ll.Network.read(network)
    seen, fixed = _settings(given, net), _settings(do, net)
    contrast = net.contrast(target, given=seen, do=fixed)
    if graph is not None:
        form = "dot" if graph.lower().endswith((".dot", ".gv")) else "svg"
        output.deliver(contrast.show(form), graph)
    output.result(contrast, contrast.describe(), as_json)


def _settings(texts: tuple[str, ...], network: ll.Network) -> dict[str, str]:
    settings: dict[str, str] = {}
    for text in texts:
        # Names and states may themselves hold "=", as in CO2Report=>=7.5.
        cuts = [
            (text[:at].strip(), text[at + 1 :].strip())
            for at, letter in enumerate(text)
            if letter == "="
        ]
        if not cuts:
            raise ll.InputError(f"Write a state as VARIABLE=state; got {text!r}.")
        name, state = next((cut for cut in cuts if cut[0] in network.states), cuts[0])
        if settings.setdefault(name, state) != state:
            raise ll.InputError(f"{name!r} is given two different states.")
    return settings
