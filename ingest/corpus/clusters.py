"""Clusters, the sets of items that are independent of each other.

Every interval, split and shuffle goes by them. An item's cluster is its frame, which is what
several stimuli were made from; or else its pair of twins; or else its sentence. A derived item
has its source's.
"""

from collections.abc import Collection

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.rows import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.datasets import Design, design_of, frame_sql, source_columns, store_design
from agreebase.derivations import Derivation, derived_from
from agreebase.records import TWIN_PAIR

SENTENCE_KEY = "('0x' || left(md5(text), 15))::bigint"
"""SQL for a number that copies of a sentence share, in any warehouse."""

_USUAL_FRAME_COLUMNS = ("frame", "item")
_FEWEST_FRAMES = 4
_OF_STRUCTURE = ("n_attractors", "n_interveners", "distance", "pattern", "controller", "attractor_")
"""How the names of our columns begin that a permuted item lacks."""
_GENERATED_FRAME = r"nullif(regexp_extract(source_id, '^(generated-\d+-\d+)[ab]$', 1), '')"
"""SQL for what the two ids of generated twins share."""


def relate_items(connection: DuckDBPyConnection, dataset: str) -> int:
    """Find a dataset's repeats, twins and clusters, in the caller's transaction.

    The datasets that are derived from it follow.

    Returns:
        How many of its items have a twin.
    """
    connection.execute(internal_sql("classify_items"), {"dataset": dataset})
    frame = frame_sql(connection, dataset)
    n_twins = _store_twins(connection, dataset, frame or _GENERATED_FRAME)
    _store_clusters(connection, dataset, frame or "null")
    for derivation in derived_from(connection, dataset):
        _follow_source(connection, derivation)
    return n_twins


def relate_derived_items(connection: DuckDBPyConnection, derivation: Derivation) -> None:
    """Find a derived dataset's repeats, and give it its source's clusters and design."""
    connection.execute(internal_sql("classify_items"), {"dataset": derivation.dataset})
    _follow_source(connection, derivation)


def _follow_source(connection: DuckDBPyConnection, derivation: Derivation) -> None:
    connection.execute(
        "update items set cluster_id = source.cluster_id, is_cue_first = source.is_cue_first "
        "from items as source where items.source_item_id = source.item_id and items.dataset = ?",
        [derivation.dataset],
    )
    design = design_of(connection, derivation.source)
    ours = connection.table("items").columns
    factors = design.factors
    if derivation.request.kind == "permuted":
        lost = [name for name in ours if name.startswith(_OF_STRUCTURE)]
        factors = tuple(name for name in factors if name not in lost)
    if derivation.request.kind == "mirror" and set(factors) - set(ours):
        # A twin has the cells of its source's row, which must not be pooled with those they fit.
        factors = tuple(dict.fromkeys([*factors, "is_mirrored"]))
    store_design(connection, derivation.dataset, design._replace(factors=factors))


def guessed_design(
    connection: DuckDBPyConnection, dataset: str, design: Design, pair_columns: Collection[str] = ()
) -> Design:
    """Return a dataset's design, with a guess at its frames unless those are declared.

    The guess is a column `frame`, or else `item`, whose levels repeat. A column of trial numbers is
    no such column: its levels share their sentences, and so merge into a few clusters. Failing
    those, it is one of the `pair_columns`, if a file has several good sentences under one level.
    """
    if design.declared_within is not None:
        return design
    columns = source_columns(connection, [dataset])
    factors = {name.lower().removeprefix("extra.") for name in design.factors}
    candidates = list(_USUAL_FRAME_COLUMNS)
    for name in {name.lower() for name in pair_columns}.intersection(columns):
        if _groups_sentences(connection, dataset, columns[name].as_text):
            candidates.append(name)
    for name in candidates:
        if name in columns and name not in factors:
            column = columns[name]
            if _has_frames(connection, dataset, column.typed(connection, [dataset]).as_typed):
                return Design(design.factors, column.name, is_guessed=True)
    return Design(design.factors)


def _groups_sentences(connection: DuckDBPyConnection, dataset: str, column: str) -> bool:
    """Return whether one value of the SQL expression `column` has several sentences of one file."""
    groups = fetch(
        connection,
        f"""
        select 1 from items
        inner join (select sentence_id, file_id, text from sentences) using (sentence_id)
        where dataset = ? group by file_id, {column} having count(distinct text) > 1 limit 1
        """,
        [dataset],
    )
    return not groups.is_empty()


