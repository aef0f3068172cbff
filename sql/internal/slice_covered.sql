-- Two steps to put before those of slice.sql: the items that all the conditions shown cover.
shown as (
    select run, dataset, phenomenon, feature, list(distinct condition) as conditions
    from {source}
    group by all
),

covered as (
    select own.run, own.item_id
    from predictions as own
    inner join shown
        on own.run = shown.run and own.dataset = shown.dataset
            and own.phenomenon is not distinct from shown.phenomenon and own.feature is not distinct from shown.feature
    group by own.run, own.item_id
    having list_has_all(list(own.condition), any_value(shown.conditions))
),
