-- One row is two items of one frame that could be twins, the closest first. Their forms are each other's, swapped.
with framed as (
    select items.*, {frame} as own_frame, row_number() over (order by file_id, ordinal, item_id) as place
    from items
    inner join (select sentence_id, file_id, ordinal from sentences) using (sentence_id)
    where dataset = $dataset and target_position is not null and not is_repeat
),

differences as (
    select
        one.item_id, other.item_id as other_id, one.place, other.place as other_place, one.controller_position, own.position,
        own.upos is not null as is_tagged,
        own.position = one.controller_position or list_contains(one.controller_group, own.position) as is_of_controller,
        own.position >= one.target_position and not coalesce(one.needs_suffix, false)
            or own.position between one.target_position and one.target_end_position as is_late,
        coalesce(own.upos in ('NOUN', 'PROPN'), false)
            or list_contains(coalesce(one.attractor_positions, []) || coalesce(other.attractor_positions, []), own.position)
            as is_noun,
        own.form is distinct from theirs.form as differs
    from framed as one
    inner join framed as other
        on one.own_frame = other.own_frame and one.place < other.place
            and one.target_position = other.target_position and one.target_end_position = other.target_end_position
            and lower(one.correct_form) = lower(other.wrong_form) and lower(one.wrong_form) = lower(other.correct_form)
            and (one.phenomenon, one.feature, one.controller_position)
                is not distinct from (other.phenomenon, other.feature, other.controller_position)
            and (one.value = other.value) is not true
    inner join tokens as own on one.sentence_id = own.sentence_id
    left join tokens as theirs on other.sentence_id = theirs.sentence_id and own.position = theirs.position
    inner join (select sentence_id, count(*) as n_words from tokens where dataset = $dataset group by all) as lengths
        on other.sentence_id = lengths.sentence_id
    qualify count(*) over (partition by one.item_id, other.item_id) = n_words
)

select item_id, other_id
from differences
where differs
group by item_id, other_id
having
    -- No other noun changes, and something does besides the target and what follows it.
    not bool_or(is_noun and not is_late and is_of_controller is not true) and bool_or(not is_late)
    -- With no tags, the words that change before the target must be next to each other, and take in the controller.
    and (
        bool_and(is_tagged) or (
            max(position) filter (where not is_late) - min(position) filter (where not is_late)
                < count_if(not is_late)
            and (any_value(controller_position) is null or bool_or(is_of_controller))
        ) or bool_and(is_late or is_of_controller is true)
    )
order by count(*), min(place), min(other_place)
