"""Rows from a mixed model with known effects, and a way to put them in a warehouse."""

import numpy as np
import polars as pl

EFFECTS = {"a": -0.6, "value[Plur]": 0.3, "log(distance)": -0.3, "a:value[Plur]": -0.2}
FIXED = "a * value + log(distance)"


def crossed_rows(n_rows, n_verbs, n_nouns, *, seed=0, slope_sd=0.4):
    """Return rows with `EFFECTS`, in which verbs and nouns are as unevenly common as in a text.

    RandomState's numbers never change, which the stored answers of lme4 need.
    """
    random = np.random.RandomState(seed)

    def words(n_kinds):
        weights = 1 / np.arange(1, n_kinds + 1)
        return random.choice(n_kinds, n_rows, p=weights / weights.sum())

    verbs = words(n_verbs)
    nouns = words(n_nouns)
    a = random.poisson(0.5, n_rows)
    plural = random.choice([-1, 1], n_rows)
    distance = 1 + a + random.poisson(3, n_rows)
    means = 2 + np.c_[a, plural, np.log(distance), a * plural] @ list(EFFECTS.values())
    means += random.normal(0, 0.7, n_verbs)[verbs] + random.normal(0, 0.5, n_nouns)[nouns]
    means += random.normal(0, slope_sd, n_verbs)[verbs] * a
    columns = {
        "y": means + random.normal(size=n_rows),
        "is_right": means + random.logistic(size=n_rows) > 0,
        "a": a,
        "value": np.where(plural > 0, "Plur", "Sing"),
        "kind": random.choice(["p", "q", "r"], n_rows),
        "distance": distance,
        "verb": verbs,
        "noun": nouns,
    }
    return pl.DataFrame(columns)


def store(warehouse, rows, name="mine"):
    """Make these rows a table of the user's own."""
    with warehouse.write() as connection:
        connection.register("given", rows.to_arrow())
        connection.execute(f"create or replace table {name} as from given")
        connection.unregister("given")
