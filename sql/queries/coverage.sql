-- What each run has done on each dataset: items, conditions, layers, probes, interventions, inspections and surprisal.
with by_condition as (
    select run, dataset, condition, count(*) as n
    from scores
    inner join items using (item_id)
    group by all
),

only_masked as (
    select run, dataset, count(*) as n_scored
    from agreebase_only_masked
    inner join items using (item_id)
    group by all
),

scored as (
    select
        run, dataset,
        sum(case when condition = 'none' then n else 0 end)::bigint + coalesce(max(only_masked.n_scored), 0) as n_scored,
        string_agg(condition, ',' order by condition) as conditions
    from by_condition
    left join only_masked using (run, dataset)
    group by run, dataset
),

left_out as (
    select run, dataset, count(*) as n_skipped
    from agreebase_skips
    where run is not null and condition is null and experiment is null
    group by all
),

by_word as (
    select run, dataset, count(distinct sentence_id) as n_with_surprisal
    from agreebase_word_scores
    inner join sentences using (sentence_id)
    group by all
),

stored as (
    select run, dataset, array_to_string(list_sort(list(distinct layer)), ',') as layers
    from (select distinct shard_id, dataset from activation_rows inner join sentences using (sentence_id))
    inner join activation_files using (shard_id)
    group by all
),

probed as (
    select
        run, dataset,
        string_agg(distinct analysis, ',' order by analysis) as probes,
        string_agg(distinct analysis, ',' order by analysis) filter (where is_stale) as stale_probes
    from agreebase_probe_analyses
    group by all
),

intervened as (
    select
        run, dataset,
        string_agg(distinct experiment, ',' order by experiment) as interventions,
        string_agg(distinct experiment, ',' order by experiment) filter (where is_stale) as stale_interventions
    from interventions
    group by all
),

inspected as (
    select run, dataset, string_agg(distinct analysis, ',' order by analysis) as inspections
    from (
        select distinct run, item_id, 'attention' as analysis from agreebase_attention
        union all
        select distinct run, item_id, 'lens' from agreebase_lens
    )
    inner join items using (item_id)
    group by all
)

select
    run, model, dataset,
    (select count(*) from items where items.dataset = done.dataset) as n_items,
    coalesce(n_scored, 0) as n_scored,
    coalesce(n_skipped, 0) as n_skipped,
    layers, probes, interventions, conditions, stale_probes, stale_interventions,
    nullif(family, run) as family, step, n_with_surprisal, inspections
from (select * from scored full join left_out using (run, dataset) full join by_word using (run, dataset)) as done
inner join runs using (run)
left join stored using (run, dataset)
left join probed using (run, dataset)
left join intervened using (run, dataset)
left join inspected using (run, dataset)
order by run, dataset
