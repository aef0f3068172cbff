-- The paper's Figures 2 and 5: probe accuracy at each slot of a pattern, with and without an attractor.
select
    run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, subset,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_summaries
where analysis = 'patterns'
order by run, dataset, phenomenon, feature, split, layer, pattern, slot_index, subset
