"""`write_examples`: the tables that the manual uses."""

from pathlib import Path

from leastloss import _native
from leastloss._errors import InputError
from leastloss._files import PathLike, read_bytes, write_atomically


def write_examples(folder: PathLike = "examples") -> list[Path]:
    """Copies the manual's tables and scripts into a folder, with a README that credits them.

    Parameters
    ----------
    folder : str or path, default "examples"
        It is made if need be. If it has another file of one of the names, nothing is written.

    Returns
    -------
    list of Path
        The files.

    Examples
    --------
    >>> files = ll.write_examples()
    >>> ll.fit("examples/penguins.csv", "species", ll.Tree(max_depth=1)).describe()["leaves"]
    2
    """
    # The build puts them beside the compiled module.
    shipped = sorted(Path(_native.__file__).with_name("example-files").glob("*.*"))
    contents = {Path(folder, one.name): read_bytes(one) for one in shipped}
    for path, content in contents.items():
        if path.exists() and read_bytes(path).splitlines() != content.splitlines():
            raise InputError(f"{path} is there already, and differs. Name another folder.")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for path, content in contents.items():
        if not path.exists():
            write_atomically(path, content)
    return list(contents)
