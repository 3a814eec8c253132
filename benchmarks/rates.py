"""Poisson regression beside glum, and trees under a deviance beside those under squared loss."""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

import leastloss as ll
from harness import Work, agree, data_folder, header, measure, row, speed_up, times
from held_out import table


def _policies(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{at}": rng.normal(size=rows) for at in range(columns)})
    rates = np.exp(frame.to_numpy() @ rng.normal(size=columns) / 7 - 1.5)
    years = rng.uniform(0.1, 1, rows)
    return frame.assign(years=years, y=rng.poisson(years * rates))


def _regression(is_ours: bool) -> Work:
    frame = _policies(1_000_000, 20)
    if is_ours:
        ll.fit(frame.head(1000), "y", ll.Linear(), exposure="years")
        return lambda: ll.fit(
            frame, "y", ll.Linear(), exposure="years"
        ), lambda model: model.certificate
    import glum

    x, offset = frame.drop(columns=["y", "years"]), np.log(frame["years"])
    peer = glum.GeneralizedLinearRegressor(family="poisson", alpha=0)
    return lambda: peer.fit(x, frame["y"], offset=offset), lambda fitted: mean_poisson_deviance(
        frame["y"], fitted.predict(x, offset=offset)
    )


def poisson_regression() -> None:
    """1,000,000 made-up rows of 20 columns. Ours includes the proof and the standard errors."""
    ours, theirs = measure(_regression, True), measure(_regression, False)
    agree(ours.value.loss, theirs.value, "poisson", 1e-6)
    header("leastloss", "glum", "speed-up", "proved")
    row(ours, theirs, speed_up(ours, theirs), "yes" if ours.value.optimal else "no")


def _counts(name: str) -> pd.DataFrame:
    if name == "made-up claims":
        return _policies(2000, 6).drop(columns="years")
    if name == "NMES1988":
        return table("AER", name, ("nvisits", "ovisits", "novisits")).rename(
            columns={"visits": "y"}
        )
    if name == "DoctorVisits":
        return table("AER", name, ()).rename(columns={"visits": "y"})
    return pd.read_csv(data_folder() / "trees" / f"{name}.csv.gz")


def _tree(name: str, loss: str | ll.Tweedie) -> Work:
    frame = _counts(name)
    return lambda: ll.fit(
        frame, "y", loss=loss, optimizer="exact", threads=1
    ), lambda model: model.certificate.optimal


def deviance_trees() -> None:
    """The time to prove depth 3, as a multiple of that under squared loss."""
    header("table", "squared", "poisson", "Tweedie 1.5")
    for name in ("NMES1988", "DoctorVisits", "made-up claims", "concrete", "fish", "qsar"):
        squared, *others = (
            measure(_tree, name, one) for one in ("squared", "poisson", ll.Tweedie(1.5))
        )
        row(
            name,
            squared,
            *(
                times(one.seconds / squared.seconds) + " (not proved)" * (not one.value)
                for one in others
            ),
        )


SECTIONS = (poisson_regression, deviance_trees)
