import click

import leastloss as ll
from leastloss._cli import output


@click.command("examples")
@click.argument("folder", default="examples")
def command(folder: str) -> None:
    """Copy the manual's tables into a folder.

    FOLDER is "examples" by default. No file is overwritten.
    """
    output.deliver("\n".join(map(str, ll.write_examples(folder))), None)
