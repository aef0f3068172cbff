-- Table 1 as the mean and spread across runs, such as the training seeds of one model.
select
    dataset, phenomenon, feature, split, layer, region, subset,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    avg(majority_baseline) as majority_baseline,
    avg(control_accuracy) as control_accuracy,
    bool_or(is_stale) as is_stale
from query_named('table1')
group by dataset, phenomenon, feature, split, layer, region, subset
order by dataset, phenomenon, feature, split, layer, list_position(['prefix', 'context', 'suffix'], region), subset
