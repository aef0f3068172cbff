-- One row is a scored item of a study, with what a donor is matched and aligned by.
select
    item_id, sentence_id, twin_id, predictions.value, predictions.wrong_value, predictions.pattern, predictions.text,
    {sentence} as sentence,
    cluster_id,
    predictions.controller_position, predictions.relativizer_position, predictions.auxiliary_position,
    predictions.target_position, predictions.target_end_position,
    coalesce(predictions.controller_group, []) as controller_group,
    controller_gender, coalesce(controller_lemma, lower(predictions.controller_form), predictions.text) as lexeme
from (select distinct on (item_id) * from predictions where {study} and is_target_fair and not is_repeat) as predictions
left join (
    select sentence_id as own_sentence, position as own_position, gender as controller_gender, lemma as controller_lemma
    from tokens
) on sentence_id = own_sentence and predictions.controller_position = own_position
order by sentence, item_id
