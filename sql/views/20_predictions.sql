-- One row is a run's prediction for an item under a condition, masks included. For plain accuracy, use `unmasked`.
create or replace view predictions as
select
    scores.run,
    runs.model,
    items.dataset,
    items.item_id,
    items.sentence_id,
    items.source_id,
    items.phenomenon,
    items.feature,
    items.value,
    items.controller_position,
    items.relativizer_position,
    items.auxiliary_position,
    items.target_position,
    items.target_end_position,
    items.correct_form,
    items.wrong_form,
    items.wrong_text,
    items.n_attractors,
    items.distance,
    items.pattern,
    items.guess_first_noun,
    items.guess_closest_noun,
    items.guess_closest_word,
    items.guess_majority,
    items.guess_noun_before_que,
    items.n_heuristics,
    items.controller_group,
    items.attractor_positions,
    items.random_order,
    items.extra,
    sentences.text,
    scores.condition,
    scores.n_hidden,
    scores.n_unknown,
    scores.logp_correct,
    scores.logp_wrong,
    scores.logp_end_correct,
    scores.logp_end_wrong,
    case
        when studies.score = 'sentence' then scores.sentence_margin
        when agreebase_is_fair(runs.kind, runs.context, items.is_cue_first, scores.n_pieces_correct, scores.n_pieces_wrong)
            then scores.sound_margin
    end as margin, -- In nats, by the study's score: how much more probable the correct version is. Null where there is no fair one.
    margin > 0 as is_correct, -- Whether margin > 0.
    scores.sentence_margin,
    scores.sentence_margin > 0 as is_sentence_correct, -- Whether sentence_margin > 0.
    runs.family,
    runs.step,
    items.wrong_value,
    items.needs_suffix,
    scores.n_pieces_correct,
    scores.n_pieces_wrong,
    items.target_lemma,
    items.controller_form,
    items.is_recovered,
    coalesce(studies.score, 'target') as score, -- What margin compares in this study: target (the two forms) or sentence.
    scores.target_margin, -- The correct form's log-probability minus the wrong one's, word ends included.
    agreebase_is_fair(runs.kind, runs.context, items.is_cue_first, scores.n_pieces_correct, scores.n_pieces_wrong)
        and scores.sound_margin is not null
        as is_target_fair, -- Whether target_margin can tell agreement. Masks are compared by it, where it can.
    case
        when margin is not null then null
        when scores.hides_bare_controller then 'an earlier release hid the controller without its determiner'
        when studies.score = 'sentence' and scores.condition != 'none' then 'a mask does not apply to whole sentences'
        when studies.score = 'sentence' then 'the model cannot score its whole sentences'
        when scores.target_margin is null then 'the target alone cannot be scored, and the run lacks whole sentences'
        when items.is_cue_first or runs.context = 'sentence' then 'its forms have unequal numbers of pieces'
        else 'what decides its form is not known to come first'
    end as why_no_margin, -- Why margin is null, if it is.
    items.cluster_id,
    items.is_repeat,
    items.repeat_of,
    items.twin_id,
    items.target_upos,
    items.controller_upos,
    items.n_interveners,
    items.attractor_position,
    items.attractor_form,
    items.attractor_upos,
    items.attractor_deprel,
    items.attractor_distance,
    items.source_item_id,
    items.is_mirrored,
    items.correct_zipf,
    items.wrong_zipf,
    items.controller_zipf
from (
    select
        *,
        (logp_correct + logp_end_correct) - (logp_wrong + logp_end_wrong) as target_margin,
        case when hides_bare_controller is not true then target_margin end as sound_margin
    from scores
) as scores
inner join items on scores.item_id = items.item_id
inner join sentences on items.sentence_id = sentences.sentence_id
inner join runs on scores.run = runs.run
left join agreebase_studies as studies
    on scores.run = studies.run and items.dataset = studies.dataset
        and items.phenomenon is not distinct from studies.phenomenon and items.feature is not distinct from studies.feature;

-- One row is a run's prediction for an item with no word hidden: a row of `predictions` under the condition none.
create or replace view unmasked as
select
    predictions.*
from predictions
where condition = 'none';
