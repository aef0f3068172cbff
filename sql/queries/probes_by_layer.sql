-- Probe accuracy by layer, for each region and for each slot of a pattern.
select
    run, dataset, phenomenon, feature, split, layer, region, pattern, slot, slot_index,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_summaries
where analysis = 'layers' and subset = 'all'
order by run, dataset, phenomenon, feature, split, layer, list_position(['prefix', 'context', 'target', 'suffix'], region), pattern, slot_index
