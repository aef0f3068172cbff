-- One row is an item with attractors that the query attractor_effects_within_distance compares, among `items`.
(
    select run, item_id, items, attractors
    from (
        select *, unnest(case when n_attractors = 0 then ['1', '2+'] when n_attractors = 1 then ['1'] else ['2+'] end) as attractors
        from (
            select
                run, dataset, phenomenon, feature, item_id, cluster_id, value, n_attractors, agreebase_band(distance) as band,
                unnest(['all', case when is_recovered then 'recovered' else 'not recovered' end]) as items
            from unmasked
            where n_attractors is not null and distance is not null and is_correct is not null and not is_repeat
        )
    )
    window stratum as (partition by run, dataset, phenomenon, feature, items, attractors, value, band)
    qualify n_attractors > 0
        and min(cluster_id) filter (n_attractors > 0) over stratum < max(cluster_id) filter (n_attractors > 0) over stratum
        and min(cluster_id) filter (n_attractors = 0) over stratum < max(cluster_id) filter (n_attractors = 0) over stratum
)
