-- One row is a run's prediction for an item under a condition.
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
    (scores.logp_correct + scores.logp_end_correct) - (scores.logp_wrong + scores.logp_end_wrong)
        as margin, -- The correct form's log-probability minus the wrong one's, word ends included.
    (scores.logp_correct + scores.logp_end_correct) > (scores.logp_wrong + scores.logp_end_wrong)
        as is_correct, -- Whether margin > 0; null for a pair that has only a sentence score.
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
    items.is_recovered
from scores
inner join items on scores.item_id = items.item_id
inner join sentences on items.sentence_id = sentences.sentence_id
inner join runs on scores.run = runs.run;

-- One row is a run's prediction for an item with no word hidden: a row of `predictions` under the condition none.
create or replace view unmasked as
select * from predictions where condition = 'none';
