"""Every public name has a full docstring, and its example runs."""

import doctest
import inspect
import re

import pytest

import leastloss as ll
from leastloss import sklearn as estimators

PUBLIC = {name: getattr(module, name) for module in (ll, estimators) for name in module.__all__}
del PUBLIC["__version__"]


@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.long
def test_a_docstring_names_every_argument_and_its_example_is_right(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = PUBLIC[name]
    members = {key: getattr(found, key) for key in vars(found) if not key.startswith("_")}
    described = [one for one in members.values() if callable(one) or isinstance(one, property)]
    assert "Examples\n" in found.__doc__ and all(map(inspect.getdoc, described))
    if inspect.isfunction(found):
        for argument in inspect.signature(found).parameters:
            assert re.search(rf"(?m)^ +(\w+, )*{argument}(,| :|$)", found.__doc__), argument
    tests = doctest.DocTestFinder().find(found, name, globs={"ll": ll, name: found})
    assert not any(doctest.DocTestRunner(verbose=False).run(test).failed for test in tests)
