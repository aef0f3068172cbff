-- The accuracy of each custom probe.
select
    run, dataset, phenomenon, feature, split, layer, predicate, label,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_summaries
where analysis = 'custom' and subset = 'all'
order by run, dataset, phenomenon, feature, split, layer, predicate, label
