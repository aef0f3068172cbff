-- Once some items have had their first scores in a run: marks the run's interventions on the studies of those items.
update intervention_scores
set is_stale = true
where run = $run and not is_stale and item_id in (
    select items.item_id
    from items
    semi join (
        select distinct dataset, phenomenon, feature
        from items
        where item_id in (select unnest($ids::bigint[])) and target_position is not null
            and (not needs_suffix or $run in (select run from runs where context = 'sentence'))
    ) as grown
        on items.dataset = grown.dataset
            and (items.phenomenon, items.feature) is not distinct from (grown.phenomenon, grown.feature)
)
