-- One row is a run's prediction for an item under one intervention.
create or replace view interventions as
select
    intervention_scores.run,
    items.dataset,
    items.item_id,
    items.phenomenon,
    items.feature,
    items.value,
    items.n_attractors,
    intervention_scores.experiment,
    intervention_scores.intervention,
    intervention_scores.method,
    intervention_scores.condition,
    intervention_scores.position,
    intervention_scores.first_layer,
    intervention_scores.last_layer,
    intervention_scores.head,
    intervention_scores.heads,
    intervention_scores.predicate,
    intervention_scores.n_dimensions,
    intervention_scores.n_words,
    intervention_scores.margin,
    intervention_scores.margin > 0 as is_correct, -- Whether margin > 0.
    intervention_scores.baseline_margin,
    intervention_scores.baseline_margin > 0 as is_baseline_correct, -- Whether baseline_margin > 0.
    intervention_scores.margin - intervention_scores.baseline_margin
        as effect, -- The change in the margin; negative where the intervention does harm.
    intervention_scores.is_stale,
    intervention_scores.donor_id,
    intervention_scores.donor_kind,
    intervention_scores.donor_margin,
    (intervention_scores.baseline_margin - intervention_scores.margin)
        / nullif(intervention_scores.baseline_margin - intervention_scores.donor_margin, 0)
        as recovery, -- The share of the way to donor_margin. Single ratios blow up: aggregate it as a ratio of means.
    intervention_scores.probe_before,
    intervention_scores.probe_after,
    intervention_scores.probe_after_low,
    intervention_scores.probe_after_high,
    intervention_scores.probe_chance,
    intervention_scores.n_probed
from intervention_scores
inner join items on intervention_scores.item_id = items.item_id;
