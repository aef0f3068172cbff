-- One row is a study, with the score that its margins are by.
create or replace view agreebase_studies as
with item_sets as (
    select
        dataset, phenomenon, feature,
        bool_and(is_cue_first) as are_cues_first,
        bool_and(target_position is not null) as have_targets,
        count_if(benchmark_score = 'sentence') > 0 as is_published_by_sentence
    from items
    group by dataset, phenomenon, feature
),

scored as (
    select
        run, dataset, phenomenon, feature,
        count_if(n_pieces_correct != n_pieces_wrong) > 0 as has_unequal_pieces,
        count(*) as n_scored,
        count(sentence_margin) as n_sentence_margins,
        count_if(
            logp_correct + logp_end_correct - logp_wrong - logp_end_wrong is not null and hides_bare_controller is not true
        ) as n_target_margins,
        count_if(is_cue_first) as n_cues_first,
        count_if(n_pieces_correct = n_pieces_wrong) as n_equal_pieces,
        bool_and(coalesce(has_tried_sentences, wrong_text is not null)) as has_tried_all
    from scores
    inner join items using (item_id)
    where condition = 'none'
    group by run, dataset, phenomenon, feature
)

select
    scored.run, -- The run's name.
    scored.dataset, -- The dataset's name.
    scored.phenomenon, -- The construction.
    scored.feature, -- The feature tested.
    coalesce(is_published_by_sentence, false) or not have_targets
        or (not are_cues_first and context is distinct from 'sentence')
        or (kind = 'masked' and coalesce(has_unequal_pieces, false))
        as needs_sentences, -- Whether the target's score is unfair to some of its items, or is not its benchmark's own.
    case when needs_sentences and has_tried_all and pll is distinct from 'none' then 'sentence' else 'target' end
        as score, -- sentence if it needs that and has it for all its items; else target.
    n_scored, -- The items that it has scored with no mask.
    coalesce(case
        when score = 'sentence' then n_sentence_margins = n_scored
        else n_target_margins = n_scored and (n_cues_first = n_scored or context = 'sentence')
            and (kind != 'masked' or n_equal_pieces = n_scored)
    end, false) as has_all_margins -- Whether each of those has a margin in `predictions`.
from scored
inner join runs on scored.run = runs.run
inner join item_sets
    on scored.dataset = item_sets.dataset
        and scored.phenomenon is not distinct from item_sets.phenomenon
        and scored.feature is not distinct from item_sets.feature;

-- One row is an item that a run has scored only under masks. With the scores under none, these are all that it has scored.
create or replace view agreebase_only_masked as
select distinct
    run, -- The run's name.
    item_id -- The item.
from (select run, item_id from scores where condition != 'none') as masked
anti join (select run, item_id from scores where condition = 'none') as plain using (run, item_id);

-- One row is a run and a dataset, with how far the run has come.
create or replace view agreebase_progress as
select
    run, -- The run's name.
    dataset, -- The dataset's name.
    count(*) as n_settled -- The items that it has scored with no mask, or has skipped whole.
from (
    select run, dataset from scores inner join items using (item_id) where condition = 'none'
    union all
    select run, dataset from agreebase_skips where run is not null and condition is null and experiment is null
)
group by run, dataset;
