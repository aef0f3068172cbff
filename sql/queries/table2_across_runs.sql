-- Table 2 as the mean and spread across runs, such as the training seeds of one model.
select
    dataset, phenomenon, feature, attractors, condition,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    min(n) as min_n,
    max(n) as max_n,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    avg(balanced_accuracy) as mean_balanced_accuracy,
    avg(majority_baseline) as majority_baseline
from query_named('table2')
group by dataset, phenomenon, feature, attractors, condition
order by
    dataset, phenomenon, feature, attractors != 'all', attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], condition)
