-- Table 1 as the mean and spread across the runs of a family at one step: the training seeds of one model.
select
    dataset, phenomenon, feature, split, layer, region, subset,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    avg(majority_baseline) as majority_baseline,
    avg(control_accuracy) as control_accuracy,
    bool_or(is_stale) as is_stale,
    family, step, averaged_upos
from query_named('table1')
inner join (select run, family, step from runs) using (run)
group by dataset, phenomenon, feature, family, step, split, layer, region, subset, averaged_upos
order by
    dataset, phenomenon, feature, family, step, split, layer,
    list_position(['prefix', 'context', 'suffix'], region), subset, averaged_upos
