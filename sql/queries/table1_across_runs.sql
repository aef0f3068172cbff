-- Table 1 as the mean and spread across the runs of a family at one step. A run that was probed on fewer items is left out.
with probed as (
    select
        table1.*, family, step,
        n_items = max(n_items) over (
            partition by table1.dataset, table1.phenomenon, table1.feature, family, step, table1.split, table1.layer
        ) as is_finished
    from query_named('table1') as table1
    inner join (select run, family, step from runs) using (run)
    inner join probe_analyses
        on analysis = 'regions' and table1.run = probe_analyses.run and table1.dataset = probe_analyses.dataset
            and table1.split = probe_analyses.split and table1.layer = probe_analyses.layer
            and table1.phenomenon is not distinct from probe_analyses.phenomenon
            and table1.feature is not distinct from probe_analyses.feature
),

named as (
    select
        *,
        nullif(array_to_string(list_sort(list_distinct(list(case when not is_finished then run end) over (
            partition by dataset, phenomenon, feature, family, step, split, layer
        ))), ', '), '') as unfinished_runs
    from probed
)

select
    dataset, phenomenon, feature, split, layer, region, subset,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    avg(majority_baseline) as majority_baseline,
    avg(control_accuracy) as control_accuracy,
    bool_or(is_stale) as is_stale,
    family, step, averaged_upos,
    avg(balanced_accuracy) as mean_balanced_accuracy,
    stddev_samp(balanced_accuracy) as sd_balanced_accuracy,
    unfinished_runs
from named
where is_finished
group by dataset, phenomenon, feature, family, step, split, layer, region, subset, averaged_upos, unfinished_runs
order by
    dataset, phenomenon, feature, family, step, split, layer,
    list_position(['prefix', 'context', 'suffix'], region), subset, averaged_upos
