-- One row is two items that their file gives as twins. They share the $key of `extra`, and their forms are each other's.
with stated as (
    select item_id, extra[$key] as pair, correct_form, wrong_form
    from items
    where dataset = $dataset and pair is not null and not is_repeat
)

select one.item_id, other.item_id as other_id
from stated as one
inner join stated as other
    on one.pair = other.pair and one.item_id < other.item_id
        and one.correct_form = other.wrong_form and one.wrong_form = other.correct_form
order by all
