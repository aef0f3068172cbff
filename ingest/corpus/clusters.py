"""Clusters: the sets of items that are independent of each other. Every interval, split and shuffle goes by them."""

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.database.results import fetch
from agreebase.database.sqltext import internal_sql
from agreebase.designs import Design, frame_sql
from agreebase.source_columns import source_columns

SENTENCE_KEY = "('0x' || left(md5(text), 15))::bigint"
"""SQL for a number that copies of a sentence share, in any warehouse."""

_NAMES_OF_FRAMES = ("frame", "item")
_FEWEST_FRAMES = 4


def relate_items(connection: DuckDBPyConnection, dataset: str) -> int:
    """Find a dataset's repeats, twins and clusters, in the caller's transaction. Returns how many items have a twin."""
    connection.execute(internal_sql("classify_items"), {"dataset": dataset})
    frame = frame_sql(connection, dataset)
    n_twins = find_twins(connection, dataset, frame)
    _store_clusters(connection, dataset, frame)
    return n_twins


def guessed_design(connection: DuckDBPyConnection, dataset: str, design: Design) -> Design:
    """Unless its frames are declared, they are those of a column `frame`, or else `item`, whose levels repeat.

    A column of trial numbers is no such column: its levels share their sentences, and merge into a few clusters.
    """
    if design.declared_within is not None:
        return design
    columns = source_columns(connection, [dataset])
    factors = {name.lower().removeprefix("extra.") for name in design.factors}
    for column in (
        columns[name] for name in _NAMES_OF_FRAMES if name in columns and name not in factors
    ):
        members = fetch(
            connection,
            f"""
            select {column.typed(connection, [dataset]).as_typed} as frame, {SENTENCE_KEY} as sentence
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
        if min(n_repeated, merged_frames(members)["cluster_id"].n_unique()) >= _FEWEST_FRAMES:
            return Design(design.factors, column.name, is_guessed=True)
    return Design(design.factors)


def merged_frames(members: pl.DataFrame) -> pl.DataFrame:
    """Each `frame` with its `cluster_id`, from a row for each `sentence` key of each frame.

    Frames that share a sentence are one cluster. Its id is its lowest key, and so depends on its texts alone.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if members.is_empty():
        return members.select("frame", cluster_id="sentence")
    frames = members["frame"].rank("dense").to_numpy()
    sentences = members["sentence"].rank("dense").to_numpy() + frames.max()
    n_nodes = int(sentences.max()) + 1
    links = coo_array(([True] * len(members), (frames, sentences)), shape=(n_nodes, n_nodes))
    _, components = connected_components(links, directed=False)
    return members.select(
        "frame", cluster_id=pl.col("sentence").min().over(pl.Series(components[frames]))
    ).unique()


def _store_clusters(connection: DuckDBPyConnection, dataset: str, frame: str | None) -> None:
    items = fetch(
        connection,
        f"""
        select item_id, cluster_id as earlier_id, {SENTENCE_KEY} as sentence, coalesce(
            'frame ' || ({frame or "null"})::varchar,
            case when benchmark_score = 'suite' then 'suite ' || extra['suite'] || ' ' || source_id end,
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
    connection.register("clusters", changed.select("item_id", "cluster_id").to_arrow())
    connection.execute(
        "update items set cluster_id = clusters.cluster_id from clusters where items.item_id = clusters.item_id"
    )
    connection.unregister("clusters")


_GENERATED_FRAME = r"nullif(regexp_extract(source_id, '^(generated-\d+-\d+)[ab]$', 1), '')"


def find_twins(connection: DuckDBPyConnection, dataset: str, frame: str | None) -> int:
    """Set the dataset's `twin_id` within the caller's transaction, and return how many items have one.

    `frame` is SQL for an item's frame. With none, the frames are those of `generate --twins`.
    """
    frame = frame or _GENERATED_FRAME
    connection.execute(
        "update items set twin_id = null where dataset = ? and twin_id is not null", [dataset]
    )
    if not connection.execute(
        f"select count({frame}) from items where dataset = ?", [dataset]
    ).fetchall()[0][0]:
        return 0
    twins: dict[int, int] = {}
    for one, other in connection.execute(
        internal_sql("twin_candidates", frame=frame), {"dataset": dataset}
    ).fetchall():
        if one not in twins and other not in twins:
            twins |= {one: other, other: one}
    connection.register(
        "twins",
        pl.DataFrame(
            [list(twins), list(twins.values())], dict.fromkeys("ab", pl.Int64), orient="col"
        ).to_arrow(),
    )
    connection.execute("update items set twin_id = twins.b from twins where item_id = twins.a")
    connection.unregister("twins")
    return len(twins)
