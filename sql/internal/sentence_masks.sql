-- One row is a condition, with what it does to the one item that there is.
select *
from (
    select condition, n_hidden, target_margin as margin, margin > 0 as is_correct, sentence_margin, null as reason
    from (select * exclude (margin) from predictions)
    union all by name
    select condition, reason from skipped where condition is not null
)
order by condition != 'none', reason is not null, condition
