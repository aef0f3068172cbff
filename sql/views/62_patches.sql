-- One row is a row of `interventions` that has an effect and is no repeat's, with the place of the words that it changed.
create or replace view agreebase_placed_interventions as
select
    interventions.*,
    position - target_position as from_target, -- The word's position minus the target's.
    case
        when position is null then predicate
        when position between target_position and target_end_position then 'target'
        when position = controller_position then 'controller'
        when position = relativizer_position then 'relativizer'
        when position = auxiliary_position then 'auxiliary'
        when list_contains(controller_group, position) then 'determiner or modifier'
        when position = target_position - 1 then 'word before the target'
        when position > target_position then 'after the target'
        when position > relativizer_position then 'after the relativizer'
        when position > controller_position then 'after the controller'
        when position < controller_position then 'before the controller'
        else 'target ' || (position - target_position)
    end as slot -- The word's role, or else where it stands. For words changed together, their predicate.
from interventions
inner join items on interventions.item_id = items.item_id
where effect is not null and not interventions.is_repeat;

-- One row is a patch of an item with the states of a donor of the other value. Its control is a column, and never a row.
-- By default a sample of the items is patched. Sets of units are in `unit_curves`, and estimates in `attributions`.
create or replace view patches as
with every_patch as (
    select
        *,
        max(case when is_control then effect end)
            over (partition by run, dataset, item_id, component, first_layer, head, unit, position, slot) as control_effect
    from agreebase_placed_interventions
    where experiment = 'patch' and n_units is null
)

select
    run, -- The run's name.
    dataset, -- The dataset's name.
    item_id, -- The item. Join `unmasked` or `results.DATASET` using (run, item_id) for its other columns.
    component, -- What was replaced: residual, the whole state of a word; or attention, mlp, head, neuron or mlp-dimension. Choose one.
    first_layer as layer, -- 0 is the embeddings, and k the output of block k; for another component, its block. After the last, only the word before the target can matter.
    head, -- For one head of a component: its number in the block, from 1. Else null.
    unit, -- For one neuron, or one dimension of the MLP's output: its index, from 0. Else null.
    position, -- The word patched; null for the words of a predicate, which are patched together.
    slot as role, -- controller, relativizer, auxiliary or target; for another word, where it stands, as in swap_effects.slot; or the predicate.
    donor_kind, -- twin, or natural.
    effect, -- The change in the margin, in nats; negative where the patch moves it towards the donor's value.
    effect / nullif(
        avg(donor_margin - baseline_margin)
            over (partition by run, dataset, phenomenon, feature, donor_kind, component, first_layer, head, unit, slot),
        0
    ) as recovery, -- The effect over the mean effect of the donor's whole context at this layer and role, so that avg(recovery) is the ratio of means. swap_effects weighs the values equally.
    control_effect, -- The effect of the same patch from a donor of the item's own value; null if there is none.
    donor_margin - baseline_margin as donor_effect, -- The effect of the donor's whole context. Within a subset, recovery is sum(effect) / sum(donor_effect).
    is_stale -- Whether the study has gained scored items since: `intervene` then mends it.
from every_patch
where not is_control;

-- One row is an item's prediction when a single head cannot see the words of a mask. By default it has a sample
-- of the items. Groups of heads are in `interventions`.
create or replace view head_masks as
select
    run, -- The run's name.
    dataset, -- The dataset's name.
    item_id, -- The item. Join `unmasked` or `results.DATASET` using (run, item_id) for its other columns.
    condition as mask, -- The condition whose words were hidden, such as mask_both or mask_controller. If there are several, group by it.
    first_layer as layer, -- The head's block, from 1.
    head, -- Its number in the block, from 1.
    effect, -- The change in the margin, in nats; negative where the head needs those words.
    is_stale -- Whether the study has gained scored items since: `intervene` then mends it.
from agreebase_placed_interventions
where method = 'head';
