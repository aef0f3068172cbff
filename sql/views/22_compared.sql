-- One row is a fair target's prediction under a condition, beside the same item's with no mask. Repeats are left out.
create or replace view agreebase_mask_pairs as
select
    predictions.run,
    predictions.dataset,
    predictions.phenomenon,
    predictions.feature,
    predictions.item_id,
    predictions.cluster_id,
    predictions.value,
    predictions.n_attractors,
    predictions.condition,
    predictions.n_hidden,
    predictions.target_margin > 0 as is_correct, -- Whether target_margin > 0.
    plain.margin > 0 as was_correct, -- The same, with no mask.
    predictions.target_margin - coalesce(scores.baseline_margin, plain.margin)
        as effect -- The change in target_margin. In a 16-bit run, both are of one precision.
from predictions
inner join scores
    on predictions.run = scores.run and predictions.item_id = scores.item_id and predictions.condition = scores.condition
left join (
    select run, item_id, (logp_correct + logp_end_correct) - (logp_wrong + logp_end_wrong) as margin
    from scores
    where condition = 'none'
) as plain on predictions.run = plain.run and predictions.item_id = plain.item_id
where predictions.is_target_fair and not predictions.is_repeat
    -- Format 5 scored the control even where it hides all that mask_others hides.
    and (predictions.condition != 'mask_random' or len(predictions.random_order) > 2);

-- One row is an item that must be left out under a mask of attractors, since its counterparts could not take that mask.
create or replace view agreebase_uneven_masks as
with placed as (
    select
        item_id, dataset, phenomenon, feature, n_attractors,
        list_contains(attractor_positions, target_position - 1) as has_attractor_last,
        coalesce(regexp_matches(pattern, ' (NOUN|PROPN) \w+$'), false) as has_noun_last,
        -- Counterparts share a frame. Where the frame varies the attractor's place, they share their distance too.
        bool_or(n_attractors > 0 and not has_attractor_last) over (partition by dataset, cluster_id) as does_place_vary,
        concat(cluster_id, ' ', case when does_place_vary then distance end) as counterparts
    from items
),

shapes as (
    select *, coalesce(bool_or(n_attractors = 0) over (partition by dataset, counterparts), false) as has_counterpart
    from placed
),

-- A causal model predicts the target at the word before it, which no mask can hide. Tags show which items have a noun
-- there that does not attract. With no tags, only the item's frame can.
losses as (
    select
        run, condition, shapes.dataset, shapes.phenomenon, shapes.feature,
        bool_and(has_noun_last or has_counterpart) as is_known,
        list(distinct counterparts) filter (where not has_noun_last) as lost
    from skipped
    inner join conditions using (condition)
    inner join shapes using (item_id)
    where experiment is null and contains(predicate, 'is_attractor') and has_attractor_last
    group by run, condition, shapes.dataset, shapes.phenomenon, shapes.feature
)

select
    losses.run, -- The run's name.
    losses.condition, -- The mask.
    shapes.item_id, -- The item.
    losses.is_known -- False if the counterparts cannot be told. All of the study's items are then here.
from losses
inner join shapes
    on losses.dataset = shapes.dataset
        and losses.phenomenon is not distinct from shapes.phenomenon and losses.feature is not distinct from shapes.feature
where not is_known or has_noun_last or list_contains(lost, counterparts);

-- One row is a run's verdict on an item of a SyntaxGym suite, by one of the suite's predictions or by all of them.
create or replace view agreebase_suite_items as
with parts as (
    select
        dataset, item_id, source_id,
        extra['suite'] as suite,
        coalesce(extra['predictions'], '1') as numbers,
        bool_or(numbers != '1') over (partition by dataset, suite) as has_several
    from items
    where benchmark_score = 'suite'
),

by_prediction as (
    select *, count(*) over (partition by dataset, suite, prediction, source_id) as n_parts
    from (
        select *, unnest(string_split(numbers, ' ')) as prediction from parts
        union all
        select *, 'all' as prediction from parts where has_several
    )
)

select
    predictions.run,
    by_prediction.dataset, -- The dataset's name.
    by_prediction.suite, -- The suite's name.
    by_prediction.prediction, -- The prediction's number, or all.
    by_prediction.source_id, -- The item's number in the suite.
    by_prediction.prediction = 'all' or not has_several as is_whole, -- Whether this is its verdict by all the predictions.
    by_prediction.n_parts, -- Its comparisons.
    min(by_prediction.item_id) as item_id, -- The first of those.
    min(cluster_id) as cluster_id, -- Its cluster.
    bool_and(case when score = 'target' then logp_correct > logp_wrong else is_correct end)
        as is_right -- Whether all its comparisons hold, on the region's plain surprisal.
from by_prediction
inner join predictions on by_prediction.item_id = predictions.item_id
where condition = 'none'
group by predictions.run, by_prediction.dataset, suite, prediction, by_prediction.source_id, has_several, n_parts
having count(is_correct) = n_parts;

-- One row is what a run made of an item with no mask, by each score. A suite's item is one row, and repeats are left out.
create or replace view agreebase_outcomes as
select
    predictions.run,
    runs.kind,
    runs.context,
    predictions.family,
    predictions.step,
    predictions.dataset,
    predictions.phenomenon,
    predictions.feature,
    predictions.item_id,
    predictions.cluster_id,
    predictions.value,
    predictions.n_attractors,
    predictions.score,
    predictions.margin,
    agreebase_progress.n_settled,
    coalesce(suites.is_right, predictions.is_correct) as is_right, -- By its study's score.
    case
        when predictions.score = 'target' then coalesce(suites.is_right, predictions.is_correct)
        when predictions.is_target_fair and suites.item_id is null then predictions.target_margin > 0
    end as is_target_right, -- By the target's score, where that is fair.
    case
        when predictions.score = 'sentence' then coalesce(suites.is_right, predictions.is_correct)
        when suites.item_id is null then predictions.is_sentence_correct
    end as is_sentence_right -- By the whole sentence's.
from predictions
inner join runs on predictions.run = runs.run
inner join agreebase_progress on predictions.run = agreebase_progress.run and predictions.dataset = agreebase_progress.dataset
left join (select * from agreebase_suite_items where is_whole) as suites
    on predictions.run = suites.run and predictions.item_id = suites.item_id
where predictions.condition = 'none' and not predictions.is_repeat
    and (suites.item_id is not null or predictions.item_id not in (select item_id from items where benchmark_score = 'suite'));
