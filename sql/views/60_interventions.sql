-- One row is a run's prediction for an item under one intervention, controls included. `patches` and `head_masks` are simpler.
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
    intervention_scores.fair_margin
        as margin, -- The target's margin under the intervention; null where an earlier release scored an unfair target.
    intervention_scores.fair_margin > 0 as is_correct, -- Whether margin > 0.
    intervention_scores.baseline_margin,
    intervention_scores.baseline_margin > 0 as is_baseline_correct, -- Whether baseline_margin > 0.
    intervention_scores.fair_margin - intervention_scores.baseline_margin
        as effect, -- The change in the margin; negative where the intervention does harm.
    intervention_scores.item_checksum is distinct from studies.item_checksum or (
        (experiment in ('erase', 'direction') or method in ('top_heads', 'random_heads') or n_units is not null)
        and intervention_scores.cluster_checksum is distinct from studies.cluster_checksum
    ) as is_stale, -- Whether the study has gained or lost scored items since, some were edited, or a fit's clusters have changed: `intervene` then mends it.
    intervention_scores.donor_id,
    intervention_scores.donor_kind,
    intervention_scores.donor_margin,
    (intervention_scores.baseline_margin - intervention_scores.fair_margin)
        / nullif(intervention_scores.baseline_margin - intervention_scores.donor_margin, 0)
        as recovery, -- The share of the way to donor_margin. Single ratios blow up: average patches.recovery, and never this.
    intervention_scores.probe_before,
    intervention_scores.probe_after,
    intervention_scores.probe_after_low,
    intervention_scores.probe_after_high,
    intervention_scores.probe_chance,
    intervention_scores.n_probed,
    items.cluster_id,
    items.is_repeat,
    method in ('same_value', 'random_heads', 'random_direction', 'random_dimensions', 'das_arbitrary')
        or method in ('random_units', 'top_units_same_value')
        or intervention_scores.condition is not distinct from 'mask_random'
        as is_control, -- Whether it is a control, which should do nothing. Never average those with the others.
    coalesce(intervention_scores.component, case when experiment in ('patch', 'direction', 'erase') then 'residual' end)
        as component, -- What was changed: residual, the stream between blocks; or attention, mlp, head, neuron or mlp-dimension. Null where words were hidden.
    intervention_scores.unit,
    intervention_scores.n_units
from (
    select
        intervention_scores.*,
        case
            when agreebase_is_fair(kind, context, is_cue_first, n_pieces_correct, n_pieces_wrong)
                and hides_bare_controller is not true then margin
        end as fair_margin
    from intervention_scores
    inner join runs using (run)
    inner join (select item_id, is_cue_first from items) using (item_id)
    left join (
        select run, item_id, min(n_pieces_correct) as n_pieces_correct, min(n_pieces_wrong) as n_pieces_wrong
        from scores
        where run in (select run from runs where kind = 'masked')
        group by run, item_id
    ) using (run, item_id)
) as intervention_scores
inner join items on intervention_scores.item_id = items.item_id
left join agreebase_study_checksums as studies
    on intervention_scores.run = studies.run and items.dataset = studies.dataset
        and items.phenomenon is not distinct from studies.phenomenon and items.feature is not distinct from studies.feature;