def _has_frames(connection: DuckDBPyConnection, dataset: str, frame: str) -> bool:
    """Return whether enough values of the SQL expression `frame` repeat, and stay apart."""
    members = fetch(
        connection,
        f"""
        select {frame} as frame, {SENTENCE_KEY} as sentence
        from (
            select dataset, extra, sentence_id from items
            union all select dataset, extra, sentence_id from sentences
        )
        inner join (select sentence_id, text from sentences) using (sentence_id)
        where dataset = ? and frame is not null
        """,
        [dataset],
    )
    n_repeated = members.filter(pl.col("frame").is_duplicated())["frame"].n_unique()
    n_clusters = merged_frames(members)["cluster_id"].n_unique()
    return min(n_repeated, n_clusters) >= _FEWEST_FRAMES


def merged_frames(members: pl.DataFrame) -> pl.DataFrame:
    """Merge the frames that share a sentence into clusters.

    Args:
        members: A row for each sentence of each `frame`, with its `SENTENCE_KEY` as `sentence`.

    Returns:
        Each `frame` with its `cluster_id`. That is the cluster's lowest key, and so depends on its
        texts alone.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if members.is_empty():
        return members.select("frame", cluster_id="sentence")
    # Frames and sentences are the nodes of one graph, in which each row is an edge.
    frame_nodes = members["frame"].rank("dense").to_numpy()  # (rows,)
    sentence_nodes = members["sentence"].rank("dense").to_numpy() + frame_nodes.max()  # (rows,)
    n_nodes = int(sentence_nodes.max()) + 1
    weights = [True] * len(members)
    edges = coo_array((weights, (frame_nodes, sentence_nodes)), shape=(n_nodes, n_nodes))
    _, components = connected_components(edges, directed=False)  # (nodes,)
    lowest_key = pl.col("sentence").min().over(pl.Series(components[frame_nodes]))
    return members.select("frame", cluster_id=lowest_key).unique()


def _store_clusters(connection: DuckDBPyConnection, dataset: str, frame: str) -> None:
    """Set `cluster_id`, given SQL for an item's frame. An item of a suite is a frame too."""
    items = fetch(
        connection,
        f"""
        select item_id, cluster_id as earlier_id, {SENTENCE_KEY} as sentence, coalesce(
            'frame ' || ({frame})::varchar,
            case when benchmark_score = 'suite'
                then 'suite ' || extra['suite'] || ' ' || source_id end,
            case when twin_id is not null then 'twins ' || least(item_id, twin_id) end
        ) as frame
        from items inner join (select sentence_id, text from sentences) using (sentence_id)
        where dataset = ?
        """,
        [dataset],
    )
    if items["frame"].count():
        items = items.with_columns(pl.col("frame").fill_null(pl.col("sentence").cast(pl.String)))
        items = items.join(merged_frames(items), on="frame")
    else:
        items = items.with_columns(cluster_id="sentence")
    changed = items.filter(pl.col("cluster_id").ne_missing(pl.col("earlier_id")))
    _update_items(connection, changed, "cluster_id")


def _store_twins(connection: DuckDBPyConnection, dataset: str, frame: str) -> int:
    """Set `twin_id`, given SQL for an item's frame, and return how many items have one."""
    connection.execute(
        "update items set twin_id = null where dataset = ? and twin_id is not null", [dataset]
    )
    framed = fetch(connection, f"select count({frame}) from items where dataset = ?", [dataset])
    stated = {"dataset": dataset, "key": TWIN_PAIR}
    candidates = connection.execute(internal_sql("stated_twins"), stated).fetchall()
    if framed.item():
        sql = internal_sql("twin_candidates", frame=frame)
        candidates += connection.execute(sql, {"dataset": dataset}).fetchall()
    if not candidates:
        return 0
    twins: dict[int, int] = {}
    for one, other in candidates:
        if one not in twins and other not in twins:
            twins[one] = other
            twins[other] = one
    schema = {"item_id": pl.Int64, "twin_id": pl.Int64}
    _update_items(connection, pl.DataFrame(list(twins.items()), schema, orient="row"), "twin_id")
    return len(twins)


def _update_items(connection: DuckDBPyConnection, rows: pl.DataFrame, column: str) -> None:
    """Copy a column of these rows into `items`, by their `item_id`."""
    connection.register("updates", rows.select("item_id", column).to_arrow())
    connection.execute(
        f"update items set {column} = updates.{column} from updates "
        "where items.item_id = updates.item_id"
    )
    connection.unregister("updates")
