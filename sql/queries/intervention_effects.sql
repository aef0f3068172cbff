-- The paired effect of each intervention on layers, heads and erasures: on accuracy, and on the margin.
select
    run, dataset, phenomenon, feature, experiment, method, intervention,
    condition, first_layer, last_layer, head, heads, predicate, n_dimensions,
    count(*) as n,
    avg(is_baseline_correct::integer) as baseline_accuracy,
    avg(is_correct::integer) as accuracy,
    accuracy - baseline_accuracy as difference,
    paired_low(count_if(is_correct > is_baseline_correct), count_if(is_correct < is_baseline_correct), n)
        as difference_low,
    paired_high(count_if(is_correct > is_baseline_correct), count_if(is_correct < is_baseline_correct), n)
        as difference_high,
    avg(effect) as mean_effect,
    mean_effect - mean_half_width(stddev_samp(effect), n) as effect_low,
    mean_effect + mean_half_width(stddev_samp(effect), n) as effect_high,
    bool_or(is_stale) as is_stale,
    max(probe_before) as probe_before,
    max(probe_after) as probe_after,
    max(probe_after_low) as probe_after_low,
    max(probe_after_high) as probe_after_high,
    max(probe_chance) as probe_chance,
    max(n_probed) as n_probed
from interventions
where experiment in ('layers', 'heads', 'erase')
group by
    run, dataset, phenomenon, feature, experiment, method, intervention,
    condition, first_layer, last_layer, head, heads, predicate, n_dimensions
order by run, dataset, phenomenon, feature, experiment, condition, predicate, first_layer, head, method
