-- Probe accuracy on all the words of each region, at each stored layer. It needs `probe layers`.
select
    run, dataset, phenomenon, feature, split, layer, region,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, balanced_low, balanced_high,
    majority_baseline, control_accuracy, balanced_control, chance, is_converged, is_stale
from query_named('probes_by_layer')
where region is not null
